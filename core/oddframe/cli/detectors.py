"""The detectors that `scan` and `watch` run, from --model, --find and --normal."""

from typing import TYPE_CHECKING

from oddframe.cli import options
from oddframe.cli.terminal import showing_progress
from oddframe.types.errors import ConfigError

if TYPE_CHECKING:
    from oddframe.api import Detector


def open_detectors(
    models: list[str], find: list[str], normal: list[str], *, fps: float | None, device: str, precision: str | None
) -> tuple[list[Detector], int]:
    """And how many of the normal videos could not be read."""
    opened = [_detector(model, find, normal, fps=fps, device=device) for model in dict.fromkeys(models) or [None]]
    return [detector for detector, _ in opened], sum(failed for _, failed in opened)


def _detector(
    model: str | None, find: list[str], normal: list[str], *, fps: float | None, device: str
) -> tuple[Detector, int]:
    """And how many of the normal videos could not be read."""
    from oddframe.api import open_model

    if find and normal:
        raise ConfigError("--find and --normal are two ways to look; give one of them")
    usual = options.FIND_MODEL if find else options.NORMAL_MODEL if normal else options.DEFAULT_MODEL
    detector = open_model(usual if model is None else model, device=device)
    if find:
        detector.find(find)
    if not normal:
        return detector, 0
    if detector.recipe.loss is not None:
        raise ConfigError(f"{model} learns from incidents; leave out --model, and --normal uses {usual}")
    with showing_progress() as progress:
        return detector, len(detector.fit_normal(normal, fps=fps, progress=progress).failed)
