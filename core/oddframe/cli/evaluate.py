"""`oddframe evaluate`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from oddframe.cli import options
from oddframe.cli.terminal import say, showing_progress
from oddframe.cli.text import counted, table

if TYPE_CHECKING:
    from oddframe.evaluation.metrics import Evaluation

_NAMES = {"f1": "F1", "auc": "AUC", "average_precision": "average precision"}


def evaluate(
    model: options.Model,
    data: options.Data,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every clip's score.")] = False,
    fps: options.Fps = None,
    device: options.Device = "auto",
) -> None:
    """Measure a trained model on labelled videos."""
    from oddframe.detection.loading import open_model

    detector = open_model(model, device=device)
    with showing_progress() as progress:
        evaluation = detector.evaluate(data, fps=fps, progress=progress)
    print(json.dumps({"model": model, **evaluation.to_dict()}) if as_json else describe(evaluation))
    if evaluation.failed:
        say(f"error: {counted(len(evaluation.failed), 'video')} could not be read, and no figure counts them")
        raise typer.Exit(1)


def describe(evaluation: "Evaluation") -> str:
    figures = [
        ("clips", str(len(evaluation.clips))),
        *(
            (_NAMES.get(name, name), "n/a" if value is None else f"{value:.3f}")
            for name, value in evaluation.figures.items()
        ),
        *((f"threshold for {label}", f"{value:.3f}") for label, value in evaluation.thresholds.items()),
    ]
    confusion = [[label, *row] for label, row in zip(evaluation.labels, evaluation.confusion_matrix, strict=True)]
    return f"{table(figures)}\n\n" + table([["true \\ predicted", *evaluation.labels], *confusion])
