"""From pixels to features."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, Literal

from torch import Tensor, nn

from oddframe.interfaces.dataset import Record
from oddframe.types.config import Component
from oddframe.types.config import Config as Options
from oddframe.types.errors import ConfigError, as_video_error
from oddframe.types.features import Features, FeatureSpec, Sampling
from oddframe_registry.files import file_sha256


class Extractor(Component, nn.Module, ABC):
    """Turns steps into features. The constructor sets `sampling` and `features`."""

    sampling: Sampling
    features: FeatureSpec

    pretrained: ClassVar[bool] = True
    """Whether its features mean something as it is built. If not, it is trained together with the head."""

    stores_weights: ClassVar[bool] = True
    """Whether a bundle holds this module's weights even if training has not changed them.

    Set it to False if the constructor fetches them, and have it put the pinned `Pretrained` in `self.config`:
    a bundle records the config as it stands after construction.
    """

    precisions: tuple[Literal["float16", "int8"], ...] = ()
    """What it may run in besides float32 while it is frozen: float16 on CUDA, int8 on a CPU that has VNNI.

    Name one only if it costs no accuracy. The constructor may set it, as it may `precisions_on_request`.
    """

    precisions_on_request: tuple[Literal["float16", "int8"], ...] = ()
    """Those that it runs in only when the variable ODDFRAME_PRECISION names them."""

    @abstractmethod
    def forward(self, steps: Tensor) -> Tensor:
        """uint8 steps [N, T, H, W, C] to float32 features [N, P, D]. Normalising is the extractor's job."""

    def embed_text(self, texts: Sequence[str]) -> Tensor:
        """[N, D], in the features' own space. An extractor whose features are `text_aligned` has it."""
        raise ConfigError(f"{type(self).__name__} cannot embed text")


class FeatureReader(Extractor):
    """Stands in for an extractor that has already been run: its sources are files of features. It sets `features`."""

    stores_weights = False

    def forward(self, steps: Tensor) -> Tensor:
        raise ConfigError(f"{type(self).__name__} reads files of features, and takes no pixels")

    def files(self, source: Path) -> list[Path]:
        """Every file that `read` opens for `source`."""
        return [source]

    def fingerprint(self, source: Path) -> str:
        """Equal for two sources that stand for one video, which are then kept on one side of a split."""
        with as_video_error():
            return file_sha256(source)

    def suited_to(self, records: Sequence[Record], fps: float | None) -> Options:
        """Its config, with whatever was left open taken from the training data. A bundle records the result."""
        config: Options = self.config
        return config

    @abstractmethod
    def read(self, source: Path, duration_s: float | None, fps: float | None, notes: list[str]) -> Iterator[Features]:
        """The source's steps in order, a bounded number at a time, or a `VideoError`. Assumptions go in `notes`."""
