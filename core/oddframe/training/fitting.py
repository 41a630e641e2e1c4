"""From records to a trained model: the footage is prepared once, and trained on with any seed or split."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import NamedTuple, get_args

import torch

from oddframe import __version__
from oddframe.detection.model import Model
from oddframe.detection.modules import build_head, build_loss, packages_of, weights_of
from oddframe.detection.network import FrozenExtractor
from oddframe.discovery.catalog import installed
from oddframe.errors import ConfigError, DataError
from oddframe.evaluation.metrics import Evaluation
from oddframe.evaluation.protocol import measure
from oddframe.evaluation.scoring import Scoring, targets_of
from oddframe.evaluation.thresholds import choose_thresholds
from oddframe.interfaces.dataset import NORMAL, Split
from oddframe.interfaces.head import NormalHead, TemporalHead, TextHead
from oddframe.interfaces.labels import Labels
from oddframe.interfaces.loss import BagLoss
from oddframe.progress import Progress
from oddframe.recipe import Recipe
from oddframe.runtime.cache import cache_folder, cache_key
from oddframe.runtime.eager import Eager, StepScores
from oddframe.runtime.fingerprints import code_digest, weights_digest
from oddframe.training.clips import Clip, load_clips
from oddframe.training.data import Data, labels_of, read_records, title_and_credit
from oddframe.training.learner import Learner
from oddframe.training.loop import Standing, train
from oddframe.training.normal_footage import ANOMALY, CachedFootage, read_with_normal
from oddframe.training.splits import assign_splits, groups_of, say_twins, without_twins
from oddframe.video.video import check_fps
from oddframe_registry.bundle import Weights
from oddframe_registry.manifest import Manifest, TrainingData

log = logging.getLogger(__name__)

_TRIMMED_S = 30  # clips of incidents that are longer than this probably hold normal footage too


@dataclass(frozen=True)
class TrainingReport:
    splits: dict[str, list[str]]
    """The sources in each split."""
    epochs: int
    best_epoch: int
    validation: Evaluation | None
    """These videos chose the checkpoint and the thresholds, so their figures flatter. None if all were normal."""
    test: Evaluation | None
    failed: dict[str, str]
    """The sources that were left out, each with the reason."""


class Plan(NamedTuple):
    recipe: Recipe
    splits: list[Split | None]
    """Each clip's, or None if it is left out as the twin of a held-out one."""
    twins: dict[str, str]


@dataclass(frozen=True)
class Fitted:
    manifest: Manifest
    extractor: FrozenExtractor
    head_weights: Weights
    report: TrainingReport
    checkpoint: Path
    """To delete once the result is safe."""


class Trainer:
    """If the result is to be `measured`, the data needs incidents."""

    def __init__(self, model: Model, data: Data, *, fps: float | None, progress: Progress, measured: bool) -> None:
        recipe, extractor, start = model.recipe, model.extractor, model.start()
        check_fps(fps)
        kind = installed().component("head", recipe.head.name)
        if issubclass(kind, TextHead):
            raise ConfigError(f'the head "{recipe.head.name}" is not trained: give it words, with `scan --find`')
        loss = None
        if issubclass(kind, NormalHead):
            records, self.labels = read_with_normal(data, extractor), Labels((ANOMALY,))
        else:
            records = read_records(data)
            self.labels = labels_of(records, exclusive=recipe.labels.exclusive)
            loss = build_loss(recipe, self.labels)
        self._only_normal = all(record.label == NORMAL for record in records)
        if self._only_normal and measured:
            raise DataError("a run is for measuring, and the data has no incident to measure with")
        self._extractor = extractor = extractor.suited_to(records, fps)
        self._end_to_end = loss is not None and _trains_extractor(recipe, extractor)
        self._start = start if loss is not None else None
        self._before = self._start.manifest.data if self._start else extractor.taught_by
        self._title, self._credit = title_and_credit(data)
        if self._before and self._before.credit not in self._credit:
            self._credit = f"{self._credit} It had learned from other data before: {self._before.credit}".strip()
        parts = {
            "extractor": extractor.part,
            "head": recipe.head.as_built(build_head(recipe, extractor.features, self.labels.names, None).config),
            "loss": recipe.loss.as_built(loss.config) if recipe.loss and loss is not None else None,
        }
        self.recipe = recipe.model_copy(update=parts)

        self.clips, self.failed = load_clips(records, extractor, fps=fps, progress=progress, pixels=self._end_to_end)
        needed = {NORMAL} if self._only_normal else set(self.labels.classes)
        if absent := sorted(needed - {clip.label for clip in self.clips}):
            raise DataError(f'there is no readable footage labelled "{absent[0]}" to train on')
        self.clips.sort(key=lambda clip: (clip.fingerprint, clip.start_s, clip.label))  # names and order change nothing
        if self.labels.has_normal and loss is not None and not isinstance(loss, BagLoss):
            _warn_of_weak_labels(self.clips)

    def key(self, splits: Sequence[Split | None], recipe: Recipe) -> str:
        """Stands for everything that decides the result of training with these splits of the clips."""
        code = [code_digest(installed().package(kind, part.name)) for kind, part in recipe.parts.items()]
        clips = [(clip.video.name, clip.label, clip.start_s, clip.end_s, clip.group) for clip in self.clips]
        start = self._start and weights_digest(self._start.weights)
        return cache_key(recipe.model_dump(mode="json"), self._extractor.key, start, code, clips, splits)

    def plan(self, seed: int, test: Collection[int] | None = None) -> Plan:
        """`test` are the indices of the clips to keep out, in place of any splits that the data gives."""
        recipe, clips = self.recipe.changed({"training.seed": seed}), self.clips
        if self._only_normal:  # there is nothing to choose or to measure
            return Plan(recipe, [None if clip.split == "test" else "train" for clip in clips], {})
        if test is not None:
            clips = [replace(clip, split="test" if at in test else None) for at, clip in enumerate(clips)]
        kept, twins = without_twins(clips)
        assigned = dict(zip(kept, assign_splits([clips[at] for at in kept], recipe.training), strict=True))
        return Plan(recipe, [assigned.get(at) for at in range(len(clips))], twins)

    def fit(self, plan: Plan, progress: Progress) -> Fitted:
        recipe, assigned, twins = plan
        say_twins(twins, "the second of each pair is left out")
        splits = {
            name: [clip for clip, split in zip(self.clips, assigned, strict=True) if split == name]
            for name in get_args(Split)
            if name in assigned
        }
        checkpoint = cache_folder("runs") / f"{self.key(assigned, recipe)}.checkpoint"
        head, device = self._new_head(recipe), self._extractor.device
        trained = self._extractor.to_train(recipe) if self._end_to_end else None
        if isinstance(head, NormalHead):
            with torch.no_grad():
                head.to(device).learn(
                    CachedFootage([clip for clip in splits.get("train", []) if clip.label == NORMAL], device)
                )
            standing, scoring = (
                Standing(),
                Scoring(Eager(StepScores(head, self.labels), device), recipe.window, self.labels),
            )
        else:
            learner = Learner(trained, head, build_loss(recipe, self.labels), recipe, device)
            standing = train(learner, splits["train"], splits["validation"], checkpoint=checkpoint, progress=progress)
            scoring = learner.scoring()

        if recipe.training.threshold is not None:
            thresholds = dict.fromkeys(self.labels.names, recipe.training.threshold)
        elif isinstance(head, NormalHead):
            thresholds = dict.fromkeys(self.labels.names, 0.5)
        else:
            truth = targets_of(splits["validation"], self.labels.names)
            thresholds = choose_thresholds(self.labels, truth, scoring.clip_scores(splits["validation"]))
        inherited = set(self._before.fingerprints if self._before else ())
        measured = {
            name: replace(measure(part, scoring, thresholds, recipe.events, inherited), twins=twins, failed=self.failed)
            for name, part in splits.items()
            if name != "train"
        }
        learnt = inherited | {clip.fingerprint for clip in splits["train"] + splits.get("validation", [])}
        manifest = Manifest(
            oddframe_version=__version__,
            recipe=recipe.model_dump(mode="json"),
            packages=packages_of(recipe),
            labels=list(self.labels.names),
            has_normal=self.labels.has_normal,
            extractor_trained=self._end_to_end or self._extractor.taught_by is not None,
            thresholds=thresholds,
            data=TrainingData(
                clips={
                    name: dict(sorted(Counter(clip.label for clip in part).items())) for name, part in splits.items()
                },
                groups=len(set(groups_of(self.clips))),
                fingerprints=sorted(learnt),
                name=self._title,
                credit=self._credit,
            ),
            metrics={name: evaluation.figures for name, evaluation in measured.items()},
        )
        sources = {name: sorted({str(clip.source) for clip in part}) for name, part in splits.items()}
        report = TrainingReport(
            sources, standing.epochs, standing.best_epoch, measured.get("validation"), measured.get("test"), self.failed
        )
        extractor = self._extractor
        if trained is not None:
            extractor = FrozenExtractor(recipe, weights_of(trained), device, manifest.data)
        return Fitted(manifest, extractor, weights_of(head), report, checkpoint)

    def _new_head(self, recipe: Recipe) -> TemporalHead:
        """With the starting weights, but for those whose shape depends on the labels if they are other labels."""
        features, names = self._extractor.features, self.labels.names
        head = build_head(recipe, features, names, None)
        if self._start:
            weights, wider = self._start.weights, build_head(recipe, features, (*names, ""), None).state_dict()
            same = tuple(self._start.manifest.labels) == names
            wanted = {name: own for name, own in head.state_dict().items() if same or own.shape == wider[name].shape}
            kept = [name for name, own in wanted.items() if name in weights and weights[name].shape == own.shape]
            if len(kept) < len(wanted):
                log.warning("the trained head does not fit these settings, so training starts from random weights")
                return head
            head.load_state_dict({name: torch.tensor(weights[name]) for name in kept}, strict=False)
        return head


def _trains_extractor(recipe: Recipe, extractor: FrozenExtractor) -> bool:
    asked, module, name = recipe.training.end_to_end, extractor.module, recipe.extractor.name
    if asked is False and not (module.pretrained or extractor.taught_by):
        raise ConfigError(f'the extractor "{name}" has only random weights, so training.end_to_end cannot be false')
    if asked and not list(module.parameters()):
        raise ConfigError(f'the extractor "{name}" has no weights, so training.end_to_end cannot be true')
    return not module.pretrained if asked is None else asked


def _warn_of_weak_labels(clips: list[Clip]) -> None:
    whole = [clip for clip in clips if clip.label != NORMAL and not clip.whole.stretches[0].record.intervals_s]
    if whole and (length_s := median(clip.end_s - clip.start_s for clip in whole)) > _TRIMMED_S:
        log.warning(
            "the videos of incidents are about %.0f s long, and this loss takes every moment of them for the "
            "incident. If it fills only a part, give its times, or train with --set loss.name=top-k",
            length_s,
        )
