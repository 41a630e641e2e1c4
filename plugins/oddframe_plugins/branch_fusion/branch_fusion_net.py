"""Branch-Fusion Net through FC0, from "Research on Anomaly Detection of Surveillance Video Based on Branch-Fusion Net
and CSAM" (Sensors 23(3):1385, section 3.1).

The paper's tables disagree. The default preset is the network that has Table 8's parameter counts; the other has
Table 3's stem and widths as printed. The strides are inferred from Table 3's shapes. Ours are the place of CSAM in a
block, the first weights, and that a branch keeps its width whatever the number of branches.
"""

from typing import Literal, get_args

import torch
from torch import Tensor, nn

from oddframe_plugins.branch_fusion.csam import Arrangement
from oddframe_plugins.branch_fusion.layers import Bottleneck, ConvNorm, CsamPlace, GlobalAverage, GroupedConvNorm

Preset = Literal["table-8", "table-3"]

# The side of the stem's kernel, and the channels of one branch in each stage.
_PRESETS = {"table-8": (7, (4, 8, 16, 32)), "table-3": (3, (4, 4, 8, 16))}
_STEM_WIDTH = 64
_STAGES = ((256, 1), (512, 2), (1024, 2), (2048, 2))  # outputs and stride


class BranchFusionNet(nn.Module):
    """Clips [N, 3, D, H, W] to features [N, 300]. `stem` is Table 3's Conv1, and `stages` are Conv2 to Conv5."""

    dim = 300

    def __init__(
        self,
        *,
        branches: int = 32,
        preset: Preset = "table-8",
        csam: Arrangement | None = None,
        csam_place: CsamPlace = "before-sum",
    ) -> None:
        super().__init__()
        for name, given, allowed in [
            ("preset", preset, get_args(Preset)),
            ("csam_place", csam_place, get_args(CsamPlace)),
        ]:
            if given not in allowed:
                raise ValueError(f"{name} is {given!r}, but must be one of: {', '.join(allowed)}")
        side, branch_widths = _PRESETS[preset]

        def block(inputs: int, width: int, outputs: int, stride: int) -> Bottleneck:
            inner = nn.Sequential(ConvNorm(inputs, width), GroupedConvNorm(width, groups=branches, stride=stride))
            return Bottleneck(
                inner, inputs=inputs, width=width, outputs=outputs, stride=stride, csam=csam, csam_place=csam_place
            )

        self.stem = nn.Sequential(
            ConvNorm(3, _STEM_WIDTH, (side, side, side), stride=(1, 2, 2), relu=False),
            nn.MaxPool3d(3, stride=2, padding=1),
            nn.ReLU(),  # the same as before the pool, on an eighth of the numbers
        )
        self.stages = nn.Sequential()
        inputs = _STEM_WIDTH
        for branch_width, (outputs, stride) in zip(branch_widths, _STAGES, strict=True):
            width = branches * branch_width
            self.stages.append(nn.Sequential(block(inputs, width, outputs, stride), block(outputs, width, outputs, 1)))
            inputs = outputs
        self.pool = GlobalAverage()
        self.fc0 = nn.Linear(inputs, self.dim)

    def forward(self, clips: Tensor) -> Tensor:
        if clips.is_cuda:
            clips = clips.contiguous(memory_format=torch.channels_last_3d)  # which the kernels need, and layers keep
        features: Tensor = self.fc0(self.pool(self.stages(self.stem(clips))))
        return features
