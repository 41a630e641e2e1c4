"""Evaluating a trained model on a data set, per clip."""

import logging
from dataclasses import replace
from types import SimpleNamespace

from oddframe.detection.network import FrozenExtractor, Head
from oddframe.errors import DataError
from oddframe.evaluation.metrics import Evaluation, measure
from oddframe.evaluation.scoring import peak_scores
from oddframe.interfaces.dataset import NORMAL
from oddframe.progress import Progress
from oddframe.recipe import Recipe
from oddframe.training.clips import load_clips
from oddframe.training.data import Data, read_records
from oddframe.training.splits import given_splits
from oddframe_registry.manifest import Manifest

log = logging.getLogger(__name__)


def evaluate(
    manifest: Manifest,
    recipe: Recipe,
    extractor: FrozenExtractor,
    head: Head,
    data: Data,
    *,
    fps: float | None,
    progress: Progress,
) -> Evaluation:
    records = read_records(data)
    # Paths stand in for the files' contents, since the other splits' videos need not be read, or be there.
    splits = given_splits([SimpleNamespace(**vars(record), digest=str(record.source.resolve())) for record in records])
    if name := next((name for name in ("test", "validation") if name in splits), None):
        log.info("measuring only the %s split", name)
        records = [record for record, split in zip(records, splits, strict=True) if split == name]
    known = [NORMAL, *manifest.labels]
    if unknown := sorted({record.label for record in records} - set(known)):
        raise DataError(f"the data has the labels {', '.join(unknown[:20])}; the model knows only {', '.join(known)}")

    clips, failed = load_clips(records, extractor, fps=fps, progress=progress)
    learnt = set(manifest.data.fingerprints)
    if seen := sum(clip.fingerprint in learnt for clip in clips):
        log.warning("the model was trained or validated on %d of these %d clips: the figures flatter", seen, len(clips))
    thresholds = {label: manifest.thresholds[label] for label in manifest.labels}
    evaluation = measure(clips, peak_scores(clips, head.scorer(), recipe.window), thresholds)
    return replace(evaluation, seen_in_training=seen, failed=failed)
