"""From a window of features to logits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from pydantic import BaseModel
from torch import Tensor, nn

from oddframe.types.config import Component
from oddframe.types.errors import ConfigError
from oddframe.types.features import FeatureSpec


@dataclass(frozen=True)
class HeadContext:
    """What the rest of the model decides for a head. It gives one logit for each of `labels`."""

    features: FeatureSpec
    labels: tuple[str, ...]
    window_steps: int


class HeadOutput(NamedTuple):
    """Logits for each window, [B, C]; and from a head that can tell them apart, for each step, [B, L, C], and for each
    place of a grid, [B, L, P, C]."""

    window: Tensor
    steps: Tensor | None = None
    places: Tensor | None = None

    def for_each_step(self, length: int) -> Tensor:
        """[B, L, C]. Steps share their window's logits if they have none."""
        return self.window[:, None].expand(-1, length, -1) if self.steps is None else self.steps


class TemporalHead(Component, nn.Module, ABC):
    """Scores windows of features."""

    needs_grid: ClassVar[bool] = False
    needs_text_aligned: ClassVar[bool] = False

    reach: int | None = None
    """Set it if the head takes windows of any length, and a step's logits depend only on this many steps on each side
    of it, or near an end on the 2 x `reach` + 1 there. Scans are then faster, and alerts sooner."""

    def __init__(self, config: BaseModel | None, context: HeadContext) -> None:
        super().__init__(config)
        self.context = context
        head, features = type(self).__name__, context.features
        if self.needs_grid and features.grid == (1, 1):
            raise ConfigError(f"{head} needs a grid of places, but the features of {features.space} are pooled")
        if self.needs_text_aligned and not features.text_aligned:
            raise ConfigError(f"{head} needs features aligned with text, and those of {features.space} are not")

    @abstractmethod
    def forward(self, features: Tensor, mask: Tensor) -> HeadOutput:
        """Features [B, L, P, D] and a mask [B, L] to logits.

        The mask is True for real steps, which come first; every window has at least one. Neither the steps
        after them nor the other windows of the batch may change a window's logits.
        """


class Footage(ABC):
    """The features of some videos, one after another. They stay on disk, and can be read any number of times."""

    @abstractmethod
    def __len__(self) -> int:
        """Its steps."""

    @abstractmethod
    def chunks(self, steps: range) -> Iterator[Tensor]:
        """Those steps in order, [N, P, D], a few megabytes at a time."""


class NormalHead(TemporalHead):
    """Learns from normal footage alone, with no loss. Its one label is "anomaly", and a logit of 0 its threshold."""

    @abstractmethod
    def learn(self, footage: Footage) -> None:
        """Fill its buffers, whose shapes are the constructor's. Raises `DataError` if the footage is too short."""


class TextHead(TemporalHead):
    """Needs no training: its labels are descriptions, and a logit of 0 is its threshold."""

    needs_text_aligned = True

    @abstractmethod
    def read(self, embed: Callable[[Sequence[str]], Tensor]) -> None:
        """Fill its buffers from `context.labels`. `embed` takes texts to the features' space, [N, D]."""
