"""The interface of a loss, which also decides what goes into each batch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from torch import Tensor, nn

from oddframe.interfaces.head import HeadOutput
from oddframe.types.config import Component
from oddframe.types.errors import ConfigError
from oddframe.types.labels import Labels


class Loss(Component, nn.Module, ABC):
    """Learns from windows, each of which carries its clip's label."""

    epochs_done = math.inf
    """Training sets this before each batch, for a loss that changes as it goes."""

    def __init__(self, config: BaseModel | None, labels: Labels) -> None:
        super().__init__(config)
        self.labels = labels

    @abstractmethod
    def forward(self, output: HeadOutput, targets: Tensor) -> Tensor:
        """A scalar, from a head's output and targets [B, C] of 0 or 1. A normal window's targets are all 0."""

    def draw(
        self, targets: NDArray[np.float32], batch_size: int, rng: np.random.Generator
    ) -> Iterator[NDArray[np.intp]]:
        """One epoch's batches, as indices into the training examples, whose targets are [N, C].

        By default every label, normal included, is drawn equally often: incidents are rare.
        """
        drawn = np.concatenate(_equally_often(targets, np.arange(len(targets)), len(targets), rng))
        yield from np.array_split(rng.permutation(drawn), -(-len(drawn) // batch_size))

    def shards(self, targets: NDArray[np.float32], count: int) -> list[NDArray[np.intp]]:
        """Divide a batch with targets [B, C] among `count` processes, as positions in the batch.

        If any shard is empty, every process trains on the whole batch.
        """
        return np.array_split(np.arange(len(targets)), count)


class Bags(NamedTuple):
    """Whole clips: the logits of their steps in order, [B, N, C], and two masks, [B, N].

    `real` marks the steps, which come first. `follows` marks those that come straight after the one before them:
    a clip may have gaps, and of a long one only some windows are kept.
    """

    logits: Tensor
    real: Tensor
    follows: Tensor


class BagLoss(Loss):
    """Learns from whole clips whose label says only that it happens somewhere in them."""

    def __init__(self, config: BaseModel | None, labels: Labels) -> None:
        super().__init__(config, labels)
        if not labels.has_normal:
            raise ConfigError(f"{type(self).__name__} compares incidents with normal videos, and the data has none")

    @abstractmethod
    def forward(self, output: Bags, targets: Tensor) -> Tensor:  # type: ignore[override]
        """A scalar, from the bags and their targets [B, C]."""

    def draw(
        self, targets: NDArray[np.float32], batch_size: int, rng: np.random.Generator
    ) -> Iterator[NDArray[np.intp]]:
        """Batches of pairs: an incident's bag, with each kind equally often, and a normal one."""
        incident, count = targets.any(axis=1), -(-len(targets) // 2)
        incidents, normal = (
            rng.permutation(np.concatenate(_equally_often(targets, np.flatnonzero(side), count, rng)))[:count]
            for side in (incident, ~incident)
        )
        for pairs in np.array_split(np.c_[incidents, normal], -(-count // max(1, batch_size // 2))):
            yield pairs.ravel()

    def shards(self, targets: NDArray[np.float32], count: int) -> list[NDArray[np.intp]]:
        """The n-th incident stays with the n-th normal bag. A shard that would lack either kind is empty."""
        incident = targets.any(axis=1)
        incidents, normal = (np.array_split(np.flatnonzero(side), count) for side in (incident, ~incident))
        return [
            np.union1d(*both) if all(map(len, both)) else both[0][:0] for both in zip(incidents, normal, strict=True)
        ]


def _equally_often(
    targets: NDArray[np.float32], among: NDArray[np.intp], count: int, rng: np.random.Generator
) -> list[NDArray[np.intp]]:
    """For each label `among` those examples, its share of `count` draws."""
    labels, kinds = np.unique(targets[among], axis=0, return_inverse=True)
    share = -(-count // len(labels))
    return [np.resize(rng.permutation(among[kinds.ravel() == kind]), share) for kind in range(len(labels))]
