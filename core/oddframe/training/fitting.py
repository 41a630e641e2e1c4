"""From prepared clips and one plan to a trained, measured model."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import torch

from oddframe import __version__
from oddframe.cache.store import cache_folder
from oddframe.data.clips import Clip
from oddframe.data.normal_footage import CachedFootage
from oddframe.data.splits import groups_of, warn_of_duplicates
from oddframe.evaluation.evaluation import Evaluation
from oddframe.evaluation.protocol import measure
from oddframe.evaluation.scoring import ClipScorer, targets_of
from oddframe.evaluation.thresholds import choose_thresholds
from oddframe.interfaces.dataset import Split
from oddframe.interfaces.head import NormalHead, TemporalHead
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.modules import build_head, build_loss, packages_of, weights_of
from oddframe.runtime.distributed import DistributedContext
from oddframe.training.learner import Learner, scoring_with
from oddframe.training.loop import TrainingState, train
from oddframe.training.preparing import Plan, Prepared
from oddframe.types.labels import NORMAL
from oddframe.types.progress import Progress
from oddframe.types.recipe import Recipe
from oddframe.video.low_rate import TOO_LOW
from oddframe_registry.bundle import Weights
from oddframe_registry.manifest import Manifest, TrainingData

log = logging.getLogger(__name__)

Splits = dict[str, list[Clip]]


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
    """The sources that could not be read, each with the reason."""


@dataclass(frozen=True)
class Fitted:
    manifest: Manifest
    extractor: FrozenExtractor
    head_weights: Weights
    report: TrainingReport
    checkpoint: Path

    def drop_checkpoint(self) -> None:
        """For when the result is safe."""
        with suppress(OSError):  # there is none, or the cache is read-only
            self.checkpoint.unlink()


def fit_plan(prepared: Prepared, plan: Plan, team: DistributedContext, progress: Progress) -> Fitted:
    recipe, assigned, twins = plan
    labels, extractor, failed = prepared.labels, prepared.extractor, prepared.failed
    warn_of_duplicates(twins, "the second of each pair is left out")
    splits: Splits = {
        name: [clip for clip, split in zip(prepared.clips, assigned, strict=True) if split == name]
        for name in get_args(Split)
        if name in assigned
    }
    checkpoint = cache_folder("runs") / f"{prepared.key(assigned, recipe)}.checkpoint"
    head, device = _first_head(prepared, recipe), extractor.device
    trained = extractor.to_train(recipe) if prepared.end_to_end else None
    if isinstance(head, NormalHead):
        normal = CachedFootage([clip for clip in splits.get("train", []) if clip.label == NORMAL], device)
        head.load_state_dict(team.on_rank_zero(lambda: _learnt(head.to(device), normal)))
        standing, scoring = TrainingState(), scoring_with(head, labels, recipe, device, team)
    else:
        learner = Learner(trained, head, build_loss(recipe, labels), recipe, device, team)
        standing = train(learner, splits["train"], splits["validation"], checkpoint=checkpoint, progress=progress)
        scoring = learner.scoring()

    thresholds = _thresholds(recipe, scoring, splits)
    before = prepared.start.manifest.data if prepared.start else extractor.taught_by
    inherited = set(before.fingerprints if before else ())
    measured = {
        name: replace(measure(part, scoring, thresholds, recipe.events, inherited), twins=twins, failed=failed)
        for name, part in splits.items()
        if name != "train"
    }
    manifest = Manifest(
        oddframe_version=__version__,
        recipe=recipe.model_dump(mode="json"),
        packages=packages_of(recipe),
        labels=list(labels.names),
        has_normal=labels.has_normal,
        extractor_trained=prepared.end_to_end or extractor.taught_by is not None,
        thresholds=thresholds,
        data=_learnt_from(prepared, splits, before),
        metrics={name: evaluation.figures for name, evaluation in measured.items()},
    )
    sources = {name: sorted({str(clip.source) for clip in part}) for name, part in splits.items()}
    # A video at too low a rate is all gap, and gaps are left out of training with a warning.
    unread = {source: reason for source, reason in failed.items() if not reason.startswith(TOO_LOW)}
    report = TrainingReport(
        sources, standing.epochs, standing.best_epoch, measured.get("validation"), measured.get("test"), unread
    )
    if trained is not None:
        extractor = FrozenExtractor(recipe, weights_of(trained), device, manifest.data)
    return Fitted(manifest, extractor, weights_of(head), report, checkpoint)


def _first_head(prepared: Prepared, recipe: Recipe) -> TemporalHead:
    """With the starting weights, but for those whose shape depends on the labels if they are other labels."""
    features, names = prepared.extractor.features, prepared.labels.names
    head = build_head(recipe, features, names, None)
    if start := prepared.start:
        weights, wider = start.weights, build_head(recipe, features, (*names, ""), None).state_dict()
        same = tuple(start.manifest.labels) == names
        wanted = {name: own for name, own in head.state_dict().items() if same or own.shape == wider[name].shape}
        kept = [name for name, own in wanted.items() if name in weights and weights[name].shape == own.shape]
        if len(kept) < len(wanted):
            log.warning("the trained head does not fit these settings, so training starts from random weights")
            return head
        head.load_state_dict({name: torch.tensor(weights[name]) for name in kept}, strict=False)
    return head


def _learnt(head: NormalHead, footage: CachedFootage) -> dict[str, torch.Tensor]:
    with torch.no_grad():
        head.learn(footage)
    return {name: values.cpu() for name, values in head.state_dict().items()}


def _thresholds(recipe: Recipe, scoring: ClipScorer, splits: Splits) -> dict[str, float]:
    labels, fixed = scoring.labels, recipe.training.threshold
    if fixed is not None or recipe.loss is None:  # a head that needs no loss puts its threshold at a logit of 0
        return dict.fromkeys(labels.names, 0.5 if fixed is None else fixed)
    clips = splits["validation"]
    return choose_thresholds(labels, targets_of(clips, labels.names), scoring.clip_scores(clips))


def _learnt_from(prepared: Prepared, splits: Splits, before: TrainingData | None) -> TrainingData:
    """`before` is what the weights that it started from had learned from."""
    learnt, credit = {clip.fingerprint for clip in splits["train"] + splits.get("validation", [])}, prepared.credit
    if before and before.credit not in credit:
        credit = f"{credit} It had learned from other data before: {before.credit}".strip()
    return TrainingData(
        clips={name: dict(sorted(Counter(clip.label for clip in part).items())) for name, part in splits.items()},
        groups=len(set(groups_of(prepared.clips))),
        fingerprints=sorted(learnt.union(before.fingerprints if before else ())),
        name=prepared.title,
        credit=credit,
    )
