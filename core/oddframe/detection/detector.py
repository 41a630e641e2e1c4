"""The object that users hold: one model, to scan with, train, measure and save."""

import copy
import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from oddframe.detection.head import Head
from oddframe.detection.network import FrozenExtractor
from oddframe.detection.scanner import Scanner
from oddframe.detection.scanning import ScanOptions, scan_files
from oddframe.detection.timeline import Timeline
from oddframe.detection.untrained import what_it_needs
from oddframe.errors import ConfigError, NotTrainedError, VideoError
from oddframe.interfaces.dataset import NORMAL, Record
from oddframe.interfaces.labels import Labels
from oddframe.progress import Progress, silent
from oddframe.recipe import Recipe
from oddframe.runtime.hardware import choose_device
from oddframe_registry.bundle import Bundle, Weights, check_destination, write_bundle
from oddframe_registry.hub import push_bundle
from oddframe_registry.manifest import Manifest, checked_manifest

if TYPE_CHECKING:
    from oddframe.detection.calibrating import Calibration
    from oddframe.evaluation.metrics import Evaluation
    from oddframe.evaluation.runs import Run
    from oddframe.interfaces.extractor import Extractor
    from oddframe.interfaces.head import TemporalHead
    from oddframe.training.data import Data
    from oddframe.training.fitting import TrainingReport

log = logging.getLogger(__name__)

Paths = str | Path | Iterable[str | Path]

_UNTRAINED_LABELS = ("incident",)


class Detector:
    """Made by `core.load`. It keeps of `bundle` the weights that still fit `recipe`."""

    def __init__(self, recipe: Recipe, *, name: str, bundle: Bundle | None = None, device: str = "auto") -> None:
        self.name, self.device = name, choose_device(device)
        self._recipe = recipe
        self._manifest: Manifest | None = None
        extractor_weights = head_weights = None
        taught_by = None
        self._parent: Bundle | None = None  # a head to fine-tune, whose options have been changed
        if bundle:
            manifest, stored = bundle.manifest, Recipe.parse(bundle.manifest.recipe)
            # What an extractor has learned still holds at another rate or size.
            fine_tuned = manifest.extractor_trained and stored.extractor.name == recipe.extractor.name
            if fine_tuned or stored.extractor == recipe.extractor:
                extractor_weights = _under("extractor.", bundle.weights)
                taught_by = manifest.data if fine_tuned else None
            if _behind_the_head(stored) == _behind_the_head(recipe):
                self._manifest, head_weights = manifest, _under("head.", bundle.weights)
            elif (stored.extractor.name, stored.head.name) == (recipe.extractor.name, recipe.head.name):
                self._parent = Bundle(manifest, _under("head.", bundle.weights))
        self._extractor = FrozenExtractor(recipe, extractor_weights, self.device, taught_by)
        self._head = self._head_with(head_weights)

    def _head_with(self, weights: Weights | None) -> Head:
        has_normal = self._manifest is None or self._manifest.has_normal
        labels = Labels(self.labels or _UNTRAINED_LABELS, self._recipe.labels.exclusive, has_normal)
        return Head(self._recipe, self._extractor, labels, weights)

    def __repr__(self) -> str:
        return f"Detector({self.name!r}, trained={self.trained}, device={self.device!r})"

    @property
    def recipe(self) -> Recipe:
        return self._recipe

    @property
    def extractor(self) -> "Extractor":
        """A copy of the extractor."""
        return self._extractor.lent

    @property
    def head(self) -> "TemporalHead":
        return self._head.module

    @property
    def trained(self) -> bool:
        return self._manifest is not None

    @property
    def labels(self) -> tuple[str, ...]:
        """The kinds of incident, or the actions, that it was trained to find."""
        return tuple(self._manifest.labels) if self._manifest else ()

    @property
    def thresholds(self) -> dict[str, float]:
        return {label: self._manifest.thresholds[label] for label in self.labels} if self._manifest else {}

    @property
    def metrics(self) -> Mapping[str, Mapping[str, float | None]]:
        """The figures measured when it was trained, by how they were measured."""
        return self._manifest.metrics if self._manifest else {}

    def scan(self, source: str | Path, **options: Unpack[ScanOptions]) -> Timeline:
        """Scan one video or folder of frames. Raises `VideoError` if it cannot be read at all."""
        scanner, names = self._scanner(), self._source_names([source])
        if names != [os.fspath(source)]:
            raise VideoError(f"{source}: this folder holds videos; `scan_all` gives a timeline for each")
        (timeline,) = scan_files(scanner, names, **options)
        if timeline.error:
            raise VideoError(f"{source}: {timeline.error}")
        return timeline

    def scan_all(self, paths: Paths, **options: Unpack[ScanOptions]) -> Iterator[Timeline]:
        """Scan files and folders, giving each video's timeline as it finishes; one that fails has its `error` set."""
        return scan_files(self._scanner(), self._source_names(paths), **options)

    def _scanner(self) -> Scanner:
        self._require_trained()
        return Scanner(self.name, self._recipe, self._extractor, self._head, self.thresholds)

    def fit(
        self,
        data: "Data",
        *,
        out: str | Path | None = None,
        run: str | Path | None = None,
        overwrite: bool = False,
        fps: float | None = None,
        progress: Progress = silent,
    ) -> "TrainingReport":
        """Train a new head on `data` in place of the one it has, and the extractor too if the recipe says so.

        The model is saved to `out`, and the split and every score to `run`, if those are given.
        Repeating a call that was interrupted, or that could not save, resumes it.
        """
        if out is not None:
            check_destination(Path(out), overwrite=overwrite)
        from oddframe.evaluation.run_files import check_run_destination, write_run
        from oddframe.evaluation.runs import Run, Trial
        from oddframe.training.fitting import Trainer

        if run is not None:
            check_run_destination(Path(run), overwrite=overwrite, bundle=out)
        trainer = Trainer(
            self._recipe, self._extractor, self._start(), data, fps=fps, progress=progress, measured=run is not None
        )
        fitted = trainer.fit(trainer.plan(self._recipe.training.seed), progress)
        trained = copy.copy(self)  # this one changes only once all is saved, so that a second call is the same run
        trained._extractor = fitted.extractor
        trained._become(fitted.manifest, fitted.head_weights)
        if out is not None:
            trained.save(out, overwrite=overwrite)
        if run is not None:
            trial = Trial.of(fitted.report, self._recipe.training.seed)
            write_run(Run(self.name, fitted.manifest.recipe, [trial]), Path(run), overwrite=overwrite)
        vars(self).update(vars(trained))
        fitted.checkpoint.unlink(missing_ok=True)
        return fitted.report

    def fit_normal(self, paths: Paths, *, fps: float | None = None, progress: Progress = silent) -> "TrainingReport":
        """`fit` on these files and folders, all as normal footage. Its head must be one that needs nothing else."""
        return self.fit([Record(Path(name), NORMAL) for name in self._source_names(paths)], fps=fps, progress=progress)

    def find(self, prompts: str | Sequence[str]) -> None:
        """Make it a detector of what these words describe, one label for each. Its head must read words."""
        from oddframe.detection.describing import described

        self._become(*described(self._recipe, self._extractor, [prompts] if isinstance(prompts, str) else prompts))

    def calibrate(
        self,
        paths: Paths,
        *,
        false_alarms_per_day: float,
        fps: float | None = None,
        progress: Progress = silent,
    ) -> "Calibration":
        """Set its threshold, one for all labels, so that normal footage like this raises no more alarms than that."""
        from oddframe.detection.calibrating import calibrate

        manifest = self._require_trained()
        if not 0 < false_alarms_per_day < math.inf:
            raise ConfigError(f"the false alarms a day are {false_alarms_per_day:g}; they must be above 0")
        if not manifest.has_normal:
            raise ConfigError(f'"{self.name}" names actions, one of which always holds, so it has no false alarms')
        timelines = list(self.scan_all(paths, fps=fps, progress=progress))
        current = max(self.thresholds.values())
        result = calibrate(timelines, self._head.labels, self._recipe.events, false_alarms_per_day, current)
        figures = {
            "hours": result.footage_s / 3600,
            "false_alarms": result.false_alarms,
            "most_per_day": result.most_per_day,
        }
        # Other figures were measured at another threshold; only those that need none still hold.
        metrics = {
            how: {name: value for name, value in measured.items() if "auc" in name or "average_precision" in name}
            for how, measured in manifest.metrics.items()
        }
        changes = {
            "thresholds": dict.fromkeys(self.labels, result.threshold),
            "metrics": metrics | {"calibration": figures},
        }
        self._manifest = manifest.model_copy(update=changes)
        return result

    def _become(self, manifest: Manifest, head_weights: Weights) -> None:
        self._manifest, self._recipe = manifest, Recipe.parse(manifest.recipe)
        self._head = self._head_with(head_weights)

    def _start(self) -> Bundle | None:
        """The head that training goes on from."""
        if not self._recipe.training.fine_tune:
            return None
        start = Bundle(self._manifest, self._head.weights) if self._manifest else self._parent
        if start is None:
            log.warning("there is no trained head to fine-tune, so training starts from random weights")
        return start

    def evaluate(
        self,
        data: "Data",
        *,
        out: str | Path | None = None,
        overwrite: bool = False,
        fps: float | None = None,
        progress: Progress = silent,
    ) -> "Evaluation":
        """Measure it on `data`; if that is divided into splits, on its test split. `out` takes every score."""
        from oddframe.evaluation.protocol import evaluate
        from oddframe.evaluation.run_files import check_run_destination, write_run
        from oddframe.evaluation.runs import Run, Trial

        manifest = self._require_trained()
        if out is not None:
            check_run_destination(Path(out), overwrite=overwrite)
        evaluation = evaluate(manifest, self._recipe, self._extractor, self._head, data, fps=fps, progress=progress)
        if out is not None:
            trial = Trial(
                evaluation, {"test": [video.source for video in evaluation.videos]}, self._recipe.training.seed
            )
            write_run(Run(self.name, self._recipe.model_dump(mode="json"), [trial]), Path(out), overwrite=overwrite)
        return evaluation

    def experiment(
        self,
        data: "Data",
        *,
        seeds: int = 1,
        folds: int | None = None,
        out: str | Path | None = None,
        overwrite: bool = False,
        fps: float | None = None,
        progress: Progress = silent,
    ) -> "Run":
        """Train and test its recipe with several seeds, or by cross-validation. The detector itself does not change.

        With `out`, each trial is saved as it finishes, and repeating the call does only those that are left.
        """
        from oddframe.evaluation.experiments import Experiment

        plan = Experiment(self.name, seeds, folds, None if out is None else Path(out), overwrite)
        return plan.run(self._recipe, self._extractor, self._start(), data, fps=fps, progress=progress)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a bundle. `overwrite` allows replacing another bundle, and nothing else."""
        write_bundle(self._bundle(), Path(folder), overwrite=overwrite)

    def push_to_hub(
        self,
        repo: str,
        *,
        private: bool = True,
        license: str | None = None,
        credit: str | None = None,
        limits: str | None = None,
    ) -> str:
        """Publish it to `USER/REPO` in one commit, and give the address that loads exactly that.

        `license` is the Hub's name for one, `credit` says who made the data, and `limits` what a user should know.
        """
        bundle = self._bundle()
        fields = bundle.manifest.model_dump()
        fields["license"] = fields["license"] if license is None else license.lower()
        fields["limits"] = fields["limits"] if limits is None else limits
        if credit and credit not in fields["data"]["credit"]:  # what is there may be owed to others
            fields["data"]["credit"] = f"{credit} {fields['data']['credit']}".strip()
        manifest = checked_manifest(fields, where="nothing was published")
        return str(push_bundle(Bundle(manifest, bundle.weights), repo, private=private))

    def export(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write it as one ONNX graph, from a video's uint8 steps to the scores that `scan` gives them."""
        self._require_trained()
        from oddframe.detection.exporting import export

        export(self._recipe, self._extractor, self._head, self.thresholds, Path(path), overwrite=overwrite)

    def _bundle(self) -> Bundle:
        manifest = self._require_trained()
        # The loss and the training settings stay those that the weights came from.
        recipe = manifest.recipe | self._recipe.model_dump(mode="json", include={"window", "events"})
        weights = {f"extractor.{name}": values for name, values in self._extractor.weights.items()}
        weights |= {f"head.{name}": values for name, values in self._head.weights.items()}
        return Bundle(manifest.model_copy(update={"recipe": recipe}), weights)

    def check(self) -> None:
        """Raise now whatever building the model would raise later. Cached graphs show that it has been built."""
        if not (self.trained and self._extractor.cached_graph and self._head.cached_scorer()):
            from oddframe.detection.modules import configured

            configured("head", self._recipe.head)  # before the extractor, which may be a long download
            if not self.trained and self._recipe.loss:
                configured("loss", self._recipe.loss)
            _ = self.head

    def _require_trained(self) -> Manifest:
        if self._manifest is None:
            raise NotTrainedError(what_it_needs(self.name, self._recipe))
        return self._manifest

    def _source_names(self, paths: Paths) -> list[str]:
        paths = [paths] if isinstance(paths, str | Path) else list(paths)
        if "" in paths:  # an unset variable in a script; as a path it would mean the current folder
            raise ConfigError("one of the paths is empty")
        return [
            os.fspath(path) if source == Path(path) else str(source)  # a file keeps the spelling it was given in
            for path in paths
            for source in self._extractor.sources_in(Path(path)) or [Path(path)]
        ]


def _behind_the_head(recipe: Recipe) -> tuple[object, ...]:
    """What a head's weights were trained for."""
    return recipe.extractor, recipe.head, recipe.labels, recipe.window.steps


def _under(prefix: str, weights: Weights) -> Weights:
    return {name.removeprefix(prefix): values for name, values in weights.items() if name.startswith(prefix)}
