"""Sharing files among the workers of a Ray cluster."""

import importlib.util
import itertools
import logging
import os
import platform
import secrets
import signal
import socket
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from oddframe.cache.keys import code_digest
from oddframe.model.extractor import FrozenExtractor
from oddframe.types.errors import ConfigError, OddframeError, PluginError
from oddframe.types.machine import cores

log = logging.getLogger(__name__)

LOCAL = "local"
_CONNECT_S = 10
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_TOKEN = secrets.token_hex()  # keeps out the machine's other users; Ray reads it once in each process


def check_address(address: str) -> None:
    if importlib.util.find_spec("ray") is None:
        raise ConfigError("--ray needs Ray: in oddframe's folder, pip install '.[ray]'")
    if address not in (LOCAL, "auto"):
        _host_and_port(address)
    if address.startswith("ray://") and importlib.util.find_spec("grpc") is None:
        raise ConfigError("a ray:// address needs Ray's client: pip install 'ray[client]'")


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A program that has called `ray.init` keeps its own connection."""
    from unittest import mock  # slow to import, and most scans do not need it

    import ray

    if ray.is_initialized():
        yield
        return
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        if address == LOCAL:
            with sealed(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=_TOKEN):
                ray.init(LOCAL, num_cpus=cores(), include_dashboard=False, object_store_memory=2**28, **_QUIET)
        else:
            if address != "auto":  # Ray itself would try for a quarter of an hour
                socket.create_connection(_host_and_port(address), _CONNECT_S).close()
            ray.init(address, **_QUIET)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        raise OddframeError(f"the Ray cluster at {address} could not be used: {error}") from error
    if on_sigterm is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put its own in place of the program's
    # Ray prints news of the cluster, such as a worker's death, to stdout, where the results go.
    with mock.patch("ray._private.worker.print_to_stdstream", _log_news):
        try:
            yield
        finally:
            ray.shutdown()


def _log_news(news: dict[str, Any], ignore_prefix: bool) -> None:
    for line in news["lines"]:
        log.warning("Ray: %s", line.partition(". ")[0])


@contextmanager
def sealed(**variables: str) -> Iterator[None]:
    """Nodes that are started inside listen on loopback alone, send no usage statistics, and have no API server.

    With usage statistics off, that server still asks the cloud providers' metadata addresses where it is running, and
    Ray has no switch for it. If these private names go, this raises before anything has started.
    """
    from unittest import mock

    from ray._private import node, ray_constants

    variables |= {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(node.Node, "start_api_server", lambda self, **_: setattr(self, "_webui_url", "")),
    ):
        yield


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname and parts.port and parts.scheme in ("", "ray"):
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ConfigError(f'the Ray address is "{address}"; it can be {LOCAL}, auto, HOST:PORT or ray://HOST:PORT')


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


class PortableExtractor:
    """An extractor to send to a worker, which builds it again on its own device."""

    def __init__(self, extractor: FrozenExtractor) -> None:
        self._pinned, self._precision = extractor.on(extractor.device), extractor.precision

    def on(self, device: str) -> FrozenExtractor:
        extractor = self._pinned.on(device)
        if extractor.precision != self._precision:
            raise ConfigError(
                f"{platform.node()} would run the extractor in {extractor.precision}, and this machine in "
                f"{self._precision}; --precision float32 makes all machines agree"
            )
        return extractor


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
        shared = [ray.put((work.prepare, code, "cuda" if gpu else "cpu", threads))]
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

        prepare, code, device, threads = ray.get(shared[0])
        for package, digest in code.items():
            with suppress(PluginError):
                if code_digest(package) == digest:
                    continue
            raise PluginError(f"the package {package} is missing or differs on {platform.node()}")
        os.environ["ODDFRAME_THREADS"] = str(threads)
        _prepared.clear()
        _prepared[name] = prepare(device)
    return _prepared[name](job)
