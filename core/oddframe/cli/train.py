"""`oddframe train`."""

import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oddframe.cli import options
from oddframe.cli.evaluation import describe, exit_if_any_failed
from oddframe.cli.terminal import counted, say, showing_progress
from oddframe.runtime.distributed import is_rank_zero
from oddframe.types.errors import DataError, OnlyNormalError
from oddframe.types.progress import silent

if TYPE_CHECKING:
    from oddframe.evaluation.evaluation import Evaluation

_FEW_VIDEOS = 5


def train(
    model: options.Model,
    data: options.Data,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the trained model to.")],
    settings: options.Settings = None,
    run: Annotated[Path | None, typer.Option(metavar="DIR", help=options.RUN_HELP)] = None,
    overwrite: options.Overwrite = False,
    fps: options.Fps = None,
    device: options.Device = "auto",
    precision: options.Precision = None,
) -> None:
    """Train a model on labelled videos. Run it again to resume."""
    from oddframe.api import open_model
    from oddframe.discovery.catalog import installed

    detector = open_model(model, settings=options.parse_settings(settings), device=device, precision=precision)
    try:
        with showing_progress() if is_rank_zero() else nullcontext(silent) as progress:
            report = detector.fit(data, out=out, run=run, overwrite=overwrite, fps=fps, progress=progress)
    except OnlyNormalError as error:
        if (other := installed().default_model("normal footage")) is None:
            raise
        # --set belongs to this model's recipe, and --run needs incidents to measure with.
        command = ["oddframe", "train", other, data, "--out", str(out), *["--overwrite"] * overwrite]
        for option, value in [
            ("--fps", fps),
            ("--device", None if device == "auto" else device),
            ("--precision", precision),
        ]:
            command += [option, str(value)] if value is not None else []
        raise DataError(f"{error}: {shlex.join(command)}") from error
    if not is_rank_zero():
        return
    videos = counted(len(report.splits["train"]), "video")
    print(
        f"Trained on {videos}" + (f"; epoch {report.best_epoch} of {report.epochs} was kept." if report.epochs else ".")
    )
    if report.validation:
        chose = ", which by default chooses that epoch and the threshold" if report.epochs else ""
        print(f"\nValidation{chose}:\n{describe(report.validation)}")
    if report.test:
        print(f"\nTest:\n{describe(report.test)}")
    if report.validation and report.validation.labels.has_normal and report.epochs:
        _warn_of_few(report.validation)
    say(f"saved to {out}")
    exit_if_any_failed(report.failed)


def _warn_of_few(validation: Evaluation) -> None:
    count, label = min(zip(map(sum, validation.confusion_matrix), validation.labels.classes, strict=True))
    if count < _FEW_VIDEOS:
        say(
            f'warning: validation has only {counted(count, "video")} of "{label}", so its metrics and the threshold '
            "are rough. Label more, or set the threshold from normal footage with `oddframe calibrate`"
        )
