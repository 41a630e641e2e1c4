"""One training run, from records to a manifest and a head's weights."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from oddframe import __version__
from oddframe.detection.modules import build_head, build_loss, weights_of
from oddframe.detection.network import FrozenExtractor
from oddframe.discovery.catalog import installed
from oddframe.errors import DataError
from oddframe.evaluation.metrics import Evaluation, measure
from oddframe.evaluation.scoring import peak_scores, targets_of
from oddframe.evaluation.thresholds import balanced_threshold
from oddframe.interfaces.dataset import NORMAL, Split
from oddframe.progress import Progress
from oddframe.recipe import Recipe
from oddframe.runtime.cache import cache_folder, cache_key
from oddframe.runtime.eager import Eager, StepScores
from oddframe.runtime.fingerprints import code_digest
from oddframe.training.clips import load_clips
from oddframe.training.data import Data, incident_labels, read_records
from oddframe.training.loop import train_head
from oddframe.training.splits import assign_splits, groups_of
from oddframe_registry.bundle import Weights
from oddframe_registry.manifest import Manifest, TrainingData


@dataclass(frozen=True)
class TrainingReport:
    splits: dict[str, list[str]]
    """The sources in each split."""
    epochs: int
    best_epoch: int
    validation: Evaluation
    """These clips chose the checkpoint and the thresholds, so the figures on them flatter."""
    test: Evaluation | None
    failed: dict[str, str]
    """The sources that were left out, each with the reason."""


@dataclass(frozen=True)
class Run:
    manifest: Manifest
    weights: Weights
    report: TrainingReport
    checkpoint: Path
    """To delete once the result is safe."""


def fit(
    recipe: Recipe, extractor: FrozenExtractor, data: Data, device: str, *, fps: float | None, progress: Progress
) -> Run:
    records = read_records(data)
    labels = incident_labels(records)
    loss = build_loss(recipe)
    head = build_head(recipe, extractor.features, labels, None)
    parts = {
        "extractor": extractor.part,
        "head": recipe.head.as_built(head.config),
        "loss": recipe.loss.as_built(loss.config),
    }
    resolved = recipe.model_copy(update=parts).model_dump(mode="json")

    clips, failed = load_clips(records, extractor, fps=fps, progress=progress)
    if absent := sorted({NORMAL, *labels} - {clip.label for clip in clips}):
        raise DataError(f'there is no readable footage labelled "{absent[0]}" to train on')
    clips.sort(key=lambda clip: (clip.digest, clip.start_s, clip.label))  # names and order then change nothing
    assigned = assign_splits(clips, recipe.training)
    splits = {
        name: [clip for clip, split in zip(clips, assigned, strict=True) if split == name]
        for name in get_args(Split)
        if name in assigned
    }
    train, validation = splits["train"], splits["validation"]

    run = cache_key(
        resolved,
        [code_digest(installed().package(kind, resolved[kind]["name"])) for kind in ("head", "loss")],
        [[(str(clip.video.path), clip.label, clip.start_s, clip.end_s) for clip in part] for part in splits.values()],
    )
    checkpoint = cache_folder("runs") / f"{run}.checkpoint"
    standing = train_head(
        head, loss, train, validation, recipe, device=device, checkpoint=checkpoint, progress=progress
    )

    scorer = Eager(StepScores(head), device)
    scores = {name: peak_scores(part, scorer, recipe.window) for name, part in splits.items() if name != "train"}
    columns = zip(labels, targets_of(validation, labels).T, scores["validation"].T, strict=True)
    thresholds = {label: balanced_threshold(truth, values) for label, truth, values in columns}
    measured = {name: measure(splits[name], values, thresholds) for name, values in scores.items()}
    manifest = Manifest(
        oddframe_version=__version__,
        recipe=resolved,
        labels=list(labels),
        thresholds=thresholds,
        data=TrainingData(
            clips={name: dict(sorted(Counter(clip.label for clip in part).items())) for name, part in splits.items()},
            groups=len(set(groups_of(clips))),
            fingerprints=sorted({clip.fingerprint for clip in train + validation}),
        ),
        metrics={name: evaluation.figures for name, evaluation in measured.items()},
    )
    sources = {name: sorted({str(clip.source) for clip in part}) for name, part in splits.items()}
    report = TrainingReport(
        sources, standing.epochs, standing.best_epoch, measured["validation"], measured.get("test"), failed
    )
    return Run(manifest, weights_of(head), report, checkpoint)
