"""What CSAM's operators give, whichever device fills it in."""

from typing import NamedTuple

import torch
from torch import Tensor

from oddframe_plugins.kernels.library import check_devices

MEAN, MAX, AT, GATE = range(4)
"""The rows of a table: the two pools, the first index of the largest, and the gate."""


class Forward(NamedTuple):
    out: Tensor
    channel_table: Tensor  # [4, N, C]
    position_table: Tensor  # [4, N, P]
    hidden: Tensor  # [2, N, units]: from the mean and from the largest, before the ReLU


class Gradients(NamedTuple):
    maps: Tensor
    narrow: Tensor
    widen: Tensor
    spatial: Tensor
    passed: Tensor  # the gradient that passes the ReLU; empty if there is none


def new_forward(
    maps: Tensor, narrow: Tensor, widen: Tensor, spatial: Tensor, residual: Tensor | None, relu: bool
) -> Forward:
    _check(maps, narrow, widen, spatial, residual)
    return Forward(_new_maps(maps), *(_new_table(maps, *shape) for shape in _table_shapes(maps, narrow)))


def new_gradients(
    grad_output: Tensor,
    maps: Tensor,
    narrow: Tensor,
    widen: Tensor,
    spatial: Tensor,
    out: Tensor | None,
    *tables: Tensor,
) -> Gradients:
    _check(maps, narrow, widen, spatial, grad_output, out)
    check_devices(maps, *tables)
    expected = [(shape, table_type(maps)) for shape in _table_shapes(maps, narrow)]
    if [(table.shape, table.dtype) for table in tables] != expected:
        raise ValueError("the tables are not those of these maps' forward pass")
    grad_weights = (_new_table(maps, *weight.shape) for weight in (narrow, widen, spatial))
    return Gradients._make([_new_maps(maps), *grad_weights, maps.new_empty(0) if out is None else _new_maps(maps)])


def table_type(maps: Tensor) -> torch.dtype:
    return torch.float64 if maps.dtype == torch.float64 else torch.float32


def _check(maps: Tensor, narrow: Tensor, widen: Tensor, spatial: Tensor, *alike: Tensor | None) -> None:
    check_devices(maps, narrow, widen, spatial, *alike)
    if maps.dim() != 5:
        raise ValueError(f"the maps are {list(maps.shape)}, not [N, C, D, H, W]")
    channels, units = maps.shape[1], narrow.shape[0]
    shapes = [list(weight.shape) for weight in (narrow, widen, spatial)]
    if not units or shapes != [[units, channels], [channels, units], [1, 2, 7, 7, 7]]:
        raise ValueError(f"the weights are {shapes}, not [units, {channels}], [{channels}, units] and [1, 2, 7, 7, 7]")
    for other in alike:
        if other is not None and (other.shape, other.dtype) != (maps.shape, maps.dtype):
            raise ValueError(
                f"{other.dtype} {list(other.shape)} is not as the maps are: {maps.dtype} {list(maps.shape)}"
            )


def _table_shapes(maps: Tensor, narrow: Tensor) -> list[tuple[int, int, int]]:
    batch, channels, depth, height, width = maps.shape
    return [(4, batch, channels), (4, batch, depth * height * width), (2, batch, narrow.shape[0])]


def _new_table(maps: Tensor, *shape: int) -> Tensor:
    return torch.empty(shape, dtype=table_type(maps), device=maps.device)


def _new_maps(maps: Tensor) -> Tensor:
    """Channels-last, unless the maps are on the CPU and are not."""
    last = not maps.is_cpu or maps.stride(1) == 1
    return torch.empty_like(maps, memory_format=torch.channels_last_3d if last else torch.contiguous_format)
