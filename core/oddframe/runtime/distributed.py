"""Which of torchrun's processes this is, and the interface through which they work together. It imports no torch."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from oddframe.runtime.hardware import choose_device
from oddframe.types.progress import Progress

if TYPE_CHECKING:
    from torch import nn


class DistributedContext:
    """The processes that train one model. This class is for a single process, and `training.torchrun` extends it.

    Every process must make the same calls in the same order.
    """

    rank, size = 0, 1

    def gather[T](self, value: T) -> list[T]:
        """Every process's value, by rank."""
        return [value]

    def on_rank[T](self, rank: int, work: Callable[[], T]) -> T:
        """Only that process does the work, and all get its result."""
        return self.gather([work()] if self.rank == rank else [])[rank][0]

    def on_rank_zero[T](self, work: Callable[[], T]) -> T:
        return self.on_rank(0, work)

    def map_shards[T, R](self, work: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> list[R]:
        """Each process works on a shard of the items, and all get every item's result, in order."""
        shard = items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]
        return [result for results in self.gather(list(work(shard))) for result in results]

    def data_parallel(self, module: nn.Module) -> nn.Module:
        """A module of one argument, wrapped so that its gradients are averaged over the processes."""
        return module

    def sync_buffers(self, module: nn.Module) -> None:
        """Give every process rank 0's buffers, such as BatchNorm's running statistics."""

    def reporting(self, progress: Progress) -> Progress:
        """The progress callback to use: it calls `progress` only on rank 0, and raises if another process failed."""
        return progress


def is_rank_zero() -> bool:
    """Whether this is the process that writes and prints."""
    return _from_torchrun("RANK") == 0


def processes() -> int:
    return max(1, _from_torchrun("WORLD_SIZE"))


def own_device(asked: str) -> str:
    """As `choose_device`; but torchrun's processes on one machine each take a GPU of their own."""
    device = choose_device(asked)
    return choose_device(f"cuda:{_from_torchrun('LOCAL_RANK')}") if device == "cuda" and processes() > 1 else device


def _from_torchrun(name: str) -> int:
    """An environment variable, or 0 outside torchrun: other schedulers set the same names for unrelated jobs."""
    return int(os.environ[name]) if "TORCHELASTIC_RUN_ID" in os.environ else 0
