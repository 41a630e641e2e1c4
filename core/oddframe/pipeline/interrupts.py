"""Work that a command finishes before it acts on a signal."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Held(threading.local):
    waiting: list[KeyboardInterrupt] | None = None


_held = _Held()


def interrupt(stop: KeyboardInterrupt) -> None:
    """For a signal handler: raises `stop`, now or when `uninterrupted` work is done."""
    try:
        if _held.waiting is None:
            raise stop
        _held.waiting.append(stop)
    finally:
        del stop  # or its traceback would keep it alive, and hide that something has swallowed it


@contextmanager
def uninterrupted() -> Iterator[None]:
    outer, waiting = _held.waiting, list[KeyboardInterrupt]()
    _held.waiting = waiting
    try:
        yield
    finally:
        _held.waiting = outer
    if waiting:
        interrupt(waiting.pop())
