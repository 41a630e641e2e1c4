"""What this process may run on."""

import ctypes
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from oddframe.errors import ConfigError

if TYPE_CHECKING:
    from oddframe.runtime.gpu_trial import GpuTrial

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
_NO_DRIVER = "this machine has no CUDA driver"


def cores() -> int:
    """How many threads to keep busy: the least of the affinity, any container's quota and ODDFRAME_THREADS."""
    limits = [len(os.sched_getaffinity(0)), *_quotas()] if sys.platform == "linux" else [os.cpu_count() or 1]
    # torchrun's processes on one machine share it.
    limits = [max(1, min(limits) // int(os.environ.get("LOCAL_WORLD_SIZE") or 1))]
    if asked := os.environ.get("ODDFRAME_THREADS"):
        if not re.fullmatch(r"0*[1-9][0-9]{0,5}", asked):
            raise ConfigError(f'ODDFRAME_THREADS is "{asked}"; it can be a whole number from 1, such as 2')
        limits.append(int(asked))
    return min(limits)


def _quotas() -> Iterator[int]:
    """In cores, rounded up, of this process's control group and of each above it."""
    try:
        groups = re.findall(r"^[0-9]+:(|(?:.*,)?cpu(?:,[^:]*)?):/(.*)$", (_PROC / "self/cgroup").read_text(), re.M)
    except OSError:
        return
    for version_1, group in groups:
        root = _CGROUPS / "cpu" if version_1 else _CGROUPS
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if version_1 else ["cpu.max"]
        # A container may be told the host's name for its group, and have that group mounted as the root.
        for folder in (Path(group), *Path(group).parents):
            with suppress(OSError):
                quota, period = " ".join((root / folder / name).read_text() for name in names).split()
                if quota not in ("max", "-1"):
                    yield math.ceil(int(quota) / int(period))


def limit_torch() -> None:
    """By itself torch takes a thread for each of the host's cores, whatever the quota."""
    import torch

    if torch.get_num_threads() > (allowed := cores()):
        torch.set_num_threads(allowed)


@cache
def has_vnni() -> bool:
    """Whether the processor has x86's instructions for 8-bit products. Only Linux is asked."""
    try:
        return re.search(r"\bavx(512)?_vnni\b", (_PROC / "cpuinfo").read_text()) is not None
    except OSError:
        return False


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

    limit_torch()
    return try_gpu(index)
