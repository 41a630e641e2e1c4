"""The object that users hold: one model, to scan with, train, measure and save."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from oddframe.detection.scanner import Scanner
from oddframe.detection.scanning import ScanOptions, scan_files
from oddframe.detection.timeline import Timeline
from oddframe.errors import VideoError
from oddframe.interfaces.dataset import NORMAL, Record
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.head import Head
from oddframe.model.publishing import publish
from oddframe.model.state import Model
from oddframe.paths import check_path
from oddframe.progress import Progress, silent
from oddframe.recipe import Recipe
from oddframe.training.team import own_device
from oddframe_registry.bundle import Bundle, write_bundle

if TYPE_CHECKING:
    from oddframe.detection.calibrating import Calibration
    from oddframe.evaluation.metrics import Evaluation
    from oddframe.evaluation.runs import Run
    from oddframe.interfaces.extractor import Extractor
    from oddframe.interfaces.head import TemporalHead
    from oddframe.live.cameras import Cameras
    from oddframe.live.watch import Watch, WatchOptions
    from oddframe.training.data import Data
    from oddframe.training.extracting import Extracted
    from oddframe.training.fitting import TrainingReport

Paths = str | Path | Iterable[str | Path]


class Detector:
    """Made by `core.load`. It keeps of `bundle` the weights that still fit `recipe`."""

    def __init__(self, recipe: Recipe, *, name: str, bundle: Bundle | None = None, device: str = "auto") -> None:
        self.name, self.device = name, own_device(device)
        self._model = Model.of(name, recipe, bundle, self.device)

    def __repr__(self) -> str:
        return f"Detector({self.name!r}, trained={self.trained}, device={self.device!r})"

    @property
    def recipe(self) -> Recipe:
        return self._model.recipe

    @property
    def extractor(self) -> Extractor:
        """A copy of the extractor."""
        return self._extractor.lent

    @property
    def head(self) -> TemporalHead:
        return self._head.module

    @property
    def trained(self) -> bool:
        return self._model.trained

    @property
    def labels(self) -> tuple[str, ...]:
        """The kinds of incident, or the actions, that it was trained to find."""
        return tuple(self.thresholds)

    @property
    def thresholds(self) -> dict[str, float]:
        return self._model.thresholds if self.trained else {}

    @property
    def metrics(self) -> Mapping[str, Mapping[str, float | None]]:
        """The figures measured when it was trained, by how they were measured."""
        return self._model.manifest.metrics if self.trained else {}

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

    def watch(self, cameras: Cameras, **options: Unpack[WatchOptions]) -> Watch:
        """Start following live cameras. Use the result in a `with` block, and iterate over it for their notices."""
        from oddframe.live.watch import Watch

        return Watch(self._scanner(), cameras, **options)

    def extract(
        self, paths: Paths, *, fps: float | None = None, ray: str | None = None, progress: Progress = silent
    ) -> Iterator[Extracted]:
        """Cache the features of files, folders, lists or data sets, giving each video's as it finishes."""
        from oddframe.training.extracting import extract, listed

        names = self._source_names(listed([paths] if isinstance(paths, str | Path) else paths))
        return extract(self.recipe, self._extractor, names, fps=fps, ray=ray, progress=progress)

    def fit(
        self,
        data: Data,
        *,
        out: str | Path | None = None,
        run: str | Path | None = None,
        overwrite: bool = False,
        fps: float | None = None,
        progress: Progress = silent,
    ) -> TrainingReport:
        """Train a new head on `data` in place of the one it has, and the extractor too if the recipe says so.

        The model is saved to `out`, and the split and every score to `run`, if those are given.
        Repeating a call that was interrupted, or that could not save, resumes it. Under torchrun every process must
        make the call: they train together, and the one of rank 0 saves.
        """
        from oddframe.training.job import fit

        self._model, report = fit(self._model, data, out=out, run=run, overwrite=overwrite, fps=fps, progress=progress)
        return report

    def fit_normal(self, paths: Paths, *, fps: float | None = None, progress: Progress = silent) -> TrainingReport:
        """`fit` on these files and folders, all as normal footage. Its head must be one that needs nothing else."""
        return self.fit([Record(Path(name), NORMAL) for name in self._source_names(paths)], fps=fps, progress=progress)

    def find(self, prompts: str | Sequence[str]) -> None:
        """Make it a detector of what these words describe, one label for each. Its head must read words."""
        from oddframe.model.describing import described

        prompts = [prompts] if isinstance(prompts, str) else prompts
        self._model = self._model.with_head(*described(self.recipe, self._extractor, prompts))

    def calibrate(
        self,
        paths: Paths,
        *,
        false_alarms_per_day: float,
        fps: float | None = None,
        progress: Progress = silent,
    ) -> Calibration:
        """Set its threshold, one for all labels, so that normal footage like this raises no more alarms than that."""
        from oddframe.detection.calibrating import calibrated

        timelines = self.scan_all(paths, fps=fps, progress=progress)
        self._model, result = calibrated(self._model, timelines, false_alarms_per_day)
        return result

    def evaluate(
        self,
        data: Data,
        *,
        out: str | Path | None = None,
        overwrite: bool = False,
        fps: float | None = None,
        progress: Progress = silent,
    ) -> Evaluation:
        """Measure it on `data`; if that is divided into splits, on its test split. `out` takes every score."""
        from oddframe.evaluation.protocol import evaluate

        return evaluate(self._model, data, out=out, overwrite=overwrite, fps=fps, progress=progress)

    def experiment(
        self,
        data: Data,
        *,
        seeds: int = 1,
        folds: int | None = None,
        out: str | Path | None = None,
        overwrite: bool = False,
        fps: float | None = None,
        progress: Progress = silent,
    ) -> Run:
        """Train and test its recipe with several seeds, or by cross-validation. The detector itself does not change.

        With `out`, each trial is saved as it finishes, and repeating the call does only those that are left.
        """
        from oddframe.evaluation.experiments import Experiment

        plan = Experiment(seeds, folds, None if out is None else Path(out), overwrite)
        return plan.run(self._model, data, fps=fps, progress=progress)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a bundle. `overwrite` allows replacing another bundle, and nothing else."""
        write_bundle(self._model.bundle(), Path(folder), overwrite=overwrite)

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
        return publish(self._model, repo, private=private, license=license, credit=credit, limits=limits)

    def export(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write it as one ONNX graph, from a video's uint8 steps to the scores that `scan` gives them."""
        thresholds = self._model.thresholds
        from oddframe.model.exporting import export

        export(self.recipe, self._extractor, self._head, thresholds, Path(path), overwrite=overwrite)

    def check(self) -> None:
        """Raise now whatever building the model would raise later."""
        self._model.check()

    @property
    def _extractor(self) -> FrozenExtractor:
        return self._model.extractor

    @property
    def _head(self) -> Head:
        return self._model.head

    def _scanner(self) -> Scanner:
        return Scanner(self.name, self.recipe, self._extractor, self._head, self._model.thresholds)

    def _source_names(self, paths: Paths) -> list[str]:
        paths = [paths] if isinstance(paths, str | Path) else list(paths)
        for path in paths:
            check_path(path, what="one of the paths", for_addresses="`watch` follows cameras")
        return [
            os.fspath(path) if source == Path(path) else str(source)  # a file keeps the spelling it was given in
            for path in paths
            for source in self._extractor.sources_in(Path(path)) or [Path(path)]
        ]
