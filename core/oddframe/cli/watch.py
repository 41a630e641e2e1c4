"""`oddframe watch`."""

import errno
import json
import os
import sys
import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from oddframe.cli import options, sinks
from oddframe.cli.detectors import open_detectors
from oddframe.cli.signals import abandon_failed_stdout, until_stopped
from oddframe.cli.terminal import say
from oddframe.pipeline.interrupts import uninterrupted
from oddframe.types.errors import ConfigError, OddframeError

if TYPE_CHECKING:
    from oddframe.interfaces.sink import Sink
    from oddframe.pipeline.live.watch import Watch

_PRINT_GRACE_S = 2.0


def watch(
    urls: Annotated[
        list[str] | None,
        typer.Argument(metavar="URL...", help="rtsp://, http(s):// or webcam://N. ${NAME} is an environment variable."),
    ] = None,
    model: options.Models = None,
    find: options.Find = None,
    normal: options.Normal = None,
    cameras: Annotated[
        list[str] | None, typer.Option(metavar="FILE.toml", help="A list of cameras to watch. Repeatable.")
    ] = None,
    threshold: Annotated[float | None, typer.Option(help="From 0 to 1, for cameras with none of their own.")] = None,
    ignore: options.Ignore = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON lines, as it always does.")] = False,
    clips: sinks.Clips = None,
    csv: sinks.Csv = None,
    scores: sinks.Scores = None,
    webhook: sinks.Webhook = None,
    mqtt: sinks.Mqtt = None,
    sink: sinks.Others = None,
    settings: sinks.Settings = None,
    overwrite: sinks.Overwrite = False,
    fps: options.Fps = None,
    device: options.Device = "auto",
    precision: options.Precision = None,
) -> None:
    """Follow live cameras, and print each event and outage as it starts and as it ends."""
    from oddframe.api import watch as watch_cameras
    from oddframe.pipeline.live.cameras import Camera, read_cameras

    wanted = [*map(Camera, urls or []), *(each for path in dict.fromkeys(cameras or []) for each in read_cameras(path))]
    if not wanted:
        raise ConfigError("give a camera's address, or --cameras and a file that lists some")
    regions = options.parse_regions(ignore)
    destinations = {"clips": clips, "csv": csv, "scores": scores, "webhook": webhook, "mqtt": mqtt}
    with sinks.opened_sinks(destinations, sink, settings, overwrite=overwrite) as opened, ExitStack() as stack:
        detectors, unlearnt = open_detectors(
            model or [], find or [], normal or [], fps=fps, device=device, precision=precision
        )
        watching = watch_cameras(detectors, wanted, threshold=threshold, ignore=regions, sinks=opened, start=False)
        stack.enter_context(watching)
        printer = _Printer(watching, has_sinks=bool(opened))
        with until_stopped():
            with uninterrupted():
                watching.start()
            printer.done.wait()
        # A closed terminal or pipe may end the printing just before its signal comes.
        with until_stopped(), uninterrupted():
            _finish(watching, printer, opened)
    for each in watching.behind:
        say(f"error: the sink {type(each).__name__} was too slow, and its output may be incomplete")
    if printer.error:
        raise printer.error
    if watching.behind or unlearnt:
        raise typer.Exit(1)


def _finish(watching: Watch, printer: _Printer, opened: list[Sink]) -> None:
    watching.close()
    if watching.stuck or not printer.done.wait(_PRINT_GRACE_S):
        # A thread is blocked inside a sink or in stdout. Closing that, as an ordinary exit does, would block too.
        with ExitStack() as closing:
            closing.callback(os._exit, 1)
            for each in opened:
                if each in watching.stuck:
                    say(f"error: the sink {type(each).__name__} does not answer, and its output may be incomplete")
                else:
                    closing.callback(each.close)


class _Printer:
    """Prints on a thread of its own, so that a signal is acted on even while stdout is blocked.

    A reader that goes away ends the watch. A full disk or a closed terminal does so only if there are no sinks.
    """

    def __init__(self, watching: Watch, *, has_sinks: bool) -> None:
        self.done = threading.Event()
        self.error: Exception | None = None
        self._has_sinks, self._on_terminal = has_sinks, sys.stdout.isatty()
        threading.Thread(target=self._work, args=[watching], name="oddframe-printer", daemon=True).start()

    def _work(self, watching: Watch) -> None:
        try:
            for source, notice in watching:
                if not self._print(json.dumps(notice.to_dict(source))):
                    break
        except Exception as error:
            self.error = error
        finally:
            self.done.set()

    def _print(self, line: str) -> bool:
        """Whether to go on."""
        try:
            sys.stdout.write(line + "\n")
            sys.stdout.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            if self._on_terminal and error.errno == errno.EIO:  # it was closed, so nobody misses the lines
                abandon_failed_stdout()
            elif not self.error:
                self.error = OddframeError(f"not every line could be written to stdout: {error.strerror}")
                say(f"warning: stdout cannot be written: {error.strerror}")
            return self._has_sinks
        return True
