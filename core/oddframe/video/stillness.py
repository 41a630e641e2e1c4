"""Telling a picture that has changed from one that differs only by sensor noise and compression."""

import functools

import numpy as np
from numpy.typing import NDArray

_CELLS_ACROSS = 48  # pictures are averaged down to between this and twice it, which evens out their noise
_MOST_NOISE, _LEAST_NOISE = 4.0, 2.0  # grey levels, in one cell
_SHARE_OF_CONTRAST = 0.15  # so that what moves in a dark or foggy picture still counts


class Look:
    """Pictures [..., H, W, C], as they are compared."""

    def __init__(self, pictures: NDArray[np.uint8]) -> None:
        if (side := min(pictures.shape[-2] // _CELLS_ACROSS, pictures.shape[-3])) > 1:
            height, width = (length - length % side for length in pictures.shape[-3:-1])
            rows = pictures[..., :height:side, :, :].astype(np.float32)
            for at in range(1, side):
                rows += pictures[..., at:height:side, :, :]
            cells = functools.reduce(np.add, [rows[..., at:width:side, :] for at in range(side)]) / side**2
        else:
            cells = pictures.astype(np.float32)
        self.cells = cells
        sample = cells[..., ::3, ::3, 0]
        contrast = float(np.abs(sample - sample.mean()).mean())
        self.noise = min(max(_SHARE_OF_CONTRAST * contrast, _LEAST_NOISE), _MOST_NOISE)

    def changes(self, later: Look, *, noises: float = 1) -> NDArray[np.bool_]:
        """The cells that differ by more than that many times what noise would explain."""
        return np.asarray(np.abs(later.cells - self.cells) > noises * self.noise)
