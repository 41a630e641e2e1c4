"""The five 3D networks as extractors. None has pretrained weights, so each is trained together with its head."""

from abc import abstractmethod
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator
from torch import Tensor, nn

from oddframe import core
from oddframe_plugins.branch_fusion.branch_fusion_net import BranchFusionNet, Preset
from oddframe_plugins.branch_fusion.c3d import C3D, fc6_inputs
from oddframe_plugins.branch_fusion.csam import DEFAULT_ARRANGEMENT, Arrangement
from oddframe_plugins.branch_fusion.layers import CsamPlace
from oddframe_plugins.branch_fusion.p3d import P3D
from oddframe_plugins.branch_fusion.video_resnet import R3D, R2Plus1D

# About the mean and the spread of everyday video, in every colour.
_MEAN, _STD = 0.45 * 255, 0.225 * 255

_MOST_FC6_INPUTS = 65_536  # 1 GiB of weights; a graph holds 2


class ClipExtractor(core.Extractor):
    """Gives a 3D network the frames of each step as one clip. Steps follow each other without overlap."""

    class Config(core.Config):
        csam: Literal["off", Arrangement] = Field(
            default="off", description=f'How CSAM is arranged; true means "{DEFAULT_ARRANGEMENT}".'
        )
        size: int = Field(default=112, ge=16, le=1024, description="Side of the square picture.")
        frames: int = Field(default=16, ge=1, le=256, description="Frames in a step.")
        fps: float = Field(default=25.0, gt=0, le=120, description="Frames taken from each second of video.")

        @field_validator("csam", mode="before")
        @classmethod
        def _a_switch_also_works(cls, given: object) -> object:
            if isinstance(given, bool):
                return DEFAULT_ARRANGEMENT if given else "off"
            return given

    config: Config
    pretrained = False
    precisions = ("float16",)
    space: ClassVar[str]

    def __init__(self, config: Config | None = None) -> None:
        super().__init__(config)
        config = self.config
        self.network = self.build(None if config.csam == "off" else config.csam)
        self.sampling = core.Sampling(
            width=config.size,
            height=config.size,
            frames=config.frames,
            spacing_s=1 / config.fps,
            stride_s=config.frames / config.fps,
        )
        self.features = core.FeatureSpec(dim=self.network.dim, space=self.space)

    @abstractmethod
    def build(self, csam: Arrangement | None) -> nn.Module:
        """The network, which takes clips [N, 3, T, H, W] to features [N, `dim`]."""

    def forward(self, steps: Tensor) -> Tensor:
        # The permutation leaves the memory channels-last, the fastest layout, and every layer keeps it so.
        clips = (steps.permute(0, 4, 1, 2, 3).float() - _MEAN) / _STD
        features: Tensor = self.network(clips)
        return features.float()[:, None]


class BranchFusionExtractor(ClipExtractor):
    class Config(ClipExtractor.Config):
        branches: int = Field(default=32, ge=1, le=256, description="Groups of each block's 3x3x3 convolution.")
        preset: Preset = Field(default="table-8", description="Which of the paper's tables the stem and widths fit.")
        csam_place: CsamPlace = Field(
            default="before-sum", description="Which side of a block's residual sum CSAM is on."
        )

    config: Config
    space = "branch-fusion"

    def build(self, csam: Arrangement | None) -> BranchFusionNet:
        config = self.config
        return BranchFusionNet(branches=config.branches, preset=config.preset, csam=csam, csam_place=config.csam_place)


class C3DExtractor(ClipExtractor):
    class Config(ClipExtractor.Config):
        @model_validator(mode="after")
        def _fc6_fits_in_memory(self) -> Self:
            if (inputs := fc6_inputs(self.frames, self.size)) > _MOST_FC6_INPUTS:
                raise ValueError(
                    f"{self.frames} frames of size {self.size} give C3D's fc6 {inputs:,} inputs, and the most is "
                    f"{_MOST_FC6_INPUTS:,}; take fewer or smaller frames"
                )
            return self

    space = "c3d"

    def build(self, csam: Arrangement | None) -> C3D:
        return C3D(frames=self.config.frames, size=self.config.size, csam=csam)


class R3DExtractor(ClipExtractor):
    space = "r3d"

    def build(self, csam: Arrangement | None) -> R3D:
        return R3D(csam=csam)


class R2Plus1DExtractor(ClipExtractor):
    space = "r2plus1d"

    def build(self, csam: Arrangement | None) -> R2Plus1D:
        return R2Plus1D(csam=csam)


class P3DExtractor(ClipExtractor):
    space = "p3d"

    def build(self, csam: Arrangement | None) -> P3D:
        return P3D(csam=csam)
