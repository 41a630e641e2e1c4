"""CSAM's operators on a GPU. See cuda/csam.cuh."""

from torch import Tensor

from oddframe_plugins.kernels import library
from oddframe_plugins.kernels.csam_tensors import Forward, Gradients, new_forward, new_gradients
from oddframe_plugins.kernels.library import channels_last, floats, scratch

# As in csam.cuh.
_SLICE, _TEAMS, _MOST_CHANNELS = 64, 32, 4096
# About twice what a large GPU runs at once. It is not taken from the device, so that sums have one order everywhere.
_BLOCKS = 2048
_MOST_CHUNKS = 32  # one thread adds up a channel's


def why_not(maps: Tensor) -> str | None:
    """What, if anything, keeps the kernels from taking these maps."""
    if maps.shape[1] > _MOST_CHANNELS:
        return f"{maps.shape[1]} channels are more than {_MOST_CHANNELS}"
    if maps.shape[2:].numel() > 2**24:
        return f"the maps have more than {2**24:,} positions"
    if maps.shape[:2].numel() > 2**27:
        return f"the batch has more than {2**27:,} channels in all"
    return library.why_not_maps(maps)


def forward(
    maps: Tensor, narrow: Tensor, widen: Tensor, spatial: Tensor, residual: Tensor | None, relu: bool
) -> Forward:
    made = new_forward(maps, narrow, widen, spatial, residual, relu)
    chunks = _chunks(maps)
    library.launch(
        "csam_forward",
        maps.device,
        maps.dtype,
        *(*maps.shape, len(narrow), chunks),
        *map(floats, (narrow, widen, spatial)),
        *made[1:],
        channels_last(maps),
        None if residual is None else channels_last(residual),
        relu,
        scratch(maps, len(maps), chunks, maps.shape[1], 3),
        made.out,
    )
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
    (batch, channels), positions, chunks = maps.shape[:2], maps.shape[2:].numel(), _chunks(maps)
    splits = max(1, min(64, batch * positions // 512))  # of the filter's gradient; a warp takes 128 positions at a time
    scratches = [
        (-(-channels // _SLICE), batch, positions),
        (3, batch, positions),
        (2, batch, chunks, channels),
        (3, batch, channels),
        (2, batch, len(narrow)),
        (splits, spatial.numel()),
    ]
    library.launch(
        "csam_backward",
        maps.device,
        maps.dtype,
        *(*maps.shape, len(narrow), chunks),
        *map(floats, (narrow, widen, spatial, *tables)),
        channels_last(maps),
        channels_last(grad_output),
        None if out is None else channels_last(out),
        splits,
        *(scratch(maps, *shape) for shape in scratches),
        *(made.maps, made.passed, made.narrow, made.widen, made.spatial),
    )
    return made


def _chunks(maps: Tensor) -> int:
    """How many blocks share one slice of one sample."""
    if reason := why_not(maps):
        raise ValueError(reason)
    slices = len(maps) * -(-maps.shape[1] // _SLICE)
    return max(1, min(_BLOCKS // slices, maps.shape[2:].numel() // _TEAMS, _MOST_CHUNKS))
