"""Calling the compiled kernels. Their interface is plain C, so the build needs none of torch's headers."""

import ctypes
import functools
from pathlib import Path

import torch
from torch import Tensor

from oddframe_plugins.kernels.building import KernelError, built

ELEMENTS = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}
MOST_ELEMENTS = 2**30

Argument = Tensor | int | float | None


class Library:
    def __init__(self, path: Path) -> None:
        self.path, self.functions = path, ctypes.CDLL(str(path))

    def call(self, name: str, stream: int, *arguments: Argument) -> None:
        function = getattr(self.functions, name)
        function.restype = ctypes.c_char_p
        if error := function(ctypes.c_void_p(stream), *map(_for_c, arguments)):
            raise KernelError(f"{name} could not be launched: {error.decode()}")


def _for_c(argument: Argument) -> object:
    if isinstance(argument, Tensor):
        return ctypes.c_void_p(argument.data_ptr())
    return ctypes.c_float(argument) if isinstance(argument, float) else argument


def library_for(device: torch.device) -> Library:
    if isinstance(library := _loaded(device), str):
        raise KernelError(library)
    return library


@functools.cache
def _loaded(device: torch.device) -> Library | str:
    """Or why not, so that a process tries a failing build only once."""
    if torch.version.cuda is None:
        return "this build of torch is not for CUDA"
    try:
        return Library(built("{}.{}".format(*torch.cuda.get_device_capability(device))))
    except (KernelError, OSError) as error:
        return str(error)


def launch(name: str, device: torch.device, dtype: torch.dtype, *arguments: Argument) -> None:
    with torch.cuda.device(device):
        library_for(device).call(name, torch.cuda.current_stream().cuda_stream, ELEMENTS[dtype], *arguments)


@functools.cache
def has_mma(device: torch.device) -> bool:
    """Whether the GPU has the instructions of cuda/instructions.cuh."""
    return torch.cuda.get_device_capability(device) >= (8, 0)


def why_not_maps(maps: Tensor) -> str | None:
    """What, if anything, keeps every kernel from taking these maps."""
    if maps.dtype not in ELEMENTS:
        return f"the maps are {maps.dtype}, not float32, float16 or bfloat16"
    if maps.shape[1] % 8:
        return f"{maps.shape[1]} channels are not a multiple of 8"
    if not 0 < maps.numel() <= MOST_ELEMENTS:
        return f"the maps have {maps.numel():,} elements, not 1 to {MOST_ELEMENTS:,}"
    return None


def channels_last(maps: Tensor) -> Tensor:
    """As the kernels read maps. A slice of a larger tensor may not start on a 16-byte boundary."""
    maps = maps.contiguous(memory_format=torch.channels_last_3d)
    return maps.clone() if maps.data_ptr() % 16 else maps


def floats(weight: Tensor) -> Tensor:
    return weight.float().contiguous()


def scratch(like: Tensor, *shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device=like.device)
