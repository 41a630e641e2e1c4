"""Joining a Ray cluster, or starting one that only this machine can reach and that contacts no other."""

import importlib.util
import logging
import os
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from oddframe.errors import ConfigError, OddframeError
from oddframe.runtime.hardware import cores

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
