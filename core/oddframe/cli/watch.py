"""`oddframe watch`."""

import json
import os
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from oddframe.cli import options, sinks
from oddframe.cli.terminal import say
from oddframe.errors import ConfigError

if TYPE_CHECKING:
    from oddframe.live.watch import Watch

_PRINT_GRACE_S = 2.0


def watch(
    urls: Annotated[
        list[str] | None,
        typer.Argument(metavar="URL...", help="rtsp://, http(s):// or webcam://N. ${NAME} is an environment variable."),
    ] = None,
    model: Annotated[str, typer.Option(help=options.MODEL_HELP)] = options.DEFAULT_MODEL,
    cameras: Annotated[str | None, typer.Option(metavar="FILE.toml", help="A list of cameras to watch.")] = None,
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
    device: options.Device = "auto",
) -> None:
    """Follow live cameras, and print each event and outage as it starts and as it ends."""
    from oddframe.live.cameras import Camera, read_cameras
    from oddframe.model.loading import open_model

    wanted = [*map(Camera, urls or []), *([] if cameras is None else read_cameras(cameras))]
    if not wanted:
        raise ConfigError("give a camera's address, or --cameras and a file that lists some")
    detector, regions = open_model(model, device=device), options.parse_regions(ignore)
    destinations = {"clips": clips, "csv": csv, "scores": scores, "webhook": webhook, "mqtt": mqtt}
    with sinks.opened_sinks(destinations, sink, settings, overwrite=overwrite) as opened:
        with detector.watch(wanted, threshold=threshold, ignore=regions, sinks=opened) as watching:
            printer = _Printer(watching)
            with suppress(KeyboardInterrupt):
                printer.done.wait()
        if watching.stuck or not printer.done.wait(_PRINT_GRACE_S):
            # A thread is blocked inside a sink or in stdout. Closing that, as an ordinary exit does, would block too.
            for each in opened:
                if each in watching.stuck:
                    say(f"error: the sink {type(each).__name__} does not answer, and its output may be incomplete")
                else:
                    each.close()
            os._exit(1)
    if printer.error:
        raise printer.error


class _Printer:
    """Prints on a thread of its own, so that a signal is acted on even while stdout is blocked."""

    def __init__(self, watching: Watch) -> None:
        self.done = threading.Event()
        self.error: Exception | None = None
        threading.Thread(target=self._print, args=[watching], name="oddframe-printer", daemon=True).start()

    def _print(self, watching: Watch) -> None:
        try:
            for source, notice in watching:
                sys.stdout.write(json.dumps(notice.to_dict(source)) + "\n")
                sys.stdout.flush()
        except Exception as error:
            self.error = error
        finally:
            self.done.set()
