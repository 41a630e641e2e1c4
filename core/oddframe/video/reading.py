"""Choosing the reader for a source."""

import os
from pathlib import Path

from oddframe.video.files import VideoFile
from oddframe.video.folders import FrameFolder
from oddframe.video.video import Video


def read_video(source: str | Path, *, fps: float | None = None) -> Video:
    """The frames and gaps of a video file or a folder of frames, read as they are iterated over.

    `fps` is the rate of a source that has no timestamps. A source that has them keeps its own.
    """
    return (FrameFolder if os.path.isdir(source) else VideoFile)(Path(source), fps)  # noqa: PTH112 - never raises
