"""Figures as tables."""

from typing import TYPE_CHECKING

import typer

from oddframe.cli.terminal import say
from oddframe.cli.text import counted, table

if TYPE_CHECKING:
    from oddframe.evaluation.evaluation import Evaluation
    from oddframe.evaluation.runs import Run


_SPELLINGS = {"auc": "AUC", "f1": "F1", "top1": "top-1", "top5": "top-5", " anomalous": ", anomalous"}
_MOST_CLASSES = 15  # in a table; --json and the plot have them all


def title(figure: str) -> str:
    words = figure.replace("_", " ")
    for plain, spelt in _SPELLINGS.items():
        words = words.replace(plain, spelt)
    return words


def number(value: float | None, sign: str = "") -> str:
    return "n/a" if value is None else f"{value:{sign}.3f}"


def span(interval: tuple[float, float] | None, sign: str = "") -> str:
    return " to ".join(number(bound, sign) for bound in interval or ())


def describe(evaluation: Evaluation) -> str:
    rows = [
        (title(name), number(value), span(evaluation.intervals[name])) for name, value in evaluation.figures.items()
    ]
    heading, classes = (counted(len(evaluation.videos), "video"), "VALUE", "95% INTERVAL"), evaluation.labels.classes
    if len(classes) > _MOST_CLASSES:
        return table([heading, *rows])
    if evaluation.labels.has_normal:
        rows += [(f"threshold for {label}", number(value), "") for label, value in evaluation.thresholds.items()]
    confusion = [[label, *row] for label, row in zip(classes, evaluation.confusion_matrix, strict=True)]
    return f"{table([heading, *rows])}\n\n" + table([["true \\ predicted", *classes], *confusion])


def warn_of_leaks(run: Run, name: object) -> None:
    if run.seen_in_training:
        say(f"warning: in {name} the model had learned from {run.seen_in_training} test videos: the figures flatter")


def exit_if_any_failed(failed: dict[str, str]) -> None:
    if failed:
        say(f"error: {counted(len(failed), 'video')} could not be used, and had no part in this")
        raise typer.Exit(1)
