"""`oddframe experiment`."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from oddframe.cli import options
from oddframe.cli.metrics import exit_if_any_failed, number, span, title, warn_of_leaks
from oddframe.cli.terminal import say, showing_progress
from oddframe.cli.text import counted, table
from oddframe.runtime.distributed import is_lead
from oddframe.types.progress import silent


def experiment(
    model: options.Model,
    data: options.Data,
    out: Annotated[Path, typer.Option(metavar="DIR", help=options.RUN_HELP)],
    seeds: Annotated[int, typer.Option(help="How many seeds to repeat it with.")] = 1,
    folds: Annotated[int | None, typer.Option(help="Cross-validate by group; 5 if there is no test split.")] = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
    fps: options.Fps = None,
    device: options.Device = "auto",
) -> None:
    """Train and test a recipe over seeds and folds. Run it again to resume."""
    from oddframe.api import open_model

    detector = open_model(model, settings=options.parse_settings(settings), device=device)
    with showing_progress() if is_lead() else nullcontext(silent) as progress:
        run = detector.experiment(
            data, seeds=seeds, folds=folds, out=out, overwrite=overwrite, fps=fps, progress=progress
        )
    if not is_lead():
        return
    if as_json:
        print(json.dumps(run.to_dict()))
    else:
        rows = [(counted(len(run.trials), "trial"), "TEST", "SD OVER SEEDS", "95% INTERVAL", "VALIDATION")]
        for name, test in run.figures.items():
            validation = run.validation[name].mean if name in run.validation else None
            partly = f" ({test.trials} of the trials)" if 0 < test.trials < len(run.trials) else ""
            rows.append(
                (title(name) + partly, number(test.mean), number(test.sd), span(test.interval), number(validation))
            )
        print(table(rows))
    warn_of_leaks(run, out)
    say(f"saved to {out}")
    exit_if_any_failed(run.failed)
