"""One job for each file, on whichever worker is free."""

import itertools
import os
import platform
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from oddframe.cluster.connecting import connected
from oddframe.errors import OddframeError, PluginError
from oddframe.runtime.fingerprints import code_digest

_RETRIES = 3
_LEAST_WAITING = 256  # enough for an autoscaler to see the demand
_CRASHED = f"its worker died on each of {1 + _RETRIES} tries"


_prepared: dict[str, Callable[[Any], Any]] = {}  # in a worker: the work that it did last, with its model loaded


@dataclass(frozen=True)
class Work[Job, Result]:
    """`prepare` is called once in each worker, with its device. It gives the function that does one job."""

    prepare: Callable[[str], Callable[[Job], Result]]
    failed: Callable[[Job, str], Result]
    packages: Sequence[str]
    """Whose code must be the same everywhere."""
    gpu: bool


def spread[Job, Result](address: str, work: Work[Job, Result], jobs: Sequence[Job]) -> Iterator[tuple[int, Result]]:
    """Each job's index and result, as they finish. A job whose worker dies is tried again on another."""
    if not jobs:
        return
    with connected(address):
        import ray
        from ray.exceptions import NodeDiedError, OutOfMemoryError, RayError, RayTaskError, WorkerCrashedError

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        cpus, gpus = (int(sum(node.get(kind, 0) for node in nodes)) for kind in ("CPU", "GPU"))
        gpu = work.gpu and gpus > 0
        # A file for each core is fastest, as long as there are files enough.
        each = cpus // (gpus if gpu else len(jobs))
        threads = max(1, min([each, *(int(node["CPU"]) for node in nodes)]))
        task = ray.remote(num_cpus=threads, num_gpus=int(gpu), max_retries=_RETRIES, max_calls=0)(_in_worker)
        code = {package: code_digest(package) for package in {"oddframe", *work.packages}}
        variables = {"ODDFRAME_THREADS": str(threads), "ODDFRAME_PRECISION": os.environ.get("ODDFRAME_PRECISION", "")}
        shared = [ray.put((work.prepare, code, "cuda" if gpu else "cpu", variables))]
        name, left, waiting = uuid.uuid4().hex, enumerate(jobs), dict[Any, int]()
        try:
            while True:
                for index, job in itertools.islice(left, max(_LEAST_WAITING, 4 * cpus) - len(waiting)):
                    waiting[task.remote(name, shared, job)] = index
                if not waiting:
                    return
                (done,), _ = ray.wait(list(waiting))
                index = waiting.pop(done)
                try:
                    result = ray.get(done)
                except WorkerCrashedError, OutOfMemoryError, NodeDiedError:
                    result = work.failed(jobs[index], _CRASHED)
                except RayTaskError as error:
                    if isinstance(error.cause, OddframeError):
                        raise error.cause from None
                    raise OddframeError(f"a worker failed: {type(error.cause).__name__}: {error.cause}") from error
                except RayError as error:
                    raise OddframeError(f"the Ray cluster failed: {error}") from error
                yield index, result
        finally:
            for unwanted in waiting:
                ray.cancel(unwanted, force=True)


def _in_worker(name: str, shared: list[Any], job: object) -> Any:
    """`shared` is in a list so that Ray does not fetch the model for every job."""
    if name not in _prepared:
        import ray

        prepare, code, device, variables = ray.get(shared[0])
        for package, digest in code.items():
            with suppress(PluginError):
                if code_digest(package) == digest:
                    continue
            raise PluginError(f"the package {package} is missing or differs on {platform.node()}")
        os.environ.update(variables)
        _prepared.clear()
        _prepared[name] = prepare(device)
    return _prepared[name](job)
