"""The video streams of a file, of which a recorder may write one for each camera. `FILE#2` names the second."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from oddframe.errors import VideoError
from oddframe.video.container import check_decodable, format_of, open_container, video_streams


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


@contextmanager
def open_stream(source: Path) -> Iterator[tuple[InputContainer, VideoStream, list[range]]]:
    """As `open_container`, with the stream that `source` names, or the file's only one."""
    path, number = split_stream(source)
    with open_container(path) as (container, broken):
        streams = sorted(video_streams(container), key=lambda stream: stream.index)
        if len(streams) > 1:
            stills = _stills(path, {stream.index for stream in streams})
            streams = [stream for stream in streams if stream.index not in stills] or video_streams(container)[:1]
        if number is None and len(streams) > 1:
            raise SeveralStreamsError(path.name, len(streams))
        if number and number > len(streams):
            raise VideoError(f"there is no video stream {number}; the file has {len(streams)}")
        stream = streams[(number or 1) - 1]
        check_decodable(stream)
        yield container, stream, broken


def _stills(path: Path, indices: set[int]) -> set[int]:
    """Those of the streams that have one picture or none. Few programs mark a thumbnail as one."""
    pictures: Counter[int] = Counter()
    with open_container(path) as (container, _), suppress(av.FFmpegError):
        for packet in container.demux():
            pictures[packet.stream_index] += bool(packet.size)
            if not (indices := {index for index in indices if pictures[index] < 2}):
                break
        return indices
    return set()  # damage may hide the rest of any of them


def first_start_s(container: InputContainer) -> float | None:
    """Where the earliest of a file's several video streams starts, if the format has them on one clock."""
    streams = video_streams(container)
    if len(streams) < 2 or format_of(container) in ("mpegts", "mpeg"):
        return None
    starts = (each.start_time * each.time_base for each in streams if each.start_time is not None and each.time_base)
    return min(map(float, starts), default=None)
