"""What each operator means, in plain PyTorch. Kernels are checked against this, and it runs where they cannot."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Norm(NamedTuple):
    """A BatchNorm as it is at inference."""

    gain: Tensor
    bias: Tensor
    mean: Tensor
    variance: Tensor
    epsilon: float


def grouped_conv(maps: Tensor, weight: Tensor, stride: int, norm: Norm | None = None) -> Tensor:
    """Maps [N, C, D, H, W] by a weight [C, C / groups, 3, 3, 3], padded by 1. With `norm`, that and a ReLU follow."""
    out = functional.conv3d(maps, weight, stride=stride, padding=1, groups=maps.shape[1] // weight.shape[1])
    return out if norm is None else norm_and_relu(out, norm)


def stem_conv(clips: Tensor, weight: Tensor) -> Tensor:
    """Clips [N, 3, D, H, W] by a cube of odd side, padded by half of it, at a stride of 2 in height and width."""
    return functional.conv3d(clips, weight, stride=(1, 2, 2), padding=weight.shape[2] // 2)


def norm_and_relu(maps: Tensor, norm: Norm) -> Tensor:
    return functional.batch_norm(maps, norm.mean, norm.variance, norm.gain, norm.bias, eps=norm.epsilon).relu_()


def csam(
    maps: Tensor, narrow: Tensor, widen: Tensor, spatial: Tensor, residual: Tensor | None = None, relu: bool = False
) -> Tensor:
    """Channel attention, then spatial attention."""
    scaled = maps * channel_gate(maps, narrow, widen)
    return finished(scaled * spatial_gate(scaled, spatial), residual, relu)


def finished(maps: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
    """The end of a residual block. It may change `maps`."""
    if residual is not None:
        maps = maps + residual
    return maps.relu_() if relu else maps


def channel_gate(maps: Tensor, narrow: Tensor, widen: Tensor) -> Tensor:
    """CAM, equation 1: maps [N, C, D, H, W] to a gate [N, C, 1, 1, 1], by weights [units, C] and [C, units]."""
    hidden = functional.linear(_average_and_max(maps, over="positions"), narrow).relu()
    return torch.sigmoid(functional.linear(hidden.sum(dim=1), widen))[:, :, None, None, None]


def spatial_gate(maps: Tensor, spatial: Tensor) -> Tensor:
    """SAM, equation 2: maps to a gate [N, 1, D, H, W], by a weight [1, 2, 7, 7, 7]."""
    pooled = _average_and_max(maps, over="channels").reshape(-1, 2, *maps.shape[2:])
    return torch.sigmoid(functional.conv3d(pooled, spatial, padding=3))


def _average_and_max(maps: Tensor, *, over: Literal["channels", "positions"]) -> Tensor:
    """Maps to [N, 2, C] over positions, or to [N, 2, D * H * W] over channels."""
    table, dim = maps.flatten(2), 1 if over == "channels" else 2
    if table.stride(1) == 1:
        # A reduction's gradient is laid out in the order of its dimensions, and adding unlike layouts is slow.
        table, dim = table.transpose(1, 2), 3 - dim
    # `max` gives the whole gradient to the first of several largest. `amax` is the faster where there is none to give.
    most = table.max(dim).values if table.requires_grad else table.amax(dim)
    return torch.stack([table.mean(dim), most], dim=1)
