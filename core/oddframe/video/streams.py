"""The video streams of a file, of which a recorder may write one for each camera. `FILE#2` names the second."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from oddframe.types.errors import VideoError
from oddframe.video.container import check_decodable, format_of, open_container, video_streams

_BLOCK_BYTES = 2**20
_VIDEO_PES = re.compile(rb"\0\0\x01[\xe0-\xef]")  # coded pictures cannot hold this, but sound and damage can
_LEAST_PACKETS = 3
_TS_PACKET_BYTES, _TS_HEADER_BYTES, _PES_HEADER_BYTES = 188, 4, 6


class SeveralStreamsError(VideoError):
    """A file was asked for as one video, and holds `count`."""

    def __init__(self, name: str, count: int) -> None:
        super().__init__(name, count)
        self.name, self.count = name, count

    def __str__(self) -> str:
        return f"the file has {self.count} video streams; name one, from {self.name}#1 to {self.name}#{self.count}"


def stream_names(name: str, count: int) -> list[str]:
    return [f"{name}#{number}" for number in range(1, count + 1)]


def split_stream(source: Path) -> tuple[Path, int | None]:
    """The file, and the number of the stream if `source` names one. A file that has such a name is just that file."""
    named = re.fullmatch(r"(.+)#([1-9][0-9]{0,3})", source.name, re.DOTALL)
    if named and not os.path.lexists(source) and (file := source.parent / named[1]).is_file():
        return file, int(named[2])
    return source, None


class OpenStream(NamedTuple):
    container: InputContainer
    stream: VideoStream
    broken: list[range]
    """As from `open_container`."""
    first_start_s: float | None
    """Where the earliest other video stream starts, of those that are on this one's clock."""


@contextmanager
def open_stream(source: Path) -> Iterator[OpenStream]:
    """The stream that `source` names, or the file's only one."""
    path, number = split_stream(source)
    with ExitStack() as stack:
        container, broken = stack.enter_context(open_container(path))
        streams = sorted(video_streams(container), key=lambda stream: stream.index)
        if len(streams) > 1:
            stills = _stills(path, {stream.index for stream in streams})
            streams = [stream for stream in streams if stream.index not in stills] or video_streams(container)[:1]
        late = list(_late_streams(path, container).items())
        count, index = len(streams) + len(late), (number or 1) - 1
        if number is None and count > 1:
            raise SeveralStreamsError(path.name, count)
        if index >= count:
            raise VideoError(f"there is no video stream {number}; the file has {count}")
        if index < len(streams):
            stream = streams.pop(index)
        else:
            stream_id, at = late[index - len(streams)]
            container, broken = stack.enter_context(open_container(path, from_byte=at))
            if not (found := [each for each in container.streams.video if each.id == stream_id]):
                raise VideoError("this stream begins midway through the file, and could not be opened")
            stream = found[0]
        check_decodable(stream)
        yield OpenStream(container, stream, broken, _first_start_s(container, stream, streams))


def _stills(path: Path, indices: set[int]) -> set[int]:
    """The streams that have one picture or none. Few programs flag a thumbnail as a thumbnail."""
    pictures: Counter[int] = Counter()
    with open_container(path) as (container, _), suppress(av.FFmpegError):
        for packet in container.demux():
            pictures[packet.stream_index] += bool(packet.size)
            if not (indices := {index for index in indices if pictures[index] < 2}):
                break
        return indices
    return set()  # damage may hide the rest of any of them


def _first_start_s(container: InputContainer, stream: VideoStream, others: list[VideoStream]) -> float | None:
    if format_of(container) == "mpegts":  # each of its programs has a clock of its own
        programs = ({each.id for each in program.streams} for program in container.programs)
        shared = next((ids for ids in programs if stream.id in ids), set())
        others = [each for each in others if each.id in shared]
    starts = (each.start_time * each.time_base for each in others if each.start_time is not None and each.time_base)
    return min(map(float, starts), default=None)


def _late_streams(path: Path, container: InputContainer) -> dict[int, int]:
    """The video streams that join a transport or program stream midway: each one's ID and first byte, in order.

    FFmpeg lists only the streams that it meets near a file's ends, and PyAV silently drops the packets of any other.
    """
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
    """The ID and offset of each video PES header that starts the payload of a transport packet."""
    for found in _VIDEO_PES.finditer(block):
        at = payload = found.start()
        while (at := block.rfind(b"\x47", max(0, payload - _TS_PACKET_BYTES), at)) >= 0:
            header_bytes = _TS_HEADER_BYTES + (1 + block[at + 4] if block[at + 3] & 0x20 else 0)
            if at + header_bytes == payload and block[at + 1] & 0xC0 == 0x40:
                yield int.from_bytes(block[at + 1 : at + 3]) & 0x1FFF, at
                break


def _in_program(block: bytes) -> Iterator[tuple[int, int]]:
    """The ID and offset of each video PES header whose length leads to the next header."""
    for found in _VIDEO_PES.finditer(block):
        at = found.start()
        if block.startswith(b"\0\0\x01", at + _PES_HEADER_BYTES + int.from_bytes(block[at + 4 : at + 6])):
            yield int.from_bytes(found[0]), at
