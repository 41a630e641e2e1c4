"""Stopping a command in good order."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_NUMBERS = (signal.SIGINT, signal.SIGTERM)


class Stopped(KeyboardInterrupt):
    """A signal asked the command to stop. `status` is what a shell reports for a process that it ended."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.status = 128 + number


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """The first SIGINT or SIGTERM unwinds the stack, so that sinks finish. A second ends the process at once."""

    def interrupt(number: int, _: object) -> None:
        for each in _NUMBERS:
            signal.signal(each, signal.SIG_DFL)
        raise Stopped(number)

    before = {number: signal.signal(number, interrupt) for number in _NUMBERS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
