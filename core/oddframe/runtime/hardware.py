"""What this process may run on."""

import ctypes
import os
import re
import sys

from oddframe.errors import ConfigError


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def choose_device(asked: str) -> str:
    """Resolve `auto` to `cuda` or `cpu`, and check any other choice."""
    choice = re.fullmatch(r"auto|cpu|cuda(?::([0-9]+))?", asked)
    if choice is None:
        raise ConfigError(f'the device is "{asked}"; it can be auto, cpu, cuda or cuda:N')
    if asked == "cpu":
        return asked
    count = _cuda_devices()
    if asked == "auto":
        return "cuda" if count else "cpu"
    if int(choice[1] or 0) >= count:
        raise ConfigError(f'the device is "{asked}", but this machine has {count} usable CUDA devices')
    return asked


def _cuda_devices() -> int:
    try:
        # With no driver there is no device, and no need to spend seconds importing torch to ask.
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
