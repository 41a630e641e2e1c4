"""What a model takes as input, videos or files of features: finding them in folders, and opening them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from oddframe.interfaces.dataset import Record
from oddframe.types.config import Config
from oddframe.types.errors import VideoError, as_video_error
from oddframe.types.frames import Box
from oddframe.video.files import VideoFile
from oddframe.video.finder import find_videos
from oddframe.video.folders import FrameFolder
from oddframe.video.source import FeatureFile, FileSource, Video, check_fps
from oddframe.video.streams import open_stream

if TYPE_CHECKING:
    from oddframe.interfaces.extractor import FeatureReader


@dataclass(frozen=True)
class ReadOptions:
    """How sources become steps, apart from what the extractor asks for."""

    fps: float | None = None
    ignore: tuple[Box, ...] = ()
    quick: bool = False
    reuse: bool = True
    keep_still: bool = False
    """Whether to keep a video that moves only at too low a rate, for its still parts. Training must not."""

    def __post_init__(self) -> None:
        check_fps(self.fps)

    def open(self, source: Path) -> Video:
        if os.path.isdir(source):  # noqa: PTH112 - never raises
            return FrameFolder(source, self.fps)
        return VideoFile(source, self.fps, quick=self.quick, ignore=self.ignore)


class Videos:
    has_frames = True

    def find(self, path: Path) -> list[Path]:
        return find_videos(path)

    def open(self, path: Path, options: ReadOptions, duration_s: float | None = None) -> FileSource:
        return options.open(path)

    def config_for(self, records: Sequence[Record], fps: float | None) -> None:
        return None


class FeatureFiles:
    has_frames = False

    def __init__(self, reader: FeatureReader) -> None:
        self._reader = reader

    def find(self, path: Path) -> list[Path]:
        """Files that are read together are one source."""
        sources: dict[tuple[Path, ...], Path] = {}
        for source in find_videos(path, features=True):
            try:
                sources.setdefault(tuple(self._reader.files(source)), source)
            except VideoError:  # reading it will say so
                sources[source,] = source
        return list(sources.values())

    def open(self, path: Path, options: ReadOptions, duration_s: float | None = None) -> FileSource:
        return FeatureFile(self._reader, path, options.fps, duration_s)

    def config_for(self, records: Sequence[Record], fps: float | None) -> Config:
        return self._reader.suited_to(records, fps)


def read_video(source: str | Path, *, fps: float | None = None) -> Video:
    """The frames and gaps of a video file or a folder of frames, read as they are iterated over.

    `fps` is the rate of a source that has no timestamps. A source that has them keeps its own. Of a file with
    several video streams, name one, as in `recorder.mkv#2`.
    """
    return ReadOptions(fps).open(Path(source))


def frame_times(path: Path) -> NDArray[np.float64]:
    """When each of a file's N frames begins, and last when the final one ends, [N + 1]. Nothing is decoded.

    It is for lists that give their labels as frame numbers.
    """
    with open_stream(path) as (container, stream, _, _), as_video_error():
        shown = (packet for packet in container.demux(stream) if packet.size and not packet.is_discard)
        stamps = np.array([packet.dts if packet.pts is None else packet.pts for packet in shown], np.float64)
        times_s = np.sort(stamps) * float(stream.time_base or 0)
    if len(times_s) < 2 or not np.isfinite(times_s).all():
        raise VideoError("its frames have no timestamps")
    times_s -= times_s[0]
    return np.append(times_s, 2 * times_s[-1] - times_s[-2])
