"""The object that users hold: one model, to scan with, train, measure and save."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from oddframe.detection.network import FrozenExtractor, Head
from oddframe.detection.timeline import Timeline
from oddframe.detection.tracker import SourceTracker
from oddframe.errors import ConfigError, NotTrainedError, VideoError
from oddframe.progress import Progress, silent
from oddframe.recipe import Recipe
from oddframe.runtime.hardware import choose_device
from oddframe.runtime.pipeline import Ended, encode_sources
from oddframe.video.listing import find_videos
from oddframe.video.video import check_fps
from oddframe_registry.bundle import Bundle, Weights, check_destination, write_bundle
from oddframe_registry.manifest import Manifest

if TYPE_CHECKING:
    from oddframe.evaluation.metrics import Evaluation
    from oddframe.interfaces.extractor import Extractor
    from oddframe.interfaces.head import TemporalHead
    from oddframe.training.data import Data
    from oddframe.training.fitting import TrainingReport

_UNTRAINED_LABELS = ("incident",)


class Detector:
    """Made by `core.load`. It keeps of `bundle` the weights that still fit `recipe`."""

    def __init__(self, recipe: Recipe, *, name: str, bundle: Bundle | None = None, device: str = "auto") -> None:
        self.name, self.device = name, choose_device(device)
        self._recipe = recipe
        self._manifest: Manifest | None = None
        extractor_weights = head_weights = None
        if bundle and (stored := Recipe.parse(bundle.manifest.recipe)).extractor == recipe.extractor:
            extractor_weights = _under("extractor.", bundle.weights)
            if (stored.head, stored.window.steps) == (recipe.head, recipe.window.steps):
                self._manifest, head_weights = bundle.manifest, _under("head.", bundle.weights)
        self._extractor = FrozenExtractor(recipe, extractor_weights, self.device)
        self._head = Head(recipe, self._extractor, self.labels or _UNTRAINED_LABELS, head_weights, self.device)

    def __repr__(self) -> str:
        return f"Detector({self.name!r}, trained={self.trained}, device={self.device!r})"

    @property
    def recipe(self) -> Recipe:
        return self._recipe

    @property
    def extractor(self) -> "Extractor":
        """A copy of the frozen extractor."""
        return self._extractor.lent

    @property
    def head(self) -> "TemporalHead":
        return self._head.module

    @property
    def trained(self) -> bool:
        return self._manifest is not None

    @property
    def labels(self) -> tuple[str, ...]:
        """The kinds of incident that it was trained to find."""
        return tuple(self._manifest.labels) if self._manifest else ()

    @property
    def thresholds(self) -> dict[str, float]:
        return {label: self._manifest.thresholds[label] for label in self.labels} if self._manifest else {}

    @property
    def metrics(self) -> Mapping[str, Mapping[str, float | None]]:
        """The figures measured when it was trained, by how they were measured."""
        return self._manifest.metrics if self._manifest else {}

    def scan(
        self,
        source: str | Path,
        *,
        fps: float | None = None,
        threshold: float | None = None,
        progress: Progress = silent,
    ) -> Timeline:
        """Scan one video or folder of frames. Raises `VideoError` if it cannot be read at all."""
        thresholds, names = self._scan_thresholds(threshold), _source_names([source])
        if names != [os.fspath(source)]:
            raise VideoError(f"{source}: this folder holds videos; `scan_all` gives a timeline for each")
        check_fps(fps)
        (timeline,) = self._timelines(names, fps, thresholds, progress)
        if timeline.error:
            raise VideoError(f"{source}: {timeline.error}")
        return timeline

    def scan_all(
        self,
        paths: str | Path | Iterable[str | Path],
        *,
        fps: float | None = None,
        threshold: float | None = None,
        progress: Progress = silent,
    ) -> Iterator[Timeline]:
        """Scan files and folders, giving each video's timeline as it finishes; one that fails has its `error` set."""
        thresholds = self._scan_thresholds(threshold)
        check_fps(fps)
        names = _source_names([paths] if isinstance(paths, str | Path) else list(paths))
        return self._timelines(names, fps, thresholds, progress)

    def _scan_thresholds(self, threshold: float | None) -> dict[str, float]:
        self._require_trained()
        if threshold is not None and not 0 <= threshold <= 1:
            raise ConfigError(f"the threshold is {threshold:g}; it must be between 0 and 1")
        return self.thresholds if threshold is None else dict.fromkeys(self.labels, threshold)

    def _timelines(
        self, names: list[str], fps: float | None, thresholds: Mapping[str, float], progress: Progress
    ) -> Iterator[Timeline]:
        encoder = self._extractor.encoder
        new_tracker = partial(SourceTracker, self._recipe, self._head.scorer(), thresholds)
        tracker, remaining = new_tracker(), iter(names)
        for item in encode_sources(list(map(Path, names)), encoder, fps=fps, progress=partial(progress, "scanning")):
            if isinstance(item, Ended):
                yield tracker.finish(item, source=next(remaining), model=self.name)
                tracker = new_tracker()
            else:
                tracker.push(item)

    def fit(
        self,
        data: "Data",
        *,
        out: str | Path | None = None,
        overwrite: bool = False,
        fps: float | None = None,
        progress: Progress = silent,
    ) -> "TrainingReport":
        """Train a new head on `data` in place of the one it has, and save to `out` if that is given.

        Repeating a call that was interrupted, or that could not save, resumes it.
        """
        if out is not None:
            check_destination(Path(out), overwrite=overwrite)
        from oddframe.training.fitting import fit

        run = fit(self._recipe, self._extractor, data, self.device, fps=fps, progress=progress)
        self._manifest, self._recipe = run.manifest, Recipe.parse(run.manifest.recipe)
        self._head = Head(self._recipe, self._extractor, self.labels, run.weights, self.device)
        if out is not None:
            self.save(out, overwrite=overwrite)
        run.checkpoint.unlink(missing_ok=True)
        return run.report

    def evaluate(self, data: "Data", *, fps: float | None = None, progress: Progress = silent) -> "Evaluation":
        """Measure it on `data`; if that is divided into splits, on its test split."""
        from oddframe.evaluation.protocol import evaluate

        manifest = self._require_trained()
        return evaluate(manifest, self._recipe, self._extractor, self._head, data, fps=fps, progress=progress)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a bundle. `overwrite` allows replacing another bundle, and nothing else."""
        manifest = self._require_trained()
        # The loss and the training settings stay those that the weights came from.
        recipe = manifest.recipe | self._recipe.model_dump(mode="json", include={"window", "events"})
        weights = {f"extractor.{name}": values for name, values in self._extractor.weights.items()}
        weights |= {f"head.{name}": values for name, values in self._head.weights.items()}
        write_bundle(Bundle(manifest.model_copy(update={"recipe": recipe}), weights), Path(folder), overwrite=overwrite)

    def check(self) -> None:
        """Raise now whatever building the model would raise later. Cached graphs show that it has been built."""
        if not (self.trained and self._extractor.cached_graph and self._head.cached_scorer()):
            from oddframe.detection.modules import configured

            configured("head", self._recipe.head)  # before the extractor, which may be a long download
            if not self.trained:
                configured("loss", self._recipe.loss)
            _ = self.head

    def _require_trained(self) -> Manifest:
        if self._manifest is None:
            raise NotTrainedError(
                f'"{self.name}" has no trained head, so it gives no scores. Train one with '
                f"`oddframe train {self.name} DATA --out DIR`, or with `detector.fit(DATA)` in Python."
            )
        return self._manifest


def _source_names(paths: list[str | Path]) -> list[str]:
    if "" in paths:  # an unset variable in a script; as a path it would mean the current folder
        raise ConfigError("one of the paths is empty")
    return [
        os.fspath(path) if source == Path(path) else str(source)  # a file keeps the spelling it was given in
        for path in paths
        for source in find_videos(Path(path)) or [Path(path)]
    ]


def _under(prefix: str, weights: Weights) -> Weights:
    return {name.removeprefix(prefix): values for name, values in weights.items() if name.startswith(prefix)}
