"""Training under torchrun: the rendezvous, DistributedDataParallel, errors, and shared feature extraction.

All communication uses the default process group. A collective cannot be interrupted, so a process that entered one
after another had failed would hang. Each collective therefore comes after a barrier in torchrun's key-value store.
A process that fails writes its error to the store, and those at the barrier raise it too.
"""

import json
import logging
import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed import GradBucket, PrefixStore, Store  # type: ignore[attr-defined]
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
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
from oddframe.types.errors import ConfigError, DataError, OddframeError
from oddframe.types.progress import Progress

log = logging.getLogger(__name__)

_LONGEST_POLL_S = 0.5
_WARN_AFTER_S, _GIVE_UP_AFTER_S = 60, 1800  # at the rendezvous: another machine may still be downloading the model


@contextmanager
def distributed_context(device: str) -> Iterator[DistributedContext]:
    """An error that leaves the block in one process is raised in all. A program's own process group is left open."""
    if processes() == 1:
        yield DistributedContext()
        return
    rank, size, kind = int(os.environ["RANK"]), processes(), torch.device(device).type
    store = _rendezvous(rank, size)
    if kind == "cuda":
        torch.cuda.set_device(device)
    if made_group := not dist.is_initialized():
        excepthook = sys.excepthook
        backend = "cpu:gloo,cuda:nccl" if kind == "cuda" else "gloo"
        dist.init_process_group(backend, store=store, rank=rank, world_size=size)
        sys.excepthook = excepthook  # torch's adds the rank to each line of a traceback, once more with every group
    elif f"{kind}:" not in (backends := dist.get_backend_config()):
        raise ConfigError(
            f"this program's process group has the backends {backends}, and none for {kind}; "
            'make it with init_process_group("cpu:gloo,cuda:nccl"), or train on another device'
        )
    distributed = _Torchrun(store, rank, size, device)
    try:
        with _quiet() if rank else nullcontext():
            log.info("training in %d processes", size)
            yield distributed
    except BaseException as error:
        made_group &= kind != "cuda"  # NCCL's teardown could wait for the others
        distributed.fail(error)
        raise
    finally:
        if made_group:
            dist.destroy_process_group()


class _Torchrun(DistributedContext):
    def __init__(self, store: Store, rank: int, size: int, device: str) -> None:
        self._store, self.rank, self.size, self._device = store, rank, size, device
        self._barriers_passed = 0

    def gather[T](self, value: T) -> list[T]:
        self._barrier()
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value)
        return values

    def data_parallel(self, module: nn.Module) -> nn.Module:
        # A head or a loss may leave a weight unused in some steps. DDP prints a warning if it is told to look for
        # those and finds none, so it is given one that is never used.
        wrapper = nn.Sequential(module)
        wrapper.register_parameter("unused", nn.Parameter(torch.zeros(1, device=self._device)))
        self._barrier()
        parallel = DistributedDataParallel(wrapper, find_unused_parameters=True, forward_sync_buffers=False)
        parallel.register_comm_hook(None, self._average_gradients)
        return parallel

    def _average_gradients(self, state: None, bucket: GradBucket) -> Future[Tensor]:
        self._barrier()
        return allreduce_hook(dist.group.WORLD, bucket)  # type: ignore[arg-type]

    def sync_buffers(self, module: nn.Module) -> None:
        self._barrier()
        for buffer in module.buffers():
            dist.broadcast(values := buffer.contiguous(), src=0)
            buffer.copy_(values)

    def reporting(self, progress: Progress) -> Progress:
        checked_s = time.monotonic()

        def report(stage: str, done: float) -> None:
            nonlocal checked_s
            if time.monotonic() - checked_s > _LONGEST_POLL_S:
                self._raise_failure()
                checked_s = time.monotonic()
            if self.rank == 0:
                progress(stage, done)

        return report

    def fail(self, error: BaseException) -> None:
        """Tell the other processes of this one's error, unless one of them failed first."""
        failure = [self.rank, self._barriers_passed, type(error).__name__, str(error)]
        self._store.compare_set("failure", "", json.dumps(failure))
        if isinstance(error, RuntimeError):  # perhaps only a lost connection to the process that failed
            self._raise_failure(always=True)

    def _barrier(self) -> None:
        """It has no time limit: another process may be extracting the features of a whole archive."""
        arrivals = self._store.add("arrivals", 1)
        for _ in _polling():
            self._raise_failure()
            if arrivals >= (self._barriers_passed + 1) * self.size:
                break
            arrivals = self._store.add("arrivals", 0)
        self._barriers_passed += 1

    def _raise_failure(self, *, always: bool = False) -> None:
        if not self._store.check(["failure"]):
            return
        rank, barriers_passed, kind, message = json.loads(self._store.get("failure"))
        # A process that got further before it failed has started a collective, which this one must still join.
        if rank == self.rank or (barriers_passed > self._barriers_passed and not always):
            return
        if kind in errors.__all__:
            raise getattr(errors, kind)(f"{message} (in process {rank})")
        raise OddframeError(f"{kind}{': ' if message else ''}{message} (in process {rank})")


def _polling() -> Iterator[float]:
    """Yields the seconds waited so far, without end. It sleeps a tenth of that between them."""
    began_s = time.monotonic()
    while True:
        yield (waited_s := time.monotonic() - began_s)
        time.sleep(min(_LONGEST_POLL_S, 1e-4 + waited_s / 10))


def _rendezvous(rank: int, size: int) -> Store:
    """Wait for the other processes, and agree on a part of the store that has not been used.

    The store outlives a call of `fit` and a restart, and machines may count restarts differently. So each process
    writes a random name, and rank 0 answers it with a random prefix.
    """
    store, name = _torchrun_store(), uuid.uuid4().hex
    if rank == 0:
        for other in range(1, size):
            for _ in _waiting_for(f"{name}/joined/{other}", other):
                if store.check([f"asking/{other}"]):  # perhaps an old name, until that process replaces it
                    store.set(f"answer/{store.get(f'asking/{other}').decode()}", name)
    else:
        store.set(f"asking/{rank}", name)
        for _ in _waiting_for(f"answer/{name}", 0):
            pass
        name = store.get(f"answer/{name}").decode()
        store.set(f"{name}/joined/{rank}", "")
    return PrefixStore(name, store)


@cache
def _torchrun_store() -> Store:
    return PrefixStore("oddframe", next(rendezvous("env://"))[0])


def _waiting_for(key: str, rank: int) -> Iterator[None]:
    """Yields now and then, until the process of that rank has set the key."""
    warned, advice = False, "under torchrun, every process must call `fit` or `experiment`"
    for waited_s in _polling():
        if _torchrun_store().check([key]):
            return
        if waited_s > _GIVE_UP_AFTER_S:
            raise OddframeError(f"process {rank} has not come in {waited_s / 60:.0f} minutes; {advice}")
        if waited_s > _WARN_AFTER_S and not warned:
            log.warning("still waiting for process %d; %s", rank, advice)
            warned = True
        yield


def load_together(
    distributed: DistributedContext,
    records: list[Record],
    extractor: FrozenExtractor,
    *,
    fps: float | None,
    progress: Progress,
    pixels: bool,
) -> tuple[list[Clip], dict[str, str]]:
    """As `load_clips`. Processes that share a cache folder each extract a shard, and then find the rest there."""
    load = partial(load_clips, extractor=extractor, fps=fps, progress=progress, pixels=pixels)
    if distributed.size == 1:
        return load(records)
    peers, held = _ranks_sharing_the_cache(distributed), []  # the steps of clips that are held are not evicted
    sources = set(sorted({record.source for record in records})[peers.index(distributed.rank) :: len(peers)])
    if sources and len(peers) > 1:
        with _quiet(), suppress(DataError):  # the last line reports any problem once, for all the data
            held.append(load([record for record in records if record.source in sources]))
    distributed.gather(None)
    return load(records)


def _ranks_sharing_the_cache(distributed: DistributedContext) -> list[int]:
    """Each process writes a file and looks for the others': neither a path nor a host name would tell."""
    folder = cache_folder("runs")
    own = folder / f"{uuid.uuid4().hex}.present"
    with caching():
        folder.mkdir(parents=True, exist_ok=True)
        own.touch()
    try:
        peers = [rank for rank, name in enumerate(distributed.gather(own.name)) if (folder / name).exists()]
        distributed.gather(None)  # all have looked
    finally:
        own.unlink(missing_ok=True)
    return peers


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back warnings that would only be repeated."""
    loggers = [logging.getLogger(name) for name in ("oddframe", "oddframe_plugins")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
