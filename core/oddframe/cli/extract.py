"""`oddframe extract`."""

import json
import time
from typing import Annotated

import typer

from oddframe.cli import options
from oddframe.cli.terminal import say, showing_progress
from oddframe.cli.text import counted, printable


def extract(
    model: options.Model,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Videos, folders, CSV files or NAME:ROOT.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each video.")] = False,
    settings: options.Settings = None,
    ray: options.Ray = None,
    fps: options.Fps = None,
    device: options.Device = "auto",
) -> None:
    """Cache videos' features, for training and evaluating. Run it again to resume."""
    from oddframe.api import open_model

    began, videos, steps, failed = time.monotonic(), 0, 0, 0
    detector = open_model(model, settings=options.parse_settings(settings), device=device)
    with showing_progress() as progress:
        for each in detector.extract(paths, fps=fps, ray=ray, progress=progress):
            for note in each.notes:
                say(f"note: {printable(each.source)}: {note}")
            if each.error:
                say(f"error: {printable(each.source)}: {each.error}")
            if as_json:
                line = {"source": each.source, "steps": each.steps, "gaps": list(map(vars, each.gaps))}
                print(json.dumps(line | {"error": each.error}), flush=True)
            videos, steps, failed = videos + (not each.error), steps + each.steps, failed + bool(each.error)
    unread = f", {failed} could not be read" if failed else ""
    say(f"cached {counted(steps, 'step')} of {counted(videos, 'video')} in {time.monotonic() - began:.1f} s{unread}")
    if failed:
        raise typer.Exit(1)
