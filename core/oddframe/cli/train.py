"""`oddframe train`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from oddframe.cli import options
from oddframe.cli.evaluate import describe
from oddframe.cli.terminal import say, showing_progress
from oddframe.cli.text import counted
from oddframe.errors import ConfigError


def train(
    model: options.Model,
    data: options.Data,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the trained model to.")],
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe, as in head.dropout=0.3.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a model that is already in DIR.")] = False,
    fps: options.Fps = None,
    device: options.Device = "auto",
) -> None:
    """Train a model's head on labelled videos. Run it again to resume."""
    from oddframe.detection.loading import open_model

    detector = open_model(model, settings=dict(map(parse_setting, settings or [])), device=device)
    with showing_progress() as progress:
        report = detector.fit(data, out=out, overwrite=overwrite, fps=fps, progress=progress)
    videos = counted(len(report.splits["train"]), "video")
    print(f"Trained on {videos}; epoch {report.best_epoch} of {report.epochs} was the best.\n")
    print(f"Validation, which chose that epoch and the threshold:\n{describe(report.validation)}")
    if report.test:
        print(f"\nTest:\n{describe(report.test)}")
    say(f"saved to {out}")
    if report.failed:
        say(f"error: {counted(len(report.failed), 'video')} could not be read, and the model was trained without")
        raise typer.Exit(1)


def parse_setting(setting: str) -> tuple[str, Any]:
    """The value is TOML where it can be, and otherwise text, so that names need no quotes."""
    key, equals, value = (piece.strip() for piece in setting.partition("="))
    if not equals:
        raise ConfigError(f'--set takes KEY=VALUE, such as head.dropout=0.3, not "{setting}"')
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value
