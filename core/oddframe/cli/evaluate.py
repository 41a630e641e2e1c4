"""`oddframe evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from oddframe.cli import options
from oddframe.cli.metrics import describe, exit_if_any_failed
from oddframe.cli.terminal import showing_progress
from oddframe.runtime.distributed import processes
from oddframe.types.errors import ConfigError


def evaluate(
    model: options.Model,
    data: options.Data,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every video's score.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help=options.RUN_HELP)] = None,
    overwrite: options.Overwrite = False,
    fps: options.Fps = None,
    device: options.Device = "auto",
) -> None:
    """Measure a trained model on labelled videos."""
    if processes() > 1:
        raise ConfigError(f"evaluate runs in one process, and torchrun started {processes()}; run it without torchrun")
    from oddframe.api import open_model

    detector = open_model(model, device=device)
    with showing_progress() as progress:
        evaluation = detector.evaluate(data, out=out, overwrite=overwrite, fps=fps, progress=progress)
    print(json.dumps({"model": model, **evaluation.to_dict()}) if as_json else describe(evaluation))
    exit_if_any_failed(evaluation.failed)
