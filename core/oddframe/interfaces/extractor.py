"""From pixels to features."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from oddframe.interfaces.config import Component
from oddframe.interfaces.features import FeatureSpec, Sampling


class Extractor(Component, nn.Module, ABC):
    """Turns steps into features. The constructor sets `sampling` and `features`."""

    sampling: Sampling
    features: FeatureSpec

    stores_weights: ClassVar[bool] = True
    """Whether a bundle holds this module's weights.

    Set it to False if the constructor fetches them, and have it put the pinned `Pretrained` in `self.config`:
    a bundle records the config as it stands after construction.
    """

    @abstractmethod
    def forward(self, steps: Tensor) -> Tensor:
        """uint8 steps [N, T, H, W, C] to float32 features [N, P, D]. Normalising is the extractor's job."""
