"""`load`, and the Detector that it gives: one model, to scan with, train, measure and save."""

from __future__ import annotations  # so that `inspect.signature` works with the names imported for type checking

import copy
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from oddframe.cache.keys import weights_digest
from oddframe.discovery.catalog import installed, locate
from oddframe.interfaces.dataset import Record
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.model import Head, Model
from oddframe.pipeline.scan import ScanOptions, scan_files
from oddframe.runtime.distributed import own_device
from oddframe.runtime.hardware import torch_thread_limit
from oddframe.types.errors import BundleError, ConfigError, PluginError, VideoError
from oddframe.types.labels import NORMAL
from oddframe.types.progress import Progress, silent
from oddframe.types.recipe import Recipe
from oddframe.types.redaction import check_path
from oddframe.types.timeline import Timeline
from oddframe_registry.bundle import Bundle, read_bundle, write_bundle
from oddframe_registry.hub import Address, fetch_bundle, push_bundle
from oddframe_registry.manifest import checked_manifest

if TYPE_CHECKING:
    from oddframe.data.extraction import Extracted
    from oddframe.data.records import Data
    from oddframe.evaluation.evaluation import Evaluation
    from oddframe.evaluation.runs import Run
    from oddframe.evaluation.thresholds import Calibration
    from oddframe.interfaces.extractor import Extractor
    from oddframe.interfaces.head import TemporalHead
    from oddframe.pipeline.live.cameras import Cameras
    from oddframe.pipeline.live.watch import Watch, WatchOptions
    from oddframe.training.fitting import TrainingReport


log = logging.getLogger(__name__)

Paths = str | Path | Iterable[str | Path]


class Detector:
    """Made by `core.load`. It keeps of `bundle` the weights that still fit `recipe`."""

    def __init__(
        self,
        recipe: Recipe,
        *,
        name: str,
        bundle: Bundle | None = None,
        device: str = "auto",
        precision: str | None = None,
    ) -> None:
        self.name, self.device = name, own_device(device)
        self._base = Model.of(name, recipe, bundle, self.device, precision)
        """As it was loaded, trained or calibrated."""
        self._lent_head: TemporalHead | None = None
        self._edited: Model | None = None
        """`_base` with the weights that `_lent_head` had when it was last looked at, if they were others."""
        self._extractor_lent = False

    def __getstate__(self) -> dict[str, object]:
        """The model as it is now. The modules that were lent stay behind, so no process shares their memory."""
        return vars(self) | {"_base": self._model, "_lent_head": None, "_edited": None, "_extractor_lent": False}

    def __repr__(self) -> str:
        return f"Detector({self.name!r}, trained={self.trained}, device={self.device!r})"

    @property
    def recipe(self) -> Recipe:
        return self._base.recipe

    @property
    def extractor(self) -> Extractor:
        """A copy of the extractor: no change to it is scanned with or saved."""
        self._extractor_lent = True
        return self._extractor.lent

    @property
    def head(self) -> TemporalHead:
        """The detector follows changes to its weights, and then drops the old weights' metrics and thresholds."""
        if self._lent_head is None:
            # A copy, so that a running scan keeps the weights that its thresholds are for.
            self._lent_head = copy.deepcopy(self._base.head.module)
        return self._lent_head

    @property
    def trained(self) -> bool:
        return self._base.trained

    @property
    def labels(self) -> tuple[str, ...]:
        """The kinds of incident, or the actions, that it was trained to find."""
        return tuple(self._base.thresholds) if self.trained else ()

    @property
    def thresholds(self) -> dict[str, float]:
        return self._model.thresholds if self.trained else {}

    @property
    def metrics(self) -> Mapping[str, Mapping[str, float | None]]:
        """The metrics measured when it was trained, by how they were measured."""
        return self._model.manifest.metrics if self.trained else {}

    def scan(self, source: str | Path, **options: Unpack[ScanOptions]) -> Timeline:
        """Scan one video or folder of frames. Raises `VideoError` if it cannot be read at all."""
        models, names = _trained([self]), self._source_names([source])
        if names != [os.fspath(source)]:
            raise VideoError(f"{source}: this folder holds videos; `scan_all` gives a timeline for each")
        ((timeline,),) = scan_files(models, names, each_stream=False, **options)
        if timeline.error:
            raise VideoError(f"{source}: {timeline.error}")
        return timeline

    def scan_all(self, paths: Paths, **options: Unpack[ScanOptions]) -> Iterator[Timeline]:
        """Scan files and folders, giving each video's timeline as it finishes; one that fails has its `error` set."""
        return (timeline for (timeline,) in scan_all([self], paths, **options))

    def watch(self, cameras: Cameras, **options: Unpack[WatchOptions]) -> Watch:
        """Start following live cameras. Use the result in a `with` block, and iterate over it for their notices."""
        return watch([self], cameras, **options)

    def extract(
        self, paths: Paths, *, fps: float | None = None, ray: str | None = None, progress: Progress = silent
    ) -> Iterator[Extracted]:
        """Cache the features of files, folders, lists or data sets, giving each video's as it finishes."""
        from oddframe.data.extraction import extract, listed

        names = self._source_names(listed([paths] if isinstance(paths, str | Path) else paths))
        return extract(self._extractor, names, fps=fps, ray=ray, progress=progress)

    @torch_thread_limit()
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
        from oddframe.training.fitting import fit

        model, report = fit(self._model, data, out=out, run=run, overwrite=overwrite, fps=fps, progress=progress)
        self._replace_head(model)
        return report

    def fit_normal(self, paths: Paths, *, fps: float | None = None, progress: Progress = silent) -> TrainingReport:
        """`fit` on these files and folders, all as normal footage. Its head must learn from normal footage."""
        return self.fit([Record(Path(name), NORMAL) for name in self._source_names(paths)], fps=fps, progress=progress)

    @torch_thread_limit()
    def find(self, prompts: str | Sequence[str]) -> None:
        """Make it a detector of what these words describe, one label for each. Its head must learn from words."""
        from oddframe.training.fitting import fit_words

        prompts = [prompts] if isinstance(prompts, str) else prompts
        self._replace_head(fit_words(self._base, prompts))

    def calibrate(
        self, paths: Paths, *, false_alarms_per_day: float, fps: float | None = None, progress: Progress = silent
    ) -> Calibration:
        """Set its threshold, one for all labels, so that normal footage like this raises no more alarms than that."""
        from oddframe.evaluation.thresholds import calibrated

        timelines = self.scan_all(paths, fps=fps, progress=progress)
        self._base, result = calibrated(self._model, timelines, false_alarms_per_day)
        self._edited = None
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

    @torch_thread_limit()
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
        from oddframe.training.experiments import Experiment

        plan = Experiment(seeds, folds, None if out is None else Path(out), overwrite)
        return plan.run(self._model, data, fps=fps, progress=progress)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a bundle. `overwrite` allows replacing another bundle, and nothing else."""
        write_bundle(self._to_write().bundle(), Path(folder), overwrite=overwrite)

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
        return publish(self._to_write(), repo, private=private, license=license, credit=credit, limits=limits)

    @torch_thread_limit()
    def export(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write it as one ONNX graph, from a video's uint8 steps to the scores that `scan` gives them."""
        model = self._to_write()
        thresholds = model.thresholds
        from oddframe.model.onnx_file import export

        export(model.recipe, model.extractor, model.head, thresholds, Path(path), overwrite=overwrite)

    def check(self) -> None:
        """Raise now whatever building the model would raise later."""
        self._base.check()

    @property
    def _model(self) -> Model:
        """With the head's weights as the program has them now."""
        if self._lent_head is None or not self.trained:
            return self._base
        from oddframe.model.modules import edited_weights

        weights = edited_weights(self._lent_head, self._base.head.module)
        if weights is None:
            self._edited = None
        elif self._edited is None or weights_digest(weights) != weights_digest(self._edited.head.weights):
            if self._edited is None:
                log.warning(
                    "the head's weights have changed, so its metrics are dropped and its thresholds are 0.5; "
                    "`calibrate` chooses a new threshold"
                )
            self._edited = self._base.with_edited_head(weights)
        return self._edited or self._base

    def _replace_head(self, model: Model) -> None:
        self._base, self._lent_head, self._edited = model, None, None

    def _to_write(self) -> Model:
        if self._extractor_lent:
            from oddframe.model.modules import same_weights

            if not same_weights(self._extractor.module, self._extractor.lent):
                log.warning(
                    "`detector.extractor` is a copy, so the model is written without your changes to it; "
                    "`fit` trains the extractor if training.end_to_end is set"
                )
        return self._model

    @property
    def _extractor(self) -> FrozenExtractor:
        return self._base.extractor

    @property
    def _head(self) -> Head:
        return self._model.head

    def _source_names(self, paths: Paths) -> list[str]:
        paths = [paths] if isinstance(paths, str | Path) else list(paths)
        for path in paths:
            check_path(path, what="one of the paths", for_addresses="`watch` follows cameras")
        return [
            os.fspath(path) if source == Path(path) else str(source)  # a file keeps the spelling it was given in
            for path in paths
            for source in self._extractor.inputs.find(Path(path)) or [Path(path)]
        ]


def scan_all(
    detectors: Sequence[Detector], paths: Paths, **options: Unpack[ScanOptions]
) -> Iterator[tuple[Timeline, ...]]:
    """As `Detector.scan_all`, with one decode for several detectors. Each video has a timeline from each."""
    return scan_files(_trained(detectors), detectors[0]._source_names(paths), **options)


def watch(detectors: Sequence[Detector], cameras: Cameras, **options: Unpack[WatchOptions]) -> Watch:
    """As `Detector.watch`, with one connection and one decode of each camera for several detectors."""
    from oddframe.pipeline.live.watch import Watch

    return Watch(_trained(detectors), cameras, **options)


def _trained(detectors: Sequence[Detector]) -> list[Model]:
    """Their models, which must be able to share a source."""
    models = [replace(detector._model, name=detector.name) for detector in detectors]
    if not models or len({model.name for model in models}) < len(models):
        raise ConfigError("give one detector or more, each with a `name` of its own")
    for model in models:
        if model.manifest and len(models) > 1 and not model.extractor.inputs.has_frames:
            raise ConfigError(f'"{model.name}" reads files of features, so it cannot run beside another model')
    return models


def load(
    model: str | Path, *, settings: Mapping[str, Any] | None = None, device: str = "auto", precision: str | None = None
) -> Detector:
    """The detector for a name, a bundle folder, a recipe file or `hf://USER/REPO@REVISION`.

    `settings` change its recipe, as in `{"head.dropout": 0.3}`; a change to the extractor, the head, the labels or the
    window's length leaves it untrained. `device` is auto, cpu, cuda or cuda:N. `precision` is auto, float32,
    float16 or int8; by default, what ODDFRAME_PRECISION says, or auto.
    """
    detector = open_model(model, settings=settings, device=device, precision=precision)
    detector.check()
    return detector


def open_model(
    model: str | Path, *, settings: Mapping[str, Any] | None = None, device: str = "auto", precision: str | None = None
) -> Detector:
    """Like `load`, but nothing is built yet, and no backbone is downloaded."""
    place = locate(model)
    if isinstance(place, Path) and not place.is_dir():
        return Detector(Recipe.read(place).changed(settings or {}), name=str(model), device=device, precision=precision)
    bundle = fetch_bundle(place) if isinstance(place, Address) else read_bundle(place)
    try:
        stored = Recipe.parse(bundle.manifest.recipe)
    except ConfigError as error:
        raise BundleError(f"{model} has a recipe that cannot be used: {error}") from error
    recipe = stored.changed(settings or {})
    _require_plugins(model, bundle, stored, recipe)
    return Detector(recipe, name=str(model), bundle=bundle, device=device, precision=precision)


def _require_plugins(model: str | Path, bundle: Bundle, stored: Recipe, recipe: Recipe) -> None:
    """Scanning needs no loss."""
    catalog = installed()
    for kind in ("extractor", "head"):
        name, package = getattr(stored, kind).name, bundle.manifest.packages.get(kind)
        if package is None or name != getattr(recipe, kind).name or name in catalog.names(kind):
            continue
        if broken := [f"{plugin}: {why}" for plugin, why in catalog.broken.items() if f"({package} " in plugin]:
            advice = f"which is installed but broken: {broken[0]}"
        elif any(entry.distribution == package for entry in catalog.entries):
            advice = f"whose installed version lacks it: pip install --upgrade {package}"
        else:
            advice = f"which is not installed. If you trust its makers: pip install {package}"
        raise PluginError(f'{model} needs the {kind} "{name}" from the package {package}, {advice}')


def publish(
    model: Model, repo: str, *, private: bool, license: str | None, credit: str | None, limits: str | None
) -> str:
    fields = model.manifest.model_dump()
    fields["license"] = fields["license"] if license is None else license.lower()
    fields["limits"] = fields["limits"] if limits is None else limits
    if credit and credit not in fields["data"]["credit"]:  # what is there may be owed to others
        fields["data"]["credit"] = f"{credit} {fields['data']['credit']}".strip()
    manifest = checked_manifest(fields, where="nothing was published")
    return str(push_bundle(model.with_manifest(manifest).bundle(), repo, private=private))
