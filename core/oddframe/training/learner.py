"""The modules that are being trained, as one module that takes windows of cached steps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from oddframe.data.feature_cache import CachedVideo
from oddframe.evaluation.scoring import ClipScorer
from oddframe.interfaces.extractor import Extractor
from oddframe.interfaces.head import HeadOutput, TemporalHead
from oddframe.interfaces.loss import Loss
from oddframe.model.windows import pad
from oddframe.runtime.distributed import DistributedContext
from oddframe.runtime.eager import Eager, StepScores
from oddframe.training.torchrun import Ranks
from oddframe.training.whole_batch import WholeBatch
from oddframe.types.errors import ConfigError
from oddframe.types.features import Features
from oddframe.types.labels import Labels
from oddframe.types.recipe import Recipe

Windows = Sequence[tuple[CachedVideo, range]]
Change = Callable[[Tensor], Tensor]


class Learner(nn.Module):
    """The cached steps are features, or if it has an `extractor` to train, pixels. A loss may have weights too."""

    def __init__(
        self,
        extractor: Extractor | None,
        head: TemporalHead,
        loss: Loss,
        recipe: Recipe,
        device: str,
        team: DistributedContext,
    ) -> None:
        super().__init__()
        self.extractor, self.head, self.loss = extractor, head, loss
        self.recipe, self.device, self.labels, self.team = recipe, device, loss.labels, team
        self.to(device)
        self.precision = torch.float32 if extractor is None else _precision(recipe.training.mixed_precision, device)

    def forward(self, windows: Windows, rng: np.random.Generator) -> HeadOutput:
        """Each process of a team reads and runs its share of the windows, and gets the output for them all."""
        changes = self._changes(len(windows), rng)
        if not isinstance(self.team, Ranks) or len(windows) < self.team.size:  # too few to go round: each runs them all
            return self._output(windows, changes)
        whole = WholeBatch(self.team, [len(window) for _, window in windows])
        with whole:
            output = self._output(windows[whole.own], changes[whole.own])
        return whole.gathered(output)

    def _changes(self, count: int, rng: np.random.Generator) -> Sequence[Change]:
        if self.extractor is None or not self.training:
            return [lambda steps: steps] * count
        from oddframe.training.augmenting import random_change  # torchvision takes seconds to import

        sampling = self.extractor.sampling
        return [random_change(self.recipe.augment, sampling.height, sampling.width, rng) for _ in range(count)]

    def _output(self, windows: Windows, changes: Sequence[Change]) -> HeadOutput:
        steps, rows = self.recipe.window.steps, [video.read(window).values for video, window in windows]
        if self.extractor is None:
            features, mask = (torch.from_numpy(array).to(self.device) for array in pad(rows, steps))
        else:
            pixels = [torch.from_numpy(_as_steps(each, self.extractor)).to(self.device) for each in rows]
            encoded = self._encoded(
                self.extractor, [change(each) for change, each in zip(changes, pixels, strict=True)]
            )
            mask = (torch.arange(steps) < torch.tensor([[len(each)] for each in rows])).to(self.device)
            features = encoded.new_zeros(*mask.shape, *encoded.shape[1:]).index_put((mask,), encoded)
        output: HeadOutput = self.head(features, mask)
        return output

    def _encoded(self, extractor: Extractor, pixels: list[Tensor]) -> Tensor:
        with torch.autocast(torch.device(self.device).type, self.precision, enabled=self.precision != torch.float32):
            try:
                encoded: Tensor = extractor(torch.cat(pixels))
            except ValueError as error:
                if "more than 1 value per channel" not in str(error):
                    raise
                raise ConfigError("one small step is too few for BatchNorm; raise training.batch_size") from error
        return encoded.float()

    def scoring(self) -> ClipScorer:
        """Scores clips with the weights as they are now. Using it leaves the modules in evaluation mode."""
        scoring = scoring_with(self.head, self.labels, self.recipe, self.device, self.team)
        if (extractor := self.extractor) is None:
            return scoring
        run = Eager(extractor, self.device)

        def encode(steps: Features) -> Features:
            return replace(steps, values=run(_as_steps(steps.values, extractor)))

        return replace(scoring, encode=encode)


def scoring_with(
    head: TemporalHead, labels: Labels, recipe: Recipe, device: str, team: DistributedContext
) -> ClipScorer:
    return ClipScorer(Eager(StepScores(head, labels), device), head.reach, recipe.window, labels, team)


def _as_steps(rows: NDArray[Any], extractor: Extractor) -> NDArray[np.uint8]:
    return np.ascontiguousarray(rows).reshape(-1, *extractor.sampling.step_shape)


def _precision(mixed: bool | None, device: str) -> torch.dtype:
    on_gpu = device != "cpu"
    if not (on_gpu if mixed is None else mixed):
        return torch.float32
    return torch.float16 if on_gpu and torch.cuda.get_device_capability(device) < (8, 0) else torch.bfloat16
