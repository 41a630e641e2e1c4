"""The processes that train one model together: those that torchrun started, or else this one alone."""

import os
from collections.abc import Callable, Iterable, Sequence

from oddframe.runtime.hardware import choose_device
from oddframe.types.progress import Progress


class DistributedContext:
    """A team of one. In a larger one, every process must make the same calls in the same order."""

    rank, size = 0, 1

    def gather[T](self, value: T) -> list[T]:
        """Every process's value, by rank."""
        return [value]

    def on_rank[T](self, rank: int, work: Callable[[], T]) -> T:
        """Only that process does the work. The others wait for its result."""
        return self.gather([work()] if self.rank == rank else [])[rank][0]

    def on_rank_zero[T](self, work: Callable[[], T]) -> T:
        return self.on_rank(0, work)

    def share(self, count: int) -> slice:
        """This process's part of so many things."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def divided[T, R](self, work: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> list[R]:
        """The results for all the items in order, of which each process works out its share."""
        return [result for part in self.gather(list(work(items[self.share(len(items))]))) for result in part]

    def reporting(self, progress: Progress) -> Progress:
        return progress


def is_rank_zero() -> bool:
    """Whether this is the process that writes and prints."""
    return _launched("RANK") == 0


def processes() -> int:
    return max(1, _launched("WORLD_SIZE"))


def own_device(asked: str) -> str:
    """As `choose_device`; but torchrun's processes on one machine each take a GPU of their own."""
    device = choose_device(asked)
    return choose_device(f"cuda:{_launched('LOCAL_RANK')}") if device == "cuda" and processes() > 1 else device


def _launched(name: str) -> int:
    """Other schedulers set these variables too, for jobs that have nothing to do with each other."""
    return int(os.environ[name]) if "TORCHELASTIC_RUN_ID" in os.environ else 0
