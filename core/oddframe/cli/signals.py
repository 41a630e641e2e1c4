"""Graceful shutdown on SIGINT, SIGTERM and SIGHUP."""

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


_accepted: list[Stopped] = []  # kept alive, or the watchdog would think them swallowed and raise them again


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
            interrupt(tracked(Stopped(number)))  # a local variable would be kept alive by the traceback

    _ignore_stderr_errors()
    numbers = [*_FORCING, *(each for each in _HANG_UP if signal.getsignal(each) != signal.SIG_IGN)]  # as under nohup
    arrivals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    watchdog = threading.Thread(target=_watchdog, args=[arrivals, numbers, under_way], name="oddframe-signals")
    watchdog.daemon = True
    watchdog.start()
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
        watchdog.join()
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


def _watchdog(arrivals: socket.socket, numbers: list[signal.Signals], under_way: WeakSet[Stopped]) -> None:
    """Exits on a second signal, even while the main thread is inside a library and cannot run a handler.

    It also raises `Stopped` again if that was swallowed, as PyAV and any `__del__` may do.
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


def _ignore_stderr_errors() -> None:
    """A closed terminal, or a log on a full disk, must not make the command fail.

    This patches the raw file under the buffer, so it covers libraries that already hold the stream.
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
    """Point a broken stdout at the null device, or Python's last flush would give a traceback and status 120."""
    try:
        sys.stdout.flush()
    except OSError:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
