"""The modules that are being trained, as one module that takes a batch and gives its loss."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from oddframe.data.feature_cache import CachedVideo
from oddframe.evaluation.protocol import ClipScorer
from oddframe.interfaces.extractor import Extractor
from oddframe.interfaces.head import HeadOutput, TemporalHead
from oddframe.interfaces.loss import Bags, Loss
from oddframe.model.windows import pad
from oddframe.runtime.distributed import DistributedContext
from oddframe.runtime.eager import Eager, StepScores
from oddframe.types.errors import ConfigError
from oddframe.types.features import Features
from oddframe.types.labels import Labels
from oddframe.types.recipe import AugmentConfig, Recipe

Windows = Sequence[tuple[CachedVideo, range]]


@dataclass(frozen=True)
class Batch:
    windows: Windows
    targets: NDArray[np.float32]
    """[B, C]: a row for each window, or for each bag."""
    rng: np.random.Generator
    """Draws the augmentation."""
    to_bags: Callable[[HeadOutput], Bags] | None = None
    """For a `BagLoss`: puts the windows' outputs together into whole clips."""


class Learner(nn.Module):
    """A head and its loss, which may have weights too. With an `extractor` to train, the cached steps are pixels."""

    def __init__(
        self,
        extractor: Extractor | None,
        head: TemporalHead,
        loss: Loss,
        recipe: Recipe,
        device: str,
        distributed: DistributedContext,
    ) -> None:
        super().__init__()
        self.extractor, self.head, self.loss = extractor, head, loss
        self.recipe, self.device, self.labels, self.distributed = recipe, device, loss.labels, distributed
        self.to(device)
        self.precision = torch.float32 if extractor is None else _precision(recipe.training.mixed_precision, device)

    def forward(self, batch: Batch) -> Tensor:
        output, targets = self.output(batch.windows, batch.rng), torch.from_numpy(batch.targets).to(self.device)
        loss: Tensor = self.loss(batch.to_bags(output) if batch.to_bags else output, targets)
        return loss

    def output(self, windows: Windows, rng: np.random.Generator) -> HeadOutput:
        steps, rows = self.recipe.window.steps, [video.read(window).values for video, window in windows]
        if self.extractor is None:
            features, mask = (torch.from_numpy(array).to(self.device) for array in pad(rows, steps))
        else:
            pixels = [torch.from_numpy(_as_steps(each, self.extractor)).to(self.device) for each in rows]
            if self.training:
                pixels = [augment(each, self.recipe.augment, rng) for each in pixels]
            encoded = self._encode(self.extractor, torch.cat(pixels))
            mask = (torch.arange(steps) < torch.tensor([[len(each)] for each in rows])).to(self.device)
            features = encoded.new_zeros(*mask.shape, *encoded.shape[1:]).index_put((mask,), encoded)
        output: HeadOutput = self.head(features, mask)
        return output

    def _encode(self, extractor: Extractor, pixels: Tensor) -> Tensor:
        with torch.autocast(torch.device(self.device).type, self.precision, enabled=self.precision != torch.float32):
            try:
                encoded: Tensor = extractor(pixels)
            except ValueError as error:
                if "more than 1 value per channel" not in str(error):
                    raise
                raise ConfigError("one small step is too few for BatchNorm; raise training.batch_size") from error
        return encoded.float()

    def scorer(self) -> ClipScorer:
        """Scores clips with the weights as they are now. Using it leaves the modules in evaluation mode."""
        scorer = clip_scorer(self.head, self.labels, self.recipe, self.device, self.distributed)
        if (extractor := self.extractor) is None:
            return scorer
        run = Eager(extractor, self.device)

        def encode(steps: Features) -> Features:
            return replace(steps, values=run(_as_steps(steps.values, extractor)))

        return replace(scorer, encode=encode)


def clip_scorer(
    head: TemporalHead, labels: Labels, recipe: Recipe, device: str, distributed: DistributedContext
) -> ClipScorer:
    return ClipScorer(Eager(StepScores(head, labels), device), head.reach, recipe.window, labels, distributed)


def augment(steps: Tensor, config: AugmentConfig, rng: np.random.Generator) -> Tensor:
    """A random crop, flip and change of colour of uint8 steps [L, T, H, W, C]: one for all, so it adds no motion."""
    frames = steps.flatten(0, 1).permute(0, 3, 1, 2)
    if config.crop < 1:
        from torchvision.transforms.v2.functional import resized_crop  # it takes seconds to import

        height, width = frames.shape[2:]
        rows, columns = (max(1, round(side * math.sqrt(rng.uniform(config.crop, 1)))) for side in (height, width))
        top, left = int(rng.integers(height - rows + 1)), int(rng.integers(width - columns + 1))
        frames = resized_crop(frames, top, left, rows, columns, [height, width])
    if config.flip and rng.random() < 0.5:
        frames = frames.flip(-1)
    if config.colour:
        contrast, brightness = rng.uniform(-config.colour, config.colour, 2).tolist()
        frames = ((frames - 128.0) * (1 + contrast) + 128 * (1 + brightness)).round().clamp(0, 255).to(torch.uint8)
    return frames.permute(0, 2, 3, 1).reshape(steps.shape)


def _as_steps(rows: NDArray[Any], extractor: Extractor) -> NDArray[np.uint8]:
    return np.ascontiguousarray(rows).reshape(-1, *extractor.sampling.step_shape)


def _precision(mixed: bool | None, device: str) -> torch.dtype:
    on_gpu = device != "cpu"
    if not (on_gpu if mixed is None else mixed):
        return torch.float32
    return torch.float16 if on_gpu and torch.cuda.get_device_capability(device) < (8, 0) else torch.bfloat16
