"""From a window of features to logits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from oddframe.types.config import Component
from oddframe.types.errors import ConfigError
from oddframe.types.features import FeatureSpec
from oddframe.types.recipe import LearnsFrom


@dataclass(frozen=True)
class HeadContext:
    """What the rest of the model decides for a head. It gives one logit for each of `labels`."""

    features: FeatureSpec
    labels: tuple[str, ...]
    window_steps: int


class HeadOutput(NamedTuple):
    """Logits for each window, [B, C]; and from a head that can tell them apart, for each step, [B, L, C], and for each
    cell of a grid, [B, L, P, C]."""

    window: Tensor
    steps: Tensor | None = None
    places: Tensor | None = None

    def for_each_step(self, length: int) -> Tensor:
        """[B, L, C]. Steps share their window's logits if they have none."""
        return self.window[:, None].expand(-1, length, -1) if self.steps is None else self.steps


class Footage(ABC):
    """The features of some videos, one after another. They stay on disk, and can be read any number of times."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of steps."""

    @abstractmethod
    def chunks(self, steps: range) -> Iterator[Tensor]:
        """Those steps in order, [N, P, D], a few megabytes at a time."""


@dataclass(frozen=True)
class Trainer:
    """What a head can use to fit itself. Tensors arrive on the head's device."""

    run_loop: Callable[[], None]
    """Trains the head by gradients, with the recipe's loss. Only for a head that learns from labelled data."""
    normal_footage: Footage
    """The normal training clips. It is empty for a head that learns from words, and if the extractor is trained too."""
    embed_text: Callable[[Sequence[str]], Tensor]
    """Takes texts to the features' space, [N, D]. The features must be `text_aligned`."""


class TemporalHead(Component, nn.Module, ABC):
    """Scores windows of features."""

    learns_from: ClassVar[LearnsFrom] = "labelled data"
    """Unless that is labelled data, the head takes no loss, and its threshold is a logit of 0."""
    incident_label: ClassVar[str] = "anomaly"
    """The one label of a head that learns from normal footage. Others get theirs from the data or the words."""
    needs_grid: ClassVar[bool] = False
    needs_text_aligned: ClassVar[bool] = False

    reach: int | None = None
    """The receptive field, in steps on each side. Set it if the head takes windows of any length, and a step's logits
    depend on no steps further away; near an end they may depend on the 2 x `reach` + 1 steps there. Scans are then
    faster, and alerts sooner."""

    def __init__(self, config: BaseModel | None, context: HeadContext) -> None:
        super().__init__(config)
        self.context = context
        head, features = type(self).__name__, context.features
        if self.needs_grid and features.grid == (1, 1):
            raise ConfigError(f"{head} needs a grid of cells, but the features of {features.space} are pooled")
        if self.needs_text_aligned and not features.text_aligned:
            raise ConfigError(f"{head} needs features aligned with text, and those of {features.space} are not")

    @abstractmethod
    def forward(self, features: Tensor, mask: Tensor) -> HeadOutput:
        """Features [B, L, P, D] and a mask [B, L] to logits.

        The mask is True for real steps, which come first; every window has at least one. Neither the steps
        after them nor the other windows of the batch may change a window's logits.
        """

    def fit_with(self, trainer: Trainer) -> None:
        """Set the weights and buffers, keeping the shapes that the constructor gave them."""
        trainer.run_loop()


class NormalHead(TemporalHead):
    """A base for heads that learn from normal footage alone."""

    learns_from = "normal footage"

    def fit_with(self, trainer: Trainer) -> None:
        with torch.no_grad():
            self.learn(trainer.normal_footage)

    @abstractmethod
    def learn(self, footage: Footage) -> None:
        """Fill the buffers from `footage`. Raises `DataError` if it is too short."""


class TextHead(TemporalHead):
    """A base for heads that learn from words: each label is a description of what to find."""

    learns_from = "words"
    needs_text_aligned = True

    def fit_with(self, trainer: Trainer) -> None:
        with torch.no_grad():
            self.read(trainer.embed_text)

    @abstractmethod
    def read(self, embed: Callable[[Sequence[str]], Tensor]) -> None:
        """Fill the buffers from `context.labels`. `embed` takes texts to the features' space, [N, D]."""
