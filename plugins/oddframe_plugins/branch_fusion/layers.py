"""What the 3D networks are built from. Everything takes and gives maps [N, C, D, H, W]."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from oddframe_plugins import kernels
from oddframe_plugins.branch_fusion.csam import CSAM, Arrangement, as_built

Triple = tuple[int, int, int]

CsamPlace = Literal["before-sum", "after-sum"]
"""Where a residual block has its CSAM: on the branch alone, or on its sum with the shortcut."""


class PointwiseConv(nn.Conv3d):
    """A 1x1x1 convolution with no bias, which a CPU runs as one matrix product.

    PyTorch's own is many times slower there on the small maps of late stages, and may drop the channels-last layout.
    """

    def __init__(self, inputs: int, outputs: int, stride: int | Triple = 1) -> None:
        super().__init__(inputs, outputs, 1, stride, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        # An exported graph folds BatchNorm into a convolution, but not into a product.
        if not maps.is_cpu or torch.onnx.is_in_onnx_export():
            return super().forward(maps)
        depth, height, width = self.stride
        positions = maps.movedim(1, -1)[:, ::depth, ::height, ::width].contiguous()
        return functional.linear(positions, self.weight.flatten(1)).movedim(-1, 1)


class StemConv(nn.Conv3d):
    """A convolution of RGB clips that halves their height and width, with no bias."""

    def __init__(self, outputs: int, side: int) -> None:
        super().__init__(3, outputs, side, (1, 2, 2), side // 2, bias=False)

    def forward(self, clips: Tensor) -> Tensor:
        return kernels.stem_conv(clips, self.weight) if self.bias is None else super().forward(clips)


class ConvNorm(nn.Sequential):
    """A convolution that only its stride shrinks, then BatchNorm, then a ReLU unless a sum or a pool comes first."""

    conv: nn.Conv3d
    norm: nn.BatchNorm3d

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: Triple = (1, 1, 1),
        *,
        stride: int | Triple = 1,
        groups: int = 1,
        relu: bool = True,
    ) -> None:
        super().__init__()
        if kernel == (1, 1, 1) and groups == 1:
            self.conv = PointwiseConv(inputs, outputs, stride)
        elif (inputs, stride, groups, len(set(kernel))) == (3, (1, 2, 2), 1, 1):
            self.conv = StemConv(outputs, kernel[0])
        else:
            padding = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
            self.conv = nn.Conv3d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False)
        self.norm = nn.BatchNorm3d(outputs)
        if relu:
            self.relu = nn.ReLU(inplace=True)
        he_init(self.conv)


class GroupedConvNorm(ConvNorm):
    """A 3x3x3 convolution in groups, BatchNorm and a ReLU; one kernel at inference, on a GPU where that pays."""

    def __init__(self, channels: int, *, groups: int, stride: int) -> None:
        super().__init__(channels, channels, (3, 3, 3), stride=stride, groups=groups)

    def forward(self, maps: Tensor) -> Tensor:
        if not (as_built(self.conv, nn.Conv3d) and as_built(self.norm, nn.BatchNorm3d) and self.conv.bias is None):
            out: Tensor = super().forward(maps)
            return out
        weight, stride, norm = self.conv.weight, self.conv.stride[0], self.norm
        if norm.training or norm.running_mean is None or norm.running_var is None:
            return torch.relu_(norm(kernels.grouped_conv(maps, weight, stride)))
        fixed = kernels.Norm(norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.eps)
        return kernels.grouped_conv(maps, weight, stride, fixed)


class Bottleneck(nn.Module):
    """A residual block: `inner` takes the input to `width` channels, which are then widened to `outputs`.

    The shortcut is a projection where the shape changes; `stride` is the one that `inner` applies.
    """

    def __init__(
        self,
        inner: nn.Module,
        *,
        inputs: int,
        width: int,
        outputs: int,
        stride: int | Triple,
        csam: Arrangement | None,
        csam_place: CsamPlace = "before-sum",
    ) -> None:
        super().__init__()
        self.inner = inner
        self.widen = ConvNorm(width, outputs, relu=False)
        same_shape = inputs == outputs and stride in (1, (1, 1, 1))
        self.shortcut = nn.Identity() if same_shape else ConvNorm(inputs, outputs, stride=stride, relu=False)
        self.csam = CSAM(outputs, csam) if csam else None
        self.csam_place = csam_place
        # Such a block starts as the identity. Others need their branch: a strided shortcut skips most positions.
        if same_shape:
            nn.init.zeros_(self.widen.norm.weight)

    def forward(self, maps: Tensor) -> Tensor:
        branch, shortcut = self.widen(self.inner(maps)), self.shortcut(maps)
        if self.csam is None:
            return torch.relu_(branch + shortcut)
        operands = (branch, shortcut) if self.csam_place == "before-sum" else (branch + shortcut,)
        out: Tensor = self.csam(*operands, relu=True)
        return out


class GlobalAverage(nn.Module):
    """Maps to [N, C]."""

    def forward(self, maps: Tensor) -> Tensor:
        # Dividing first makes the gradient a whole channels-last tensor; that of a mean is only a broadcast view.
        return (maps.movedim(1, -1) / maps.shape[2:].numel()).sum(dim=(1, 2, 3))


def he_init(layer: nn.Conv3d | nn.Linear, *, input_gain: float = 1.0) -> None:
    """Keep the signal's size through this layer and a ReLU (He et al. 2015), undoing an `input_gain` before it."""
    nn.init.normal_(layer.weight, std=(2 / layer.weight[0].numel()) ** 0.5 / input_gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
