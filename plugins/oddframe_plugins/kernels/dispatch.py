"""The operators as networks call them: each takes a kernel where that is known to pay, and else the reference."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

from oddframe_plugins.kernels import autotune, conv_ops, csam_cpu, csam_cuda, reference
from oddframe_plugins.kernels.configurations import Csam, GroupedConv, StemConv
from oddframe_plugins.kernels.library import autocast_maps
from oddframe_plugins.kernels.reference import Norm


def grouped_conv(maps: Tensor, weight: Tensor, stride: int, norm: Norm | None = None) -> Tensor:
    """See `reference.grouped_conv`."""
    if _is_eager(maps) and on_gpu(maps):
        training = _needs_gradient(maps, weight, *(norm or ())[:2])
        if norm and training:  # a frozen BatchNorm in a network that is learning
            return reference.norm_and_relu(grouped_conv(maps, weight, stride), norm)
        maps = autocast_maps(maps)
        if conv_ops.why_not(maps, weight, stride) is None:
            configuration = GroupedConv(maps.shape, maps.dtype, training, weight.shape[1], stride, bool(norm))
            if autotune.use_kernel(configuration, maps.device):
                operator = torch.ops.oddframe.grouped_conv_norm_relu if norm else torch.ops.oddframe.grouped_conv
                out: Tensor = operator.default(maps, weight, stride, *(norm or ()))
                return out
    return reference.grouped_conv(maps, weight, stride, norm)


def stem_conv(clips: Tensor, weight: Tensor) -> Tensor:
    """See `reference.stem_conv`."""
    if _is_eager(clips) and on_gpu(clips):
        clips = autocast_maps(clips)
        # The forward pass decides. A trial of training would also time the clips' gradient, which nothing needs.
        configuration = StemConv(clips.shape, clips.dtype, False, len(weight), weight.shape[2])
        if clips.dtype.itemsize == 2 and autotune.use_kernel(configuration, clips.device):
            return conv_ops.folded_stem_conv(clips, weight)
    return reference.stem_conv(clips, weight)


def csam(
    maps: Tensor, narrow: Tensor, widen: Tensor, spatial: Tensor, residual: Tensor | None = None, relu: bool = False
) -> Tensor:
    """See `reference.csam`."""
    training = _needs_gradient(maps, narrow, widen, spatial, residual)
    if not _is_eager(maps) or not (residual is None or (residual.shape, residual.dtype) == (maps.shape, maps.dtype)):
        fused = False
    elif on_gpu(maps):
        configuration = Csam(maps.shape, maps.dtype, training, len(narrow), residual is not None, relu)
        fused = csam_cuda.why_not(maps) is None and autotune.use_kernel(configuration, maps.device)
    else:
        fused = maps.is_cpu and csam_cpu.pays(maps, training=training)
    if not fused:
        return reference.csam(maps, narrow, widen, spatial, residual, relu)
    out: Tensor = torch.ops.oddframe.csam.default(maps, narrow, widen, spatial, residual, relu)[0]
    return out


def on_gpu(maps: Tensor) -> bool:
    """And laid out as the kernels want; changing the layout would cost what they save."""
    return maps.is_cuda and maps.dim() == 5 and maps.is_contiguous(memory_format=torch.channels_last_3d)


def _is_eager(maps: Tensor) -> bool:
    """Whatever transforms, traces or counts operations gets the reference, which it can see into."""
    if torch.compiler.is_compiling() or type(maps) is not Tensor:
        return False
    watched = torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack()
    return not (watched or forward_ad._current_level >= 0 or autotune.switched_off())


def _needs_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors)
