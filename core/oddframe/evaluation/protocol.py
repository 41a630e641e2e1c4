"""Evaluating a trained model on a data set, per clip."""

import logging
from dataclasses import replace

from oddframe.detection.network import FrozenExtractor, Head
from oddframe.errors import DataError
from oddframe.evaluation.metrics import Evaluation, measure
from oddframe.evaluation.scoring import peak_scores
from oddframe.interfaces.dataset import NORMAL
from oddframe.progress import Progress
from oddframe.recipe import Recipe
from oddframe.training.clips import load_clips
from oddframe.training.data import Data, read_records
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
    for split in ("test", "validation"):
        if sources := {record.source for record in records if record.split == split}:
            log.info("measuring the %d videos of the %s split", len(sources), split)
            records = [record for record in records if record.source in sources and record.split in (split, None)]
            break
    known = [NORMAL, *manifest.labels]
    if unknown := sorted({record.label for record in records} - set(known)):
        raise DataError(f"the data has the labels {', '.join(unknown[:20])}; the model knows only {', '.join(known)}")

    clips, failed = load_clips(records, extractor, recipe.window.steps, fps=fps, progress=progress)
    learnt = set(manifest.data.fingerprints)
    if seen := sum(clip.fingerprint in learnt for clip in clips):
        log.warning("the model was trained or validated on %d of these %d clips: the figures flatter", seen, len(clips))
    thresholds = {label: manifest.thresholds[label] for label in manifest.labels}
    evaluation = measure(clips, peak_scores(clips, head.scorer(), recipe.window), thresholds)
    return replace(evaluation, seen_in_training=seen, failed=failed)
