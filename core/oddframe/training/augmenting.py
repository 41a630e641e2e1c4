"""Random changes to a window's pixels, for an extractor that is being trained."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional

from oddframe.types.recipe import AugmentConfig


def random_change(
    config: AugmentConfig, height: int, width: int, rng: np.random.Generator
) -> Callable[[Tensor], Tensor]:
    """One change for all the frames of uint8 steps [L, T, H, W, C], so that it adds no motion.

    Drawing it needs no pixels, so a process can keep in step with the draws for windows that it does not read.
    """
    if config.crop < 1:
        rows, columns = (max(1, round(side * math.sqrt(rng.uniform(config.crop, 1)))) for side in (height, width))
        top, left = int(rng.integers(height - rows + 1)), int(rng.integers(width - columns + 1))
    flip = config.flip and rng.random() < 0.5
    if config.colour:
        contrast, brightness = rng.uniform(-config.colour, config.colour, 2).tolist()

    def change(steps: Tensor) -> Tensor:
        frames = steps.flatten(0, 1).permute(0, 3, 1, 2)
        if config.crop < 1:
            frames = functional.resized_crop(frames, top, left, rows, columns, [height, width])
        if flip:
            frames = frames.flip(-1)
        if config.colour:
            frames = ((frames - 128.0) * (1 + contrast) + 128 * (1 + brightness)).round().clamp(0, 255).to(torch.uint8)
        return frames.permute(0, 2, 3, 1).reshape(steps.shape)

    return change
