"""Finding the video streams that join a transport or program stream midway.

FFmpeg lists the streams that it meets near a file's ends, and PyAV drops the packets of any other without a sign.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from av.container import InputContainer

from oddframe.video.container import format_of

_BLOCK_BYTES = 2**20
_VIDEO_PES = re.compile(rb"\0\0\x01[\xe0-\xef]")  # coded pictures cannot hold this, but sound and damage can
_LEAST_PACKETS = 3
_TS_PACKET_BYTES, _TS_HEADER_BYTES, _PES_HEADER_BYTES = 188, 4, 6


def late_streams(path: Path, container: InputContainer) -> dict[int, int]:
    """The ID of each that `container` does not list, with the byte at which it begins, in that order."""
    if (format_name := format_of(container)) not in ("mpegts", "mpeg"):
        return {}
    find = _in_transport if format_name == "mpegts" else _in_program
    first: dict[int, int] = {}
    last: dict[int, int] = {}
    packets: Counter[int] = Counter()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            offset = file.tell() - len(block)
            for stream_id, at in find(block):
                first.setdefault(stream_id, offset + at)
                last[stream_id] = offset + at
                packets[stream_id] += 1
    listed = {stream.id for stream in container.streams}
    # One that begins after the others have ended is the same video under another ID.
    return {
        stream_id: at
        for stream_id, at in first.items()
        if stream_id not in listed and packets[stream_id] >= _LEAST_PACKETS
        if any(first[other] < at < last[other] for other in first)
    }


def _in_transport(block: bytes) -> Iterator[tuple[int, int]]:
    """Only where a packet's header says that its payload starts there."""
    for found in _VIDEO_PES.finditer(block):
        at = payload = found.start()
        while (at := block.rfind(b"\x47", max(0, payload - _TS_PACKET_BYTES), at)) >= 0:
            header_bytes = _TS_HEADER_BYTES + (1 + block[at + 4] if block[at + 3] & 0x20 else 0)
            if at + header_bytes == payload and block[at + 1] & 0xC0 == 0x40:
                yield int.from_bytes(block[at + 1 : at + 3]) & 0x1FFF, at
                break


def _in_program(block: bytes) -> Iterator[tuple[int, int]]:
    """Only where a packet's length leads to the next one."""
    for found in _VIDEO_PES.finditer(block):
        at = found.start()
        if block.startswith(b"\0\0\x01", at + _PES_HEADER_BYTES + int.from_bytes(block[at + 4 : at + 6])):
            yield int.from_bytes(found[0]), at
