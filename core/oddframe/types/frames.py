"""What reading a video gives: frames with their times, and gaps between them."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray


class Box(NamedTuple):
    """A rectangle's edges, as shares of the picture as it is shown."""

    left: float
    top: float
    right: float
    bottom: float

    def union(self, other: Box) -> Box:
        corners = min(self.left, other.left), min(self.top, other.top)
        return Box(*corners, max(self.right, other.right), max(self.bottom, other.bottom))


@dataclass(frozen=True)
class Gap:
    """An interval that could not be examined."""

    start_s: float
    end_s: float
    reason: str


@dataclass(frozen=True)
class Skipped(Gap):
    """An interval that a quick scan chose not to decode."""

    reason: str = "no change between keyframes"


class Break:
    """The footage is interrupted here, by a gap whose end is not yet known. No step, window or event spans it."""


@dataclass(frozen=True)
class Frame:
    """A picture, and when it is on show. `image` is as it was coded; `to_array` gives it as it is shown."""

    start_s: float
    end_s: float
    image: VideoFrame
    pixel_aspect: Fraction = Fraction(1)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as shown: upright, and in square pixels."""
        width, height = max(1, round(self.image.width * self.pixel_aspect)), self.image.height
        return (height, width) if _orientation(self.image)[0] else (width, height)

    def to_array(
        self, size: tuple[int, int] | None = None, *, grey: bool = False, scaler: VideoReformatter | None = None
    ) -> NDArray[np.uint8]:
        """Full-range pixels [H, W, C], stretched to `size` (width, height). Reusing a `scaler` saves its set-up."""
        width, height = size or self.size
        transposed, x_step, y_step = _orientation(self.image)
        if transposed:
            width, height = height, width
        scaled = (scaler or VideoReformatter()).reformat(
            self.image, width, height, "gray" if grey else "rgb24", interpolation="AREA", threads=1
        )
        pixels = scaled.to_ndarray().astype(np.uint8, copy=False).reshape(height, width, -1)
        return np.ascontiguousarray((pixels.swapaxes(0, 1) if transposed else pixels)[::y_step, ::x_step])


def _orientation(image: VideoFrame) -> tuple[bool, int, int]:
    """Whether to swap the axes, then the direction of each, to the nearest quarter turn.

    `VideoFrame.rotation` cannot express a mirror image, so this reads the display matrix, which shows the coded
    point (x, y) at (a x + c y, b x + d y).
    """
    matrix = image.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32, count=5).tolist()
    transposed = abs(b) > abs(a)
    across, down = (c, b) if transposed else (a, d)
    return transposed, -1 if across < 0 else 1, -1 if down < 0 else 1
