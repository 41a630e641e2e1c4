"""From logits and targets to the number that training lowers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from oddframe.interfaces.config import Component
from oddframe.interfaces.head import HeadOutput


class Loss(Component, nn.Module, ABC):
    @abstractmethod
    def forward(self, output: HeadOutput, targets: Tensor) -> Tensor:
        """A scalar, from a head's output and targets [B, C] of 0 or 1. A normal window's targets are all 0."""

    def draw(
        self, targets: NDArray[np.float32], batch_size: int, rng: np.random.Generator
    ) -> Iterator[NDArray[np.intp]]:
        """One epoch's batches, as indices into the training examples, whose targets are [N, C].

        By default every label, normal included, is drawn equally often: incidents are rare.
        """
        _, kinds, counts = np.unique(targets, axis=0, return_inverse=True, return_counts=True)
        drawn = np.concatenate(
            [
                np.resize(rng.permutation(np.flatnonzero(kinds.ravel() == kind)), -(-len(targets) // len(counts)))
                for kind in range(len(counts))
            ]
        )
        yield from np.array_split(rng.permutation(drawn), -(-len(drawn) // batch_size))
