"""The grouped 3x3x3 convolution as `torch.library` operators, and the stem's convolution for tensor cores.

See cuda/grouped_conv.cu and grouped_conv_mma.cu.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from oddframe_plugins.kernels import library
from oddframe_plugins.kernels.library import (
    OPERATORS,
    autocast_maps,
    channels_last,
    check_devices,
    define,
    floats,
    register_autocast,
    scratch,
)

_GROUPS = (4, 8, 16, 32)
# About what a large GPU runs at once. It is not taken from the device, so that sums have one order everywhere.
_BLOCKS, _MMA_BLOCKS = 1024, 256


def why_not(maps: Tensor, weight: Tensor, stride: int) -> str | None:
    """What, if anything, keeps the kernels from taking these arguments."""
    if maps.dim() != 5 or weight.dim() != 5 or weight.shape[0] != maps.shape[1] or weight.shape[2:] != (3, 3, 3):
        return f"maps {list(maps.shape)} and a weight {list(weight.shape)} are not [N, C, D, H, W] and [C, G, 3, 3, 3]"
    if weight.shape[1] not in _GROUPS or weight.shape[0] % weight.shape[1]:
        return f"{weight.shape[0]} channels in groups of {weight.shape[1]} are not whole groups of 4, 8, 16 or 32"
    if stride not in (1, 2):
        return f"the stride is {stride}, not 1 or 2"
    return library.why_not_maps(maps)


def _check(maps: Tensor, weight: Tensor, stride: int, *, grad_output: Tensor | None = None) -> None:
    if reason := why_not(maps, weight, stride):
        raise ValueError(reason)
    check_devices(maps, weight, grad_output)
    if grad_output is not None and (list(grad_output.shape), grad_output.dtype) != (
        _output_shape(maps, stride),
        maps.dtype,
    ):
        raise ValueError(f"grad_output is {grad_output.dtype} {list(grad_output.shape)}, which is not as the output is")


def _output_shape(maps: Tensor, stride: int) -> list[int]:
    return [*maps.shape[:2], *((size - 1) // stride + 1 for size in maps.shape[2:])]


def _new_maps(like: Tensor, shape: Sequence[int]) -> Tensor:
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=torch.channels_last_3d)


def _new_output(maps: Tensor, weight: Tensor, stride: int, *norm: Any) -> Tensor:
    _check(maps, weight, stride)
    check_devices(maps, *norm[:4])
    if any(vector.shape != (maps.shape[1],) for vector in norm[:4]):
        raise ValueError(f"each of BatchNorm's vectors must have {maps.shape[1]} elements")
    return _new_maps(maps, _output_shape(maps, stride))


def _new_input_gradient(grad_output: Tensor, weight: Tensor, stride: int, shape: Sequence[int]) -> Tensor:
    gradient = _new_maps(grad_output, shape)
    _check(gradient, weight, stride, grad_output=grad_output)
    return gradient


def _new_weight_gradient(grad_output: Tensor, maps: Tensor, stride: int, group: int) -> Tensor:
    gradient = scratch(maps, maps.shape[1], group, 3, 3, 3)
    _check(maps, gradient, stride, grad_output=grad_output)
    return gradient


def _on_tensor_cores(maps: Tensor) -> bool:
    return maps.dtype.itemsize == 2 and library.has_mma(maps.device)


def _convolve(given: Tensor, weight: Tensor, stride: int, out: Tensor, norm: Sequence[Any], transposed: bool) -> Tensor:
    shape = (out if transposed else given).shape
    vectors: Sequence[library.Argument] = [*map(floats, norm[:4]), float(norm[4])] if norm else [*[None] * 4, 0.0]
    inputs = channels_last(given), floats(weight), *vectors
    sizes = *shape, weight.shape[1], stride, transposed
    if _on_tensor_cores(given):
        library.launch("grouped_conv_mma", given.device, given.dtype, *sizes, *inputs, out)
    else:
        library.launch("grouped_conv", given.device, given.dtype, *sizes, *inputs, scratch(given, weight.numel()), out)
    return out


def _forward(maps: Tensor, weight: Tensor, stride: int, *norm: Any) -> Tensor:
    return _convolve(maps, weight, stride, _new_output(maps, weight, stride, *norm), norm, transposed=False)


def _input_gradient(grad_output: Tensor, weight: Tensor, stride: int, shape: Sequence[int]) -> Tensor:
    return _convolve(
        grad_output, weight, stride, _new_input_gradient(grad_output, weight, stride, shape), (), transposed=True
    )


def _weight_gradient(grad_output: Tensor, maps: Tensor, stride: int, group: int) -> Tensor:
    gradient = _new_weight_gradient(grad_output, maps, stride, group)
    channels, positions = maps.shape[1], grad_output.numel() // grad_output.shape[1]
    if _on_tensor_cores(maps):
        name, most_splits = "grouped_conv_mma_weight_gradient", _MMA_BLOCKS // -(-channels // 16)
    else:
        name, most_splits = "grouped_conv_weight_gradient", _BLOCKS // (-(-channels // 32) * 3 * (group // 4))
    splits = max(1, min(most_splits, positions // 128))  # a block takes at least about 128 at a time
    tensors = channels_last(maps), channels_last(grad_output), scratch(maps, splits, gradient.numel()), gradient
    library.launch(name, maps.device, maps.dtype, *maps.shape, group, stride, splits, *tensors)
    return gradient


def _setup_context(ctx: Any, inputs: tuple[Tensor, Tensor, int], output: Tensor) -> None:
    maps, weight, ctx.stride = inputs
    ctx.save_for_backward(maps, weight)


def _backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
    (maps, weight), ops = ctx.saved_tensors, torch.ops.oddframe
    if torch.is_grad_enabled():  # a gradient of the gradient may follow
        options = [ctx.stride] * 3, [1] * 3, [1] * 3, False, [0] * 3, maps.shape[1] // weight.shape[1]
        wanted = [*ctx.needs_input_grad[:2], False]
        gradients = torch.ops.aten.convolution_backward(
            grad_output, maps, weight.to(maps.dtype), None, *options, wanted
        )
        return gradients[0], gradients[1], None
    grad_maps = grad_weight = None
    if ctx.needs_input_grad[0]:
        grad_maps = ops.grouped_conv_input_gradient(grad_output, weight, ctx.stride, maps.shape)
    if ctx.needs_input_grad[1]:
        grad_weight = ops.grouped_conv_weight_gradient(grad_output, maps, ctx.stride, weight.shape[1])
    return grad_maps, grad_weight, None


def _no_backward(ctx: Any, grad_output: Tensor) -> None:
    raise RuntimeError("grouped_conv_norm_relu is for inference, and has no gradient")


define("grouped_conv(Tensor maps, Tensor weight, int stride) -> Tensor", fake=_new_output, cuda=_forward)
define(
    "grouped_conv_norm_relu(Tensor maps, Tensor weight, int stride, Tensor gain, Tensor bias, Tensor mean, "
    "Tensor variance, float epsilon) -> Tensor",
    fake=_new_output,
    cuda=_forward,
)
define(
    "grouped_conv_input_gradient(Tensor grad_output, Tensor weight, int stride, SymInt[] shape) -> Tensor",
    fake=_new_input_gradient,
    cuda=_input_gradient,
)
define(
    "grouped_conv_weight_gradient(Tensor grad_output, Tensor maps, int stride, int group) -> Tensor",
    fake=_new_weight_gradient,
    cuda=_weight_gradient,
)
for _name in ("grouped_conv", "grouped_conv_norm_relu"):
    register_autocast(_name, lambda maps, *others: (autocast_maps(maps), *others))
torch.library.register_autograd("oddframe::grouped_conv", _backward, setup_context=_setup_context, lib=OPERATORS)
torch.library.register_autograd("oddframe::grouped_conv_norm_relu", _no_backward, lib=OPERATORS)


def folded_stem_conv(clips: Tensor, weight: Tensor) -> Tensor:
    """`reference.stem_conv`, rewritten to suit tensor cores.

    They multiply 8 or more channels at once, so three leave most of them idle. Folding each 2x2 block of pixels into
    the channels of one position ("space to depth") gives the same sums from 12 channels, a third of the taps and a
    stride of 1.
    """
    padding = weight.shape[2] // 2
    height, width = (-(-size // 2) + padding for size in clips.shape[3:])
    filters = _folded(weight.to(clips.dtype), 0, padding + 1, padding + 1)
    return functional.conv3d(_folded(clips, padding, height, width), filters, padding=(padding, 0, 0))


def _folded(maps: Tensor, margin: int, height: int, width: int) -> Tensor:
    """[N, C, D, H, W] to channels-last [N, 4 C rounded up to 8, D, height, width], with zeros all round."""
    below, right = 2 * height - maps.shape[3] - margin, 2 * width - maps.shape[4] - margin
    padded = functional.pad(maps.movedim(1, -1), (0, 0, margin, right, margin, below))
    blocks = padded.unflatten(3, (width, 2)).unflatten(2, (height, 2)).transpose(3, 4).flatten(4)
    return functional.pad(blocks, (0, -blocks.shape[-1] % 8)).movedim(-1, 1)
