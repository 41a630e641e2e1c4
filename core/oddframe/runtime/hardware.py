"""Choosing the device, and limiting torch's threads. Importing this imports no torch."""

import ctypes
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from oddframe.types.errors import ConfigError
from oddframe.types.machine import cores

if TYPE_CHECKING:
    from oddframe.runtime.gpu_trial import GpuTrial


_NO_DRIVER = "this machine has no CUDA driver"


@contextmanager
def torch_thread_limit(threads: int | None = None) -> Iterator[None]:
    """Keep torch to `threads`, by default `cores()`, in a block or a decorated function; then restore its setting.

    By itself torch takes a thread for each of the host's cores, whatever the quota. The setting applies to the calling
    thread and to threads that first use torch meanwhile.
    """
    import torch

    if (before := torch.get_num_threads()) <= (allowed := threads or cores()):
        yield
        return
    torch.set_num_threads(allowed)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class DeviceChoice(NamedTuple):
    device: str
    why: str


def choose_device(asked: str) -> str:
    """Resolve `auto` to `cuda` or `cpu`, and check that any other choice works."""
    choice = re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,2}))?", asked)
    if choice is None:
        raise ConfigError(f'the device is "{asked}"; it can be auto, cpu, cuda or cuda:N')
    if asked == "auto":
        return best_device().device
    if asked != "cpu":
        trial = _try_gpu(int(choice[1] or _own_gpu()))
        if trial is None or not trial.works:
            raise ConfigError(f'the device is "{asked}", but {trial.why if trial else _NO_DRIVER}; use the device cpu')
    return asked


def best_device() -> DeviceChoice:
    """A GPU only where a trial works, agrees with the CPU and is faster."""
    trial = _try_gpu(_own_gpu())
    if trial and not trial.works:  # a process of torchrun's that has no GPU must still choose as the first one does
        trial = _try_gpu(0)
    if trial is None:
        return DeviceChoice("cpu", _NO_DRIVER)
    return DeviceChoice("cuda" if trial.faster else "cpu", trial.why)


def _own_gpu() -> int:
    """torchrun's processes on one machine each take their own."""
    return int(os.environ.get("LOCAL_RANK", 0)) if "TORCHELASTIC_RUN_ID" in os.environ else 0


@cache
def _try_gpu(index: int) -> GpuTrial | None:
    """None with no driver: there is then no GPU, and no need to spend seconds importing torch to ask."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    from oddframe.runtime.gpu_trial import try_gpu

    with torch_thread_limit():
        return try_gpu(index)
