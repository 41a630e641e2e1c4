"""The detectors that `scan` and `watch` run, from --model, --find and --normal."""

from typing import TYPE_CHECKING

from oddframe.cli.terminal import showing_progress
from oddframe.types.errors import ConfigError, NotTrainedError

if TYPE_CHECKING:
    from oddframe.api import Detector
    from oddframe.discovery.hooks import Needs


def open_detectors(
    models: list[str], find: list[str], normal: list[str], *, fps: float | None, device: str, precision: str | None
) -> tuple[list[Detector], int]:
    """The detectors, ready to scan, and how many of the normal videos could not be read.

    `find` goes to each model that learns from words, and `normal` to each that learns from normal footage. With no
    `models`, the default for each is used, or with neither, the default that needs nothing.
    """
    from oddframe.api import open_model
    from oddframe.discovery.catalog import installed
    from oddframe.model.model import learns_from, what_it_needs

    offered: list[tuple[Needs, str, list[str]]] = [("words", "--find", find), ("normal footage", "--normal", normal)]
    given = {needs: option for needs, option, values in offered if values}
    names = list(dict.fromkeys(models)) or [_default(needs) for needs in given] or [_default("nothing")]
    detectors = [open_model(name, device=device, precision=precision) for name in names]

    # Every mistake is reported before the slow part. Asking a head imports torch, which a plain scan must not.
    takes = [learns_from(detector.recipe) if given else None for detector in detectors]
    for needs, option in given.items():
        if needs not in takes:
            default = installed().default_model(needs)
            raise ConfigError(
                f"{option} is for a model that learns from {needs}, and no --model does; "
                + (f"add --model {default}" if default else "add one that does")
            )
    for detector, taken in zip(detectors, takes, strict=True):
        if not detector.trained and taken not in given:
            raise NotTrainedError(what_it_needs(detector.name, detector.recipe))

    unread: set[str] = set()
    for detector, taken in zip(detectors, takes, strict=True):
        if find and taken == "words":
            detector.find(find)
        elif normal and taken == "normal footage":
            with showing_progress() as progress:
                unread.update(detector.fit_normal(normal, fps=fps, progress=progress).failed)
    return detectors, len(unread)


def _default(needs: Needs) -> str:
    from oddframe.discovery.catalog import installed

    if name := installed().default_model(needs):
        return name
    raise ConfigError(f"there is no default model that needs {needs}; choose one from `oddframe models` with --model")
