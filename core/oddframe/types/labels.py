"""What a head's logits stand for."""

from __future__ import annotations  # so that `inspect.signature` works with the names imported for type checking

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor


NORMAL = "normal"


@dataclass(frozen=True)
class Labels:
    """A head gives one logit for each of `names`.

    Independent labels each have a sigmoid. Exclusive ones share a softmax, in which normal has the fixed logit 0,
    so that no head needs to know which it is. A set of actions is exclusive, and has no normal class.
    """

    names: tuple[str, ...]
    exclusive: bool = False
    has_normal: bool = True

    @property
    def classes(self) -> tuple[str, ...]:
        return (NORMAL, *self.names) if self.has_normal else self.names

    @property
    def add_up(self) -> bool:
        """Whether the labels' scores together are that of an incident. Doubt about its kind must not hide one."""
        return self.exclusive and self.has_normal

    def overall(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        """The labels' scores, [..., C], as one score for any of them, [...]."""
        return np.asarray(scores.sum(axis=-1).clip(max=1) if self.add_up else scores.max(axis=-1))

    def alarms(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        """What is held against the thresholds, [..., C]. Scores that add up all go to the highest label."""
        if not self.add_up:
            return scores
        highest = np.arange(len(self.names)) == scores.argmax(axis=-1, keepdims=True)
        return np.where(highest, self.overall(scores)[..., None], np.float32(-1))

    def class_logits(self, logits: Tensor) -> Tensor:
        """Logits [..., C] with normal's before them, if it is a class."""
        from torch.nn.functional import pad

        return pad(logits, (1, 0)) if self.has_normal else logits

    def scores(self, logits: Tensor) -> Tensor:
        """Each label's probability, [..., C]."""
        return self.class_logits(logits).softmax(-1)[..., -len(self.names) :] if self.exclusive else logits.sigmoid()

    def log_odds(self, logits: Tensor) -> Tensor:
        """Each label against all the other classes, [..., C]. The sigmoid of this is its score."""
        if not self.exclusive:
            return logits
        import torch

        own = torch.eye(len(self.classes), dtype=torch.bool, device=logits.device)[-len(self.names) :]
        return logits - self.class_logits(logits)[..., None, :].masked_fill(own, -torch.inf).logsumexp(-1)
