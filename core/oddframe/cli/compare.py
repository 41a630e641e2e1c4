"""`oddframe compare`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from oddframe.cli import options
from oddframe.cli.metrics import number, span, title, warn_of_leaks
from oddframe.cli.text import table


def compare(
    first: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a saved run: the baseline.")],
    second: Annotated[Path, typer.Argument(metavar="OTHER_RUN", help="Another, on the same videos.")],
    as_json: options.Json = False,
) -> None:
    """Compare two saved runs on the same videos."""
    from oddframe.evaluation import runs
    from oddframe.evaluation.run_files import read_run

    one, other = read_run(first), read_run(second)
    warn_of_leaks(one, first)
    warn_of_leaks(other, second)
    results = {
        name: (one.figures[name].mean, other.figures[name].mean, change.mean, change.interval)
        for name, change in runs.compare(one, other).items()
    }
    if as_json:
        keys = "first", "second", "difference", "interval"
        print(json.dumps({name: dict(zip(keys, values, strict=True)) for name, values in results.items()}))
        return
    rows = [
        (title(name), number(before), number(after), number(change, "+"), span(interval, "+"))
        for name, (before, after, change, interval) in results.items()
    ]
    print(table([("", first, second, "DIFFERENCE", "95% INTERVAL"), *rows]))
