"""Getting past damage in a fragmented MP4 file, where FFmpeg takes a broken box header for the end of the file."""

import io
import mmap
import re
import struct
from pathlib import Path

_FRAGMENT = b"moof\0\0\0\x10mfhd"
_HEADER = struct.Struct(">I4sQ")  # size, type, and the real size if the first is 1


def broken_stretches(path: Path) -> list[range]:
    """The bytes from each broken top-level box to the next intact fragment. Any other kind of file has none."""
    stretches: list[range] = []
    with path.open("rb") as file:
        if file.read(8)[4:] != b"ftyp":
            return stretches
        at, end = 0, path.stat().st_size
        while at + _HEADER.size <= end:
            file.seek(at)
            size, kind, large_size = _HEADER.unpack(file.read(_HEADER.size))
            size = {0: end - at, 1: large_size}.get(size, size)
            if size >= 8 and re.fullmatch(rb"[a-z0-9 ]{4}", kind, re.IGNORECASE):
                at += size
                continue
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                found = content.find(_FRAGMENT, at + _HEADER.size + 4)
            if found < 0:
                break
            stretches.append(range(at, found - 4))
            at = found - 4
    return stretches


class MendedFile(io.FileIO):
    """Reads as the file does, except that each broken stretch appears to be a box of padding."""

    def __init__(self, path: Path, stretches: list[range]) -> None:
        super().__init__(path)
        self._headers = {stretch.start: _HEADER.pack(1, b"free", len(stretch)) for stretch in stretches}

    def read(self, size: int | None = -1, /) -> bytes:
        start, data = self.tell(), bytearray(super().read(size))
        for at, header in self._headers.items():
            first, last = max(at, start), min(at + len(header), start + len(data))
            if first < last:
                data[first - start : last - start] = header[first - at : last - at]
        return bytes(data)
