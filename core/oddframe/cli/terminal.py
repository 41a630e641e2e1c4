"""What every command prints with: messages, errors and progress on stderr, and plain-text tables."""

import functools
import io
import logging
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from oddframe.cli.signals import Stopped, ending_on_signals
from oddframe.types.errors import ConfigError, OddframeError
from oddframe.types.progress import Progress

_PLAIN_PROGRESS_EVERY_S = 10


def say(message: str) -> None:
    """Print to stderr in one write, so that another thread's JSON cannot split it in a log of both streams."""
    print("".join(f"{printable(line)}\n" for line in message.split("\n")), end="", file=sys.stderr)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


_handler = _Handler()


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Show logs, and turn oddframe's errors into one line and an exit status: 2 for wrong usage, otherwise 1.

    SIGTERM stops it as Ctrl-C does.
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        for package in ("oddframe", "oddframe_plugins"):
            logging.getLogger(package).addHandler(_handler)
            logging.getLogger(package).setLevel(logging.INFO)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # names may be in any script, whatever the locale
        try:
            with ending_on_signals():
                command(**arguments)
        except Stopped as stop:
            say("stopped before the end")
            raise typer.Exit(stop.status) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error.strerror or error}")
            raise typer.Exit(1) from error
        except OddframeError as error:
            say(f"error: {error}")
            raise typer.Exit(2 if isinstance(error, ConfigError) else 1) from error

    return run


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere a line now and then, which suits a log file."""
    if not sys.stderr.isatty():
        yield _PlainProgress()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = [*bars.Progress.get_default_columns(), bars.TextColumn("left")]
    # Results pass through the bar's console only if they are going to the same screen.
    console = Console(stderr=True, soft_wrap=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("preparing the model", total=None)

        def show(stage: str, done: float) -> None:
            if stage != bar.tasks[0].description:
                bar.reset(task, total=1, description=stage)
            bar.update(task, completed=done)

        yield show


class _PlainProgress:
    def __init__(self) -> None:
        self._stage, self._first_done = "", 0.0
        self._began = self._shown = 0.0

    def __call__(self, stage: str, done: float) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._first_done, self._began, self._shown = stage, done, now, now
        elif now - self._shown >= _PLAIN_PROGRESS_EVERY_S and self._first_done < done < 1:
            self._shown = now
            left_s = (now - self._began) * (1 - done) / (done - self._first_done)
            say(f"{stage}: {done:.0%}, {clock(left_s)[:-2]} left")


def clock(seconds: float) -> str:
    """As 1:02:03.4."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, so that a file's name cannot drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells)
