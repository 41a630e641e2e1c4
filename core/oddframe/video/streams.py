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
from oddframe.video.late_streams import late_streams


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
        late = list(late_streams(path, container).items())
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
    """Those of the streams that have one picture or none. Few programs mark a thumbnail as one."""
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
