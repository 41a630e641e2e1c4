"""A team under torchrun: its process groups, and how one process's error reaches the others.

gloo cannot be interrupted, so a process that waits for one that has failed would wait for good. The one that fails
therefore leaves its error in torchrun's store, and every wait looks there from time to time.
"""

import json
import logging
import os
import sys
import time
from contextlib import suppress
from datetime import timedelta
from types import TracebackType
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed import GradBucket  # type: ignore[attr-defined]
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from oddframe.runtime.distributed import DistributedContext
from oddframe.training.logs import quiet
from oddframe.training.meeting import fresh_store
from oddframe.types import errors
from oddframe.types.progress import Progress

log = logging.getLogger(__name__)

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
