"""The commands that measure a model (`evaluate`, `experiment`, `compare`, `calibrate`), and their tables."""

import json
import re
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oddframe.cli import options
from oddframe.cli.terminal import clock, counted, say, showing_progress, table
from oddframe.runtime.distributed import is_rank_zero, processes
from oddframe.types.errors import ConfigError
from oddframe.types.progress import silent

if TYPE_CHECKING:
    from oddframe.evaluation.evaluation import Evaluation
    from oddframe.evaluation.runs import Run


def evaluate(
    model: options.Model,
    data: options.Data,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every video's score.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help=options.RUN_HELP)] = None,
    overwrite: options.Overwrite = False,
    fps: options.Fps = None,
    device: options.Device = "auto",
    precision: options.Precision = None,
) -> None:
    """Measure a trained model on labelled videos."""
    if processes() > 1:
        raise ConfigError(f"evaluate runs in one process, and torchrun started {processes()}; run it without torchrun")
    from oddframe.api import open_model

    detector = open_model(model, device=device, precision=precision)
    with showing_progress() as progress:
        evaluation = detector.evaluate(data, out=out, overwrite=overwrite, fps=fps, progress=progress)
    print(json.dumps({"model": model, **evaluation.to_dict()}) if as_json else describe(evaluation))
    exit_if_any_failed(evaluation.failed)


def experiment(
    model: options.Model,
    data: options.Data,
    out: Annotated[Path, typer.Option(metavar="DIR", help=options.RUN_HELP)],
    seeds: Annotated[int, typer.Option(help="How many seeds to repeat it with.")] = 1,
    folds: Annotated[int | None, typer.Option(help="Folds of cross-validation; 5 if there is no test split.")] = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
    fps: options.Fps = None,
    device: options.Device = "auto",
    precision: options.Precision = None,
) -> None:
    """Train and test a recipe over seeds and folds. Run it again to resume."""
    from oddframe.api import open_model

    detector = open_model(model, settings=options.parse_settings(settings), device=device, precision=precision)
    with showing_progress() if is_rank_zero() else nullcontext(silent) as progress:
        run = detector.experiment(
            data, seeds=seeds, folds=folds, out=out, overwrite=overwrite, fps=fps, progress=progress
        )
    if not is_rank_zero():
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


def compare(
    first: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a saved run: the baseline.")],
    second: Annotated[Path, typer.Argument(metavar="OTHER_RUN", help="Another run on the same videos.")],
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


def calibrate(
    model: options.Model,
    footage: Annotated[list[str], typer.Argument(metavar="NORMAL_FOOTAGE...", help="Videos with no incident.")],
    false_alarms_per_day: Annotated[float, typer.Option(metavar="N", help="The most to accept from one camera.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to save the model; by default ./MODEL-calibrated.")
    ] = None,
    overwrite: options.Overwrite = False,
    fps: options.Fps = None,
    device: options.Device = "auto",
    precision: options.Precision = None,
) -> None:
    """Set a model's threshold for a site, from that site's normal footage."""
    from oddframe.api import open_model
    from oddframe_registry.bundle import check_destination

    out = out or Path(f"{re.split('[@#]', Path(model).resolve().name)[0]}-calibrated")
    check_destination(out, overwrite=overwrite)
    detector = open_model(model, device=device, precision=precision)
    with showing_progress() as progress:
        result = detector.calibrate(footage, false_alarms_per_day=false_alarms_per_day, fps=fps, progress=progress)
    detector.save(out, overwrite=overwrite)
    print(
        f"Threshold {result.threshold:.6g}: {counted(result.false_alarms, 'false alarm')} in {clock(result.footage_s)}."
    )
    print(f"That is fewer than {result.most_per_day:.1f} a day, with 95% confidence, on footage like this.")
    if not result.supported:
        print(f"The footage is too short to support {false_alarms_per_day:g} a day.")
    say(f"saved to {out}; scan with --model {out}")
    exit_if_any_failed(result.failed)


_SPELLINGS = {"auc": "AUC", "f1": "F1", "top1": "top-1", "top5": "top-5", " anomalous": ", anomalous"}
_MOST_CLASSES = 15  # in a table; --json and the plot have them all


def title(metric: str) -> str:
    words = metric.replace("_", " ")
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
