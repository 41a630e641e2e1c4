"""The commands that show, clear and fill the cache: `cache` and `extract`."""

import json
import time
from typing import Annotated

import typer

from oddframe.cli import options
from oddframe.cli.terminal import counted, printable, say, showing_progress, table


def cache(clear: Annotated[bool, typer.Option("--clear", help="Remove everything not in use.")] = False) -> None:
    """Show what the cache holds, or clear it."""
    from oddframe.cache import store

    limit = store.limit_bytes()
    if clear and store.evict(0):
        say("note: what is left is in use by a run, or could not be removed")
    entries = store.entries()
    sizes = {kind: [entry.size for entry in entries if entry.kind == kind] for kind in store.KINDS}
    print(printable(str(store.cache_folder(""))))
    print(table([("KIND", "ENTRIES", "SIZE"), *((kind, len(each), _size(sum(each))) for kind, each in sizes.items())]))
    print(f"{_size(sum(entry.size for entry in entries))} in all; the limit is {_size(limit)} (ODDFRAME_CACHE_GB)")


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def extract(
    model: options.Model,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Videos, folders, CSV files or NAME:ROOT.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each video.")] = False,
    settings: options.Settings = None,
    ray: options.Ray = None,
    fps: options.Fps = None,
    device: options.Device = "auto",
    precision: options.Precision = None,
) -> None:
    """Cache videos' features, for training and evaluating. Run it again to resume."""
    from oddframe.api import open_model

    began, videos, steps, failed = time.monotonic(), 0, 0, 0
    detector = open_model(model, settings=options.parse_settings(settings), device=device, precision=precision)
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
