"""What this machine's processor offers."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from oddframe.types.errors import ConfigError

_ROOT = Path("/")


def cores(root: Path = _ROOT) -> int:
    """How many threads to keep busy: the least of the affinity, any container's quota and ODDFRAME_THREADS.

    `root` is where /proc and /sys are.
    """
    limits = [len(os.sched_getaffinity(0)), *_quotas(root)] if sys.platform == "linux" else [os.cpu_count() or 1]
    # torchrun's processes on one machine share it.
    limits = [max(1, min(limits) // int(os.environ.get("LOCAL_WORLD_SIZE") or 1))]
    if asked := os.environ.get("ODDFRAME_THREADS"):
        if not re.fullmatch(r"0*[1-9][0-9]{0,5}", asked):
            raise ConfigError(f'ODDFRAME_THREADS is "{asked}"; it can be a whole number from 1, such as 2')
        limits.append(int(asked))
    return min(limits)


def _quotas(root: Path) -> Iterator[int]:
    """In cores, rounded up, of this process's control group and of each above it."""
    try:
        groups = re.findall(r"^[0-9]+:(|(?:.*,)?cpu(?:,[^:]*)?):/(.*)$", (root / "proc/self/cgroup").read_text(), re.M)
    except OSError:
        return
    for version_1, group in groups:
        mount = root / "sys/fs/cgroup" / ("cpu" if version_1 else "")
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if version_1 else ["cpu.max"]
        # A container may be told the host's name for its group, and have that group mounted as the root.
        for folder in (Path(group), *Path(group).parents):
            with suppress(OSError):
                quota, period = " ".join((mount / folder / name).read_text() for name in names).split()
                if quota not in ("max", "-1"):
                    yield math.ceil(int(quota) / int(period))


@cache
def has_vnni(root: Path = _ROOT) -> bool:
    """Whether the processor has x86's instructions for 8-bit products. Only Linux is asked."""
    try:
        return re.search(r"\bavx(512)?_vnni\b", (root / "proc/cpuinfo").read_text()) is not None
    except OSError:
        return False
