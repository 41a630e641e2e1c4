"""Reading a folder of pictures as the frames of one video."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import av
from av import VideoCodecContext, VideoFrame

from oddframe.types.errors import VideoError
from oddframe.types.frames import Frame, Gap
from oddframe.video.clock import DAMAGED, MISSING
from oddframe.video.container import MAX_PIXELS, SIZE_LIMIT, check_file
from oddframe.video.decoder import padded_packet
from oddframe.video.finder import LEAST_FRAMES, pictures_in, series_of
from oddframe.video.source import Video

# Straight to the decoder: opening each picture as a container would decode it twice.
_CODECS = {
    b"\xff\xd8": "mjpeg",
    b"\x89PNG": "png",
    b"BM": "bmp",
    b"II*": "tiff",
    b"MM": "tiff",
    b"RIFF": "webp",
    b"P5": "pgm",
    b"P6": "ppm",
}


class FrameFolder(Video):
    def __iter__(self) -> Iterator[Frame | Gap]:
        pictures = pictures_in(self.path)
        positions = numbered(pictures)
        if strays := [path.name for path in pictures if path not in positions]:
            self.notes.append(f"left out {len(strays)} not numbered like the frames, such as {strays[0]}")
        fps = self._rate_without_timestamps()
        expected, unreadable = 0, 0
        for count, (path, position) in enumerate(positions.items(), start=1):
            self.done = count / len(positions)
            image = read_picture(path)
            if image is None:
                unreadable += 1
                continue
            if position > expected:
                yield Gap(expected / fps, position / fps, DAMAGED if unreadable else MISSING)
            expected, unreadable = position + 1, 0
            yield Frame(position / fps, expected / fps, image)
        if expected == 0:
            raise VideoError(f"no picture in the folder could be read: they are damaged, or above {SIZE_LIMIT}")
        if unreadable:
            yield Gap(expected / fps, (position + 1) / fps, DAMAGED)


def numbered(pictures: list[Path]) -> dict[Path, int]:
    """Each frame's position. Names that count up from 0 or 1 show which are missing, and which are strays."""
    longest, *others = series_of(pictures) or [{}]
    steps = [later - earlier for earlier, later in itertools.pairwise(longest.values())]
    if len(longest) > 0.9 * len(pictures) and min(steps, default=0) > 0 and steps.count(1) > len(steps) / 2:
        first = min(longest.values())
        if first <= 1:
            positions = {path: number - first for path, number in longest.items()}
            more = [path for series in others if len(series) >= LEAST_FRAMES for path in series]  # footage, not strays
            return positions | {path: at for at, path in enumerate(more, start=max(positions.values()) + 1)}
    return {path: position for position, path in enumerate(pictures)}


def read_picture(path: Path) -> VideoFrame | None:
    try:
        start = check_file(path)
        codec = next((codec for mark, codec in _CODECS.items() if start.startswith(mark)), None)
        if codec is None:
            return None
        decoder = cast(VideoCodecContext, av.CodecContext.create(codec, "r"))
        decoder.thread_count = 1
        decoder.options = {"max_pixels": str(MAX_PIXELS), "err_detect": "explode"}
        images = [*decoder.decode(padded_packet(path.read_bytes())), *decoder.decode(None)]
    except av.FFmpegError, OSError, VideoError:
        return None
    return images[0] if images else None
