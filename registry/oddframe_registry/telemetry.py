"""Keeping the Hub's client from reporting on the user while oddframe calls it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = threading.RLock()  # or one thread would restore the setting under another


@contextmanager
def without_telemetry() -> Iterator[None]:
    """By default the client fetches a list of coding agents, names the one that it runs under, and lets Xet report.

    It reads HF_HUB_DISABLE_TELEMETRY only as it is imported, and setting that would also reach the rest of the program.
    """
    from huggingface_hub import constants

    with _LOCK:
        before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
        try:
            yield
        finally:
            constants.HF_HUB_DISABLE_TELEMETRY = before
