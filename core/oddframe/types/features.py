"""What an extractor asks for, and what it gives."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from oddframe.types.config import Config
from oddframe.types.errors import ConfigError

_MOST_STEP_BYTES = 2**26  # 32 frames of 800x800 fit
_ENOUGH_FPS = 5.0  # unless an extractor asks for more


class Sampling(Config):
    """How video becomes steps. A step is the frames behind one feature."""

    width: int = Field(ge=1, le=4096)
    height: int = Field(ge=1, le=4096)
    stride_s: float = Field(ge=0.001, description="Time from one step to the next.")
    frames: int = Field(default=1, ge=1, le=1024, description="Frames in a step.")
    spacing_s: float = Field(default=0.04, gt=0, description="Time between the frames of a step.")
    grey: bool = False
    keep_aspect: bool = Field(default=False, description="Add black bars instead of stretching the picture.")
    min_fps: float | None = Field(
        default=None, ge=0, description="Movement at fewer new frames a second is a gap. See `lowest_fps`."
    )

    @model_validator(mode="after")
    def _a_step_fits_in_memory(self) -> Self:
        if (size := math.prod(self.step_shape)) > _MOST_STEP_BYTES:
            pictures = f"{self.frames} frames of {self.width}x{self.height}"
            raise ConfigError(f"a step of {pictures} has {size:,} bytes, and the limit is {_MOST_STEP_BYTES:,}")
        return self

    @property
    def lowest_fps(self) -> float:
        """`min_fps`, or else 0 for steps of one frame, and for others the rate at which half their frames repeat."""
        if self.min_fps is not None:
            return self.min_fps
        return 0.0 if self.frames == 1 else min(0.5 / self.spacing_s, _ENOUGH_FPS)

    @property
    def step_shape(self) -> tuple[int, int, int, int]:
        return self.frames, self.height, self.width, 1 if self.grey else 3


class FeatureSpec(Config):
    """The features of one step: `dim` numbers for each place of `grid`."""

    dim: int = Field(ge=1)
    space: str = Field(description="Names the embedding space; features compare only within one.")
    grid: tuple[int, int] = Field(default=(1, 1), description="Rows and columns of places; (1, 1) when pooled.")
    text_aligned: bool = Field(default=False, description="Whether text can be embedded in the same space.")

    @property
    def shape(self) -> tuple[int, int]:
        return self.grid[0] * self.grid[1], self.dim


@dataclass(frozen=True)
class Features:
    """Consecutive steps: `values` is [N, P, D], and `start_s` and `end_s` are [N]."""

    values: NDArray[np.float32]
    start_s: NDArray[np.float64]
    end_s: NDArray[np.float64]
    space: str

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, steps: slice) -> Self:
        return type(self)(self.values[steps], self.start_s[steps], self.end_s[steps], self.space)

    def followed_by(self, later: Self) -> Self:
        return type(self)(
            np.concatenate([self.values, later.values]),
            np.concatenate([self.start_s, later.start_s]),
            np.concatenate([self.end_s, later.end_s]),
            self.space,
        )
