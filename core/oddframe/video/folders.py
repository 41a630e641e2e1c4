"""Reading a folder of pictures as the frames of one video."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import av
from av import VideoCodecContext, VideoFrame

from oddframe.errors import VideoError
from oddframe.video.clock import DAMAGED, MISSING
from oddframe.video.container import MAX_PIXELS
from oddframe.video.frames import Frame, Gap
from oddframe.video.listing import pictures_in
from oddframe.video.video import Video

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
        fps = self._rate_without_timestamps()
        expected, unreadable = 0, 0
        for count, (place, path) in enumerate(zip(_places(pictures), pictures, strict=True), start=1):
            self.done = count / len(pictures)
            image = _read_picture(path)
            if image is None:
                unreadable += 1
                continue
            if place > expected:
                yield Gap(expected / fps, place / fps, DAMAGED if unreadable else MISSING)
            expected, unreadable = place + 1, 0
            yield Frame(place / fps, expected / fps, image)
        if expected == 0:
            raise VideoError("no picture in the folder could be read: they are damaged, or above 8192x8192 pixels")
        if unreadable:
            yield Gap(expected / fps, (place + 1) / fps, DAMAGED)


def _places(pictures: list[Path]) -> list[int]:
    """Each picture's frame number. Names that count up from 0 or 1 show which frames are missing."""
    numbers = [int(found[-1]) for path in pictures if (found := re.findall(r"[0-9]+", path.stem))]
    steps = [later - earlier for earlier, later in itertools.pairwise(numbers)]
    counts_up = len(numbers) == len(pictures) and min(steps, default=1) > 0 and steps.count(1) > len(steps) / 2
    return [number - numbers[0] for number in numbers] if counts_up and numbers[0] <= 1 else list(range(len(pictures)))


def _read_picture(path: Path) -> VideoFrame | None:
    try:
        data = path.read_bytes()
        codec = next((codec for mark, codec in _CODECS.items() if data.startswith(mark)), None)
        if codec is None:
            return None
        decoder = cast(VideoCodecContext, av.CodecContext.create(codec, "r"))
        decoder.thread_count = 1
        decoder.options = {"max_pixels": str(MAX_PIXELS), "err_detect": "explode"}
        images = [*decoder.decode(av.Packet(data)), *decoder.decode(None)]
    except (av.FFmpegError, OSError):
        return None
    return images[0] if images else None
