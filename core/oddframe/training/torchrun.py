"""A team under torchrun: its process groups, and how one process's error reaches the others.

gloo cannot be interrupted, so a process that waits for one that has failed would wait for good. The one that fails
therefore leaves its error in torchrun's store, and every wait looks there from time to time.
"""

import json
import logging
import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache, partial
from types import TracebackType
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed import (  # type: ignore[attr-defined]
    GradBucket,
    PrefixStore,
    Store,
)
from torch.distributed.rendezvous import rendezvous
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from oddframe.cache.store import cache_folder
from oddframe.data.clips import Clip, load_clips
from oddframe.data.feature_cache import caching
from oddframe.interfaces.dataset import Record
from oddframe.model.extractor import FrozenExtractor
from oddframe.runtime.distributed import DistributedContext, processes
from oddframe.types import errors
from oddframe.types.errors import DataError, OddframeError
from oddframe.types.progress import Progress

log = logging.getLogger(__name__)


@contextmanager
def distributed_context(device: str) -> Iterator[DistributedContext]:
    """An error that leaves the block in one process is raised in all of them."""
    if processes() == 1:
        yield DistributedContext()
        return
    with Ranks(device) as team:
        yield team


_LOOK_EVERY = timedelta(seconds=0.5)
_LONGEST_WAIT = timedelta(days=30)  # another process may be extracting the features of a whole archive
_FAILURE = "failure"

_abandoned: list[Ranks] = []  # freeing a group blocks until what it was waiting for has come


class Ranks(DistributedContext):
    """It makes groups of its own, so a program that uses torch.distributed too keeps its own as they are."""

    def __init__(self, device: str) -> None:
        self.rank, self.size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self._device = torch.device(device)
        self._store = fresh_store(self.rank, self.size)
        self._began_default = not dist.is_initialized()
        if self._began_default:
            hook = sys.excepthook
            dist.init_process_group("gloo", store=self._store, rank=self.rank, world_size=self.size)
            sys.excepthook = hook  # torch adds the rank to each line of a traceback, once more for every team
        self._on_gpu = self._device.type == "cuda"
        if self._on_gpu:
            torch.cuda.set_device(self._device)
        self._objects: Any = dist.new_group(backend="gloo", timeout=_LONGEST_WAIT)
        # Apart, since a layer's sums and DDP's may come in another order in each process.
        self._layers, self._gradients = (dist.new_group(backend="nccl" if self._on_gpu else "gloo") for _ in range(2))
        self._quiet = quiet(self.rank != 0)

    def __enter__(self) -> Self:
        self._quiet.__enter__()
        log.info("training in %d processes", self.size)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._quiet.__exit__(None, None, None)
        if error is not None:
            _abandoned.append(self)
            self._store.compare_set(_FAILURE, "", json.dumps([self.rank, type(error).__name__, str(error)]))
        if error is None or not self._on_gpu:  # NCCL's teardown would wait for the others
            for group in [None] if self._began_default else [self._objects, self._layers, self._gradients]:
                dist.destroy_process_group(group)
        if isinstance(error, RuntimeError):  # perhaps only the connection to one that failed, and has left
            self._raise_others_failure()

    def gather[T](self, value: T) -> list[T]:
        self._meet()
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value, self._objects)
        return values

    def reporting(self, progress: Progress) -> Progress:
        """Only the lead's is called. A long job that reports to it also stops when another process fails."""
        looked = time.monotonic()

        def report(stage: str, done: float) -> None:
            nonlocal looked
            if time.monotonic() - looked > _LOOK_EVERY.total_seconds():
                self._raise_others_failure()
                looked = time.monotonic()
            if self.rank == 0:
                progress(stage, done)

        return report

    def summed(self, values: Tensor) -> Tensor:
        """Over the processes. It has no gradient."""
        total = values.detach().clone(memory_format=torch.contiguous_format)
        work = _begin_sum(total, self._layers)
        if self._on_gpu:
            work.wait()  # this only orders the streams
        else:
            self._wait(work)
        return total

    def parallel(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the processes."""
        self._meet()
        # A head or a loss may leave a weight out of some steps, or of some processes' shares. DDP scolds those who
        # allow for that and then use every weight, so it gets one that is never used.
        module.register_parameter("spare", nn.Parameter(torch.zeros(1, device=self._device)))
        parallel = DistributedDataParallel(module, process_group=self._gradients, find_unused_parameters=True)
        parallel.register_forward_pre_hook(lambda *_: self._meet())  # it begins by sending the lead's buffers
        if not self._on_gpu:
            parallel.register_comm_hook([], self._average)
        return parallel

    def _average(self, pending: list[dist.Work], bucket: GradBucket) -> Future[Tensor]:
        """As DDP's own hook, but with a wait that can end. DDP reads no bucket until the last has been given."""
        pending.append(_begin_sum(bucket.buffer().div_(self.size), self._gradients))
        while bucket.is_last() and pending:
            self._wait(pending.pop())
        result: Future[Tensor] = Future()
        result.set_result(bucket.buffer())
        return result

    def _meet(self) -> None:
        """Goes before any call that cannot be watched: after it, all are known to be making that call."""
        self._wait(_begin_sum(torch.zeros(1), self._objects))

    def _wait(self, work: dist.Work) -> None:
        while True:
            with suppress(RuntimeError):  # a time-out leaves the work running; the last line raises any other error
                work.wait(_LOOK_EVERY)
            if work.is_completed():
                break
            self._raise_others_failure()
        work.wait()

    def _raise_others_failure(self) -> None:
        if self._store.check([_FAILURE]):
            rank, kind, message = json.loads(self._store.get(_FAILURE))
            if rank == self.rank:
                return
            if kind in errors.__all__:
                raise getattr(errors, kind)(f"{message} (in process {rank})")
            raise errors.OddframeError(f"{kind}: {message} (in process {rank})")


def _begin_sum(values: Tensor, group: Any) -> dist.Work:
    work = dist.all_reduce(values, group=group, async_op=True)
    assert work is not None
    return work


_POLL_S, _SAY_AFTER_S, _GIVE_UP_AFTER_S = 0.02, 60, 1800  # another machine may still be downloading the model


@cache
def _store() -> Store:
    return PrefixStore("oddframe", next(rendezvous("env://"))[0])


def fresh_store(rank: int, size: int) -> Store:
    store, name = _store(), uuid.uuid4().hex
    if rank == 0:
        for other in range(1, size):
            for _ in _until(f"{name}/joined/{other}", other):
                if store.check([f"asking/{other}"]):  # perhaps a name from before, until that process replaces it
                    store.set(f"answer/{store.get(f'asking/{other}').decode()}", name)
    else:
        store.set(f"asking/{rank}", name)
        for _ in _until(f"answer/{name}", 0):
            pass
        name = store.get(f"answer/{name}").decode()
        store.set(f"{name}/joined/{rank}", "")
    return PrefixStore(name, store)


def _until(key: str, rank: int) -> Iterator[None]:
    """Yields now and then, until the process of that rank has set the key."""
    began, said = time.monotonic(), False
    advice = "under torchrun, every process must call `fit` or `experiment`"
    while not _store().check([key]):
        if (waited_s := time.monotonic() - began) > _GIVE_UP_AFTER_S:
            raise OddframeError(f"process {rank} has not come in {waited_s / 60:.0f} minutes; {advice}")
        if waited_s > _SAY_AFTER_S and not said:
            log.warning("still waiting for process %d; %s", rank, advice)
            said = True
        yield
        time.sleep(_POLL_S)


def load_together(
    team: DistributedContext,
    records: list[Record],
    extractor: FrozenExtractor,
    *,
    fps: float | None,
    progress: Progress,
    pixels: bool,
) -> tuple[list[Clip], dict[str, str]]:
    """As `load_clips`. Each first extracts a share, and then finds the rest in the cache."""
    load = partial(load_clips, extractor=extractor, fps=fps, progress=progress, pixels=pixels)
    if team.size == 1:
        return load(records)
    peers, held = _sharing_the_cache(team), []  # while clips are held, the cache's limit spares their steps
    sources = set(sorted({record.source for record in records})[peers.index(team.rank) :: len(peers)])
    if sources and len(peers) > 1:
        with quiet(), suppress(DataError):  # whatever is wrong is said once, of all the data, below
            held.append(load([record for record in records if record.source in sources]))
    team.gather(None)
    return load(records)


def _sharing_the_cache(team: DistributedContext) -> list[int]:
    """The ranks whose files this one can see. Neither a path nor a machine's name would tell."""
    folder = cache_folder("runs")
    own = folder / f"{uuid.uuid4().hex}.present"
    with caching():
        folder.mkdir(parents=True, exist_ok=True)
        own.touch()
    try:
        peers = [rank for rank, name in enumerate(team.gather(own.name)) if (folder / name).exists()]
        team.gather(None)  # all have looked
    finally:
        own.unlink(missing_ok=True)
    return peers


@contextmanager
def quiet(wanted: bool = True) -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("oddframe", "oddframe_plugins") if wanted]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
