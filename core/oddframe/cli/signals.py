"""Stopping a command in good order."""

import _thread
import io
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Buffer, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from oddframe.pipeline.interrupts import interrupt

SAME_REQUEST_S = 1.0  # `timeout` signals the process and then its group, and a closed terminal signals twice too
_CHECK_EVERY_S = 0.2
_FORCING = (signal.SIGINT, signal.SIGTERM)
_HANG_UP = [] if sys.platform == "win32" else [signal.SIGHUP]


class Stopped(KeyboardInterrupt):
    """A signal asked the command to stop. `status` is what a shell reports for a process that it ended."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.status = 128 + number


_accepted: list[Stopped] = []  # kept, so that they are not taken for swallowed


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """The first SIGINT, SIGTERM or SIGHUP unwinds the stack, so that sinks finish.

    A SIGINT or SIGTERM that comes `SAME_REQUEST_S` or more after it ends the process at once.
    """
    under_way = WeakSet[Stopped]()

    def tracked(stop: Stopped) -> Stopped:
        under_way.add(stop)
        return stop

    def handle(number: int, _: object) -> None:
        if not under_way:
            interrupt(tracked(Stopped(number)))  # in no variable, which its traceback would keep alive

    _outlast_stderr()
    numbers = [*_FORCING, *(each for each in _HANG_UP if signal.getsignal(each) != signal.SIG_IGN)]  # as under nohup
    arrivals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    insisting = threading.Thread(target=_insist, args=[arrivals, numbers, under_way], name="oddframe-signals")
    insisting.daemon = True
    insisting.start()
    wakeup_before = signal.set_wakeup_fd(wakeup.fileno())
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    except BaseException:
        abandon_failed_stdout()
        raise
    finally:
        signal.set_wakeup_fd(wakeup_before)
        wakeup.shutdown(socket.SHUT_WR)
        insisting.join()
        wakeup.close()
        for number, handler in before.items():
            signal.signal(number, handler)
        _accepted.clear()


@contextmanager
def until_stopped() -> Iterator[None]:
    """For a command whose normal end is a signal: that ends the block, and the command goes on to finish."""
    try:
        yield
    except Stopped as stop:
        _accepted.append(stop)


def _insist(arrivals: socket.socket, numbers: list[signal.Signals], under_way: WeakSet[Stopped]) -> None:
    """Forces the end on a later signal, for which a handler would not run while the main thread is inside a library.

    It also repeats a stop that has vanished: PyAV swallows some exceptions, and so does any `__del__`.
    """
    first, first_s, repeated = None, 0.0, 0
    with arrivals:
        while True:
            try:
                arrived = arrivals.recv(1)
            except TimeoutError:
                if first and not under_way:
                    repeated += 1
                    _thread.interrupt_main(first)
                continue
            if not arrived:
                return
            if arrived[0] not in numbers:
                continue
            if first is None:
                first, first_s = signal.Signals(arrived[0]), time.monotonic()
                arrivals.settimeout(_CHECK_EVERY_S)
            elif repeated:  # our own
                repeated -= 1
            elif arrived[0] in _FORCING and time.monotonic() >= first_s + SAME_REQUEST_S:
                os._exit(128 + arrived[0])


def _outlast_stderr() -> None:
    """A message for a closed terminal, or for a log on a full disk, must not fail the work that it tells of.

    The stream is changed beneath its buffer, so this holds for every library that has it.
    """
    buffer = getattr(sys.stderr, "buffer", None)
    if not isinstance(file := getattr(buffer, "raw", buffer), io.FileIO):
        return

    def write(data: Buffer) -> int:
        with suppress(OSError):
            return io.FileIO.write(file, data)
        return memoryview(data).nbytes

    vars(file)["write"] = write


def abandon_failed_stdout() -> None:
    """Python would try it again on its way out, and fail with a traceback and the status 120."""
    try:
        sys.stdout.flush()
    except OSError:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
