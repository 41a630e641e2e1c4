"""Rectangles of the picture."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddframe.types.errors import ConfigError
from oddframe.types.frames import Box

_MOST_REGIONS = 1000
_GREY = 128


def checked_regions(regions: Iterable[Sequence[float]]) -> tuple[Box, ...]:
    """Regions to ignore. Raises unless each is a rectangle in the picture, and they leave some of it."""
    boxes = []
    for region in regions:
        try:
            left, top, right, bottom = map(float, region)
        except TypeError, ValueError:
            left = top = right = bottom = math.nan
        if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
            raise ConfigError(
                f"{region} is not a region; give its left, top, right and bottom as shares of the picture, "
                "from 0 to 1, such as 0, 0, 0.4, 0.1"
            )
        boxes.append(Box(left, top, right, bottom))
    if len(boxes) > _MOST_REGIONS:
        raise ConfigError(f"there are {len(boxes)} regions to ignore; the limit is {_MOST_REGIONS}")
    if blanked(np.zeros((100, 100), np.uint8), boxes).all():
        raise ConfigError("the regions to ignore cover the whole picture")
    return tuple(boxes)


def blanked(picture: NDArray[Any], regions: Sequence[Box]) -> NDArray[Any]:
    """[H, W, ...] with every pixel grey that a region touches."""
    picture, (height, width) = picture.copy() if regions else picture, picture.shape[:2]
    for left, top, right, bottom in regions:
        picture[int(top * height) : math.ceil(bottom * height), int(left * width) : math.ceil(right * width)] = _GREY
    return picture
