"""CSAM's operators on a CPU, in PyTorch alone, by the plan of cuda/csam.cuh.

Plain autograd spends its time on temporaries as large as the maps, on `max` with indices, which is not vectorised, and
on a convolution with one output. Here the result is the only large tensor, and serves as scratch until it is filled; a
few samples go through every pass while they are in the cache.
"""

import ctypes
import mmap
import sys
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from oddframe_plugins.kernels.csam_tensors import AT, GATE, MAX, MEAN, Forward, Gradients, new_forward, new_gradients

_CACHED_BYTES = 4 << 20
_MOST_DEPTH = 64  # beyond it, most of the banded filter is zeros


def why_not(maps: Tensor) -> str | None:
    """What, if anything, keeps this from taking these maps."""
    if maps.dtype not in (torch.float32, torch.float64):
        return f"the maps are {maps.dtype}, not float32 or float64"
    if not maps.numel() or maps.shape[2] > _MOST_DEPTH or max(maps.shape[1], maps.shape[2:].numel()) > 2**24:
        return f"the maps are empty, deeper than {_MOST_DEPTH}, or have more than {2**24:,} positions or channels"
    return None


def pays(maps: Tensor, *, training: bool) -> bool:
    """On small maps the reference is the faster, as it makes fewer calls."""
    return maps.numel() >= (2**19 if training else 2**22) and why_not(maps) is None


def forward(
    maps: Tensor, narrow: Tensor, widen: Tensor, spatial: Tensor, residual: Tensor | None, relu: bool
) -> Forward:
    made = new_forward(maps, narrow, widen, spatial, residual, relu)
    narrow, widen, band = narrow.to(maps.dtype), widen.to(maps.dtype), _banded(spatial, maps)
    _ask_for_huge_pages(made.out)
    made.channel_table[AT], made.position_table[AT] = 0, 0  # only the backward pass needs them, and finds them
    for some in _few_at_a_time(maps):
        given, out = _table(maps[some]), _table(made.out[some])
        channels, positions, hidden = (table[:, some] for table in made[1:])
        channels[MEAN], channels[MAX] = given.mean(dim=1), given.amax(dim=1)
        hidden.copy_(channels[:AT] @ narrow.T)
        channels[GATE] = (hidden.relu().sum(dim=0) @ widen.T).sigmoid_()
        torch.mul(given, channels[GATE, :, None], out=out)
        positions[MEAN], positions[MAX] = out.mean(dim=2), out.amax(dim=2)
        positions[GATE] = functional.conv2d(_pictures(positions[:AT], maps), band, padding=3).flatten(1).sigmoid_()
        if residual is None:
            out *= positions[GATE, :, :, None]
        else:
            torch.addcmul(_table(residual[some]), out, positions[GATE, :, :, None], out=out)
        if relu:
            out.relu_()
    return made


def backward(
    grad_output: Tensor,
    maps: Tensor,
    narrow: Tensor,
    widen: Tensor,
    spatial: Tensor,
    out: Tensor | None,
    *tables: Tensor,
) -> Gradients:
    made = new_gradients(grad_output, maps, narrow, widen, spatial, out, *tables)
    narrow, widen, band = narrow.to(maps.dtype), widen.to(maps.dtype), _banded(spatial, maps)
    _ask_for_huge_pages(made.maps, made.passed)
    grad_narrow, grad_widen, grad_band = made.narrow.zero_(), made.widen.zero_(), torch.zeros_like(band)
    for some in _few_at_a_time(maps):
        given, grad, work = _table(maps[some]), _table(grad_output[some]), _table(made.maps[some])
        channels, positions, hidden = (table[:, some] for table in tables)
        channel_gate, position_gate = channels[GATE, :, None], positions[GATE, :, :, None]  # [n, 1, C] and [n, P, 1]
        if out is not None:
            passed = _table(made.passed[some])
            grad = torch.ops.aten.threshold_backward.grad_input(grad, _table(out[some]), 0, grad_input=passed)
        top_position = _first(torch.eq(given, channels[MAX, :, None], out=work), dim=1)
        top_channel = _first(torch.mul(given, channel_gate, out=work).eq_(positions[MAX, :, :, None]), dim=2)

        torch.mul(grad, given, out=work)
        grad_position_logit = (channel_gate @ work.mT).mT * position_gate * (1 - position_gate)
        grad_pools, grad_some_band, _ = torch.ops.aten.convolution_backward(
            grad_position_logit.reshape(-1, *maps.shape[2:]),
            _pictures(positions[:AT], maps),
            band,
            *(None, [1, 1], [3, 3], [1, 1], False, [0, 0], 1, [True, True, False]),
        )
        grad_band += grad_some_band
        grad_position_mean, grad_position_max = grad_pools.reshape(len(given), 2, -1, 1).unbind(dim=1)
        grad_position_mean = grad_position_mean / given.shape[2]

        grad_gate = position_gate.mT @ work + grad_position_mean.mT @ given
        grad_gate.scatter_add_(2, top_channel.mT, (grad_position_max * given.gather(2, top_channel)).mT)
        grad_logit = (grad_gate * channel_gate * (1 - channel_gate))[:, 0]
        grad_hidden = (grad_logit @ widen) * (hidden > 0)
        grad_widen.addmm_(grad_logit.T, hidden.relu().sum(dim=0))
        grad_narrow.addmm_(grad_hidden.flatten(0, 1).T, channels[:AT].flatten(0, 1))
        grad_channel_mean, grad_channel_max = (grad_hidden @ narrow)[:, :, None]

        torch.mul(grad, position_gate, out=work).add_(grad_position_mean).scatter_add_(
            2, top_channel, grad_position_max
        )
        torch.addcmul(grad_channel_mean / given.shape[1], work, channel_gate, out=work)
        work.scatter_add_(1, top_position, grad_channel_max)
    made.spatial[0] = torch.einsum("koi,opihw->pkhw", _diagonals(maps), grad_band.unflatten(1, (2, -1)))
    return made


def _ask_for_huge_pages(*results: Tensor) -> None:
    """As NumPy does for its arrays. Faulting in a new result 4 KB at a time takes longer than computing it."""
    for result in results:
        if sys.platform == "linux" and result.nbytes >= _CACHED_BYTES:
            skipped = -result.data_ptr() % mmap.PAGESIZE
            start, length = ctypes.c_void_p(result.data_ptr() + skipped), ctypes.c_size_t(result.nbytes - skipped)
            ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)


def _few_at_a_time(maps: Tensor) -> Iterator[slice]:
    if reason := why_not(maps):
        raise ValueError(reason)
    count = max(1, _CACHED_BYTES // maps[0].nbytes)
    return (slice(first, first + count) for first in range(0, len(maps), count))


def _table(maps: Tensor) -> Tensor:
    """As [n, P, C]; a view, in either usual layout."""
    return maps.flatten(2).mT


def _first(marks: Tensor, dim: int) -> Tensor:
    """The index of the first 1 among 0s along `dim`, which is kept. It overwrites `marks`."""
    count = marks.shape[dim]
    countdown = torch.arange(count - 1, -1, -1, dtype=marks.dtype)
    return count - 1 - marks.mul_(countdown[:, None] if dim == 1 else countdown).amax(dim, keepdim=True).long()


def _pictures(pools: Tensor, maps: Tensor) -> Tensor:
    """[2, n, P] as [n, 2 * D, H, W]. With depth as channels, the filter has D outputs and fills the vector lanes."""
    return pools.transpose(0, 1).reshape(pools.shape[1], -1, *maps.shape[3:])


def _banded(spatial: Tensor, maps: Tensor) -> Tensor:
    """The 7x7x7 filter as a 7x7 one on `_pictures`: [D, 2 * D, 7, 7]."""
    return torch.einsum("koi,pkhw->opihw", _diagonals(maps), spatial[0].to(maps.dtype)).flatten(1, 2)


def _diagonals(maps: Tensor) -> Tensor:
    """[7, D, D]: 1 where a plane of the filter joins an output's depth to an input's."""
    depths = torch.arange(maps.shape[2])
    return (depths - depths[:, None] == torch.arange(-3, 4)[:, None, None]).to(maps.dtype)
