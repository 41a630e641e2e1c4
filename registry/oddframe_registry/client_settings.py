"""The settings that the Hub's client has while oddframe calls it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = threading.RLock()  # or one thread would restore the settings under another
_LONGEST_TIMEOUT_S = 86_400  # a user may set years to mean "never", and `poll` takes no more than 24 days


@contextmanager
def client_settings() -> Iterator[None]:
    """No telemetry: by default the client fetches a list of coding agents, names the one that it runs under, and lets
    Xet report. It reads its variables only as it is imported, and setting them would reach the rest of the program.
    """
    from huggingface_hub import constants

    with _LOCK:
        timeouts = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
        ours = {name: min(getattr(constants, name), _LONGEST_TIMEOUT_S) for name in timeouts}
        ours["HF_HUB_DISABLE_TELEMETRY"] = True
        before = {name: getattr(constants, name) for name in ours}
        vars(constants).update(ours)
        try:
            yield
        finally:
            vars(constants).update(before)
