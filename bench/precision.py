"""Compare a backbone in int8 with itself in float32, by the accuracy that each gives on the same clips.

    python bench/precision.py --cctv CLIPS_CSV --crowd CLIPS_CSV [--steps N] [MODEL]...

Each CLIPS_CSV has the columns path, label and group. It needs a processor with VNNI. A clip is its middle few steps.
Probes are cross-validated by group, with the same folds for both precisions, and the shipped head scores every clip.
"""

import argparse
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from oddframe import core
from oddframe.cache.keys import cache_key, code_digest
from oddframe.cache.store import cache_folder
from oddframe.data.records import read_records
from oddframe.model.windows import pad
from oddframe.video.sampling import StepSampler
from oddframe_registry.files import replacing

RESULTS = Path(__file__).with_name("results") / "precision.json"
SEEDS, FOLDS = 20, 5
Array = NDArray[Any]


def load(model: str, precision: str) -> core.Detector:
    os.environ["ODDFRAME_PRECISION"] = precision
    detector = core.load(model, device="cpu")
    if detector._extractor.precision != precision:
        raise SystemExit(f"{model} does not run in {precision} here")
    return detector


def middle_steps(path: Path, sampling: core.Sampling, count: int) -> Array:
    sampler = StepSampler(sampling, reuse=False)
    frames = (item for item in core.read_video(path) if isinstance(item, core.Frame))
    steps = [*(step for frame in frames for step in sampler.push(frame)), *sampler.flush()]
    first = max(0, (len(steps) - count) // 2)
    return np.array([steps[min(place, len(steps) - 1)].pictures for place in range(first, first + count)])


def features(detector: core.Detector, paths: list[Path], count: int) -> Array:
    """[clips, count, 1, D]. They are kept, since they take nearly all of the time."""
    extractor, code = detector._extractor, [code_digest(f"oddframe.{part}") for part in ("runtime.int8", "video")]
    kept = cache_folder("precision") / f"{cache_key(extractor.key, code, list(map(str, paths)), count)}.npy"
    if not kept.exists():
        encoder = extractor.encoder
        with replacing(kept) as file:
            np.save(file, [encoder.run(middle_steps(path, encoder.sampling, count)) for path in paths])
    return np.asarray(np.load(kept))


def probed(full: Array, reduced: Array, truth: Array, groups: Array) -> dict[str, Array]:
    """Each clip's score while held out, [SEEDS, clips], for each pair of precisions to train and to score in."""
    # What the shipped heads see: the features, and how far they move between steps, which is what noise would spoil.
    full, reduced = (
        np.c_[each.mean(axis=(1, 2)), np.abs(np.diff(each, axis=1)).mean(axis=(1, 2))] for each in (full, reduced)
    )
    scores = {name: np.empty((SEEDS, len(truth))) for name in ("float32", "int8", "trained in float32, run in int8")}
    for seed in range(SEEDS):
        for train, test in StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed).split(full, truth, groups):
            on_full, on_reduced = (
                make_pipeline(StandardScaler(), LogisticRegression(C=0.01)).fit(each[train], truth[train])
                for each in (full, reduced)
            )
            pairs = [(on_full, full), (on_reduced, reduced), (on_full, reduced)]
            for own, (probe, given) in zip(scores.values(), pairs, strict=True):
                own[seed, test] = probe.predict_proba(given[test])[:, 1]
    return scores


def figures(scores: dict[str, Array], threshold: float, truth: Array, groups: Array) -> dict[str, Any]:
    """In points. The interval is of the paired change in accuracy, 95%, from drawing the groups again."""
    right = {name: 100 * ((own >= threshold) == truth).mean(axis=0) for name, own in scores.items()}
    sizes = np.bincount(groups)
    draws = np.random.default_rng(0).integers(len(sizes), size=(2000, len(sizes)))
    results: dict[str, Any] = {}
    for name, own in scores.items():
        found = {"accuracy": right[name].mean(), "auc": 100 * np.mean([roc_auc_score(truth, row) for row in own])}
        if name != "float32":
            change = right[name] - right["float32"]
            drawn = np.bincount(groups, change)[draws].sum(axis=1) / sizes[draws].sum(axis=1)
            found |= {"change": change.mean(), "interval": np.percentile(drawn, [2.5, 97.5])}
            found |= {
                "percent_of_answers_changed": 100 * np.mean((own >= threshold) != (scores["float32"] >= threshold))
            }
        results[name] = {figure: np.round(value, 2).tolist() for figure, value in found.items()}
    return results


def compare(model: str, clips: Path, count: int) -> dict[str, Any]:
    records = read_records(clips)
    truth = np.array([record.label != "normal" for record in records])
    groups = np.unique([str(record.group) for record in records], return_inverse=True)[1]
    detectors = {precision: load(model, precision) for precision in ("float32", "int8")}
    values = {name: features(each, [record.source for record in records], count) for name, each in detectors.items()}
    full, reduced = values.values()
    errors = np.linalg.norm(reduced - full, axis=-1) / np.linalg.norm(full, axis=-1)
    detector = detectors["float32"]
    scorer, (threshold,) = detector._head.scorer().scorer, detector.thresholds.values()
    shipped = {
        name: scorer(*pad(list(each), detector.recipe.window.steps))[None, :, 0, 0] for name, each in values.items()
    }
    return {
        "clips": len(records),
        "steps": count,
        "feature_error": {"median": round(float(np.median(errors)), 3), "most": round(float(errors.max()), 3)},
        "probe": figures(probed(full, reduced, truth, groups), 0.5, truth, groups),
        "shipped head": figures(shipped, threshold, truth, groups),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cctv", type=Path, required=True)
    parser.add_argument("--crowd", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=4, choices=range(2, 11), help="of each clip")
    parser.add_argument("models", nargs="*", default=["bilt-convnext-tiny", "bilt-vit"])
    arguments = parser.parse_args()
    for model in arguments.models:
        found = {name: compare(model, getattr(arguments, name), arguments.steps) for name in ("cctv", "crowd")}
        results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        RESULTS.write_text(json.dumps(results | {model: found}, indent=1) + "\n")
        print(model, json.dumps(found), flush=True)


if __name__ == "__main__":
    main()
