"""Cross-validate the default model by source on the CCTV fights, and train the head that ships.

    python bench/accuracy.py CLIPS_CSV [--ship]

CLIPS_CSV has the columns path, label and group, with one group for each source.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from oddframe import core
from oddframe.discovery.catalog import installed
from oddframe.training.data import read_records
from oddframe_registry.bundle import read_bundle, write_bundle

RECIPE = Path(__file__).with_name("bilt-mobilenet.toml")
RESULTS = Path(__file__).with_name("results") / "accuracy.json"
SEEDS, FOLDS = range(5), 5
SHIPPED = "with changes"
VARIANTS = {SHIPPED: {}, "as in the paper": {"head.changes": False}}

CREDIT = (
    "Part of the Surveillance Camera Fight Dataset of Akti, Tataroglu and Ekenel (IPTA 2019; MIT licence, footage "
    "from YouTube). The frozen backbone is timm's MobileNetV3-Large, trained on ImageNet-1k (Apache-2.0)."
)
LIMITS = (
    "It responds mostly to people moving vigorously, and it misses fights and raises false alarms often: "
    "review its events, and do not take their absence for safety. Cuts and camera movement can raise events. It "
    "needs motion, so it finds nothing in a single frame, and was not measured below ten frames a second. The "
    f"cross-validated figures are means over {FOLDS} folds by source and {len(SEEDS)} seeds of this recipe; these "
    "weights are from seed 0. The head's settings were chosen on these same clips."
)


def cross_validate(records: list[core.Record], settings: dict[str, Any]) -> dict[str, Any]:
    """Every fold's checkpoint and threshold come from a validation part of its own training clips."""
    labels, groups = [record.label for record in records], [record.group for record in records]
    seeds, scores = [], []
    for seed in SEEDS:
        folds = []
        clips: dict[str, float] = {}
        for _, held in StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed).split(records, labels, groups):
            data = [replace(record, split="test" if index in held else None) for index, record in enumerate(records)]
            test = core.load(RECIPE, settings={**settings, "training.seed": seed}).fit(data).test
            assert test is not None
            quiet, false_alarms = test.confusion_matrix[0]
            folds.append({**test.figures, "false_alarm_rate": false_alarms / (quiet + false_alarms)})
            clips |= {clip.source: clip.score for clip in test.clips}
        seeds.append({name: np.mean([fold[name] or 0 for fold in folds]) for name in folds[0]})
        scores.append([clips[str(record.source)] for record in records])
    return {
        "mean": {name: round(float(np.mean([seed[name] for seed in seeds])), 3) for name in seeds[0]},
        "sd_over_seeds": {name: round(float(np.std([seed[name] for seed in seeds], ddof=1)), 3) for name in seeds[0]},
        **pooled_auc(np.array(labels) != core.NORMAL, np.array(scores), np.array(groups)),
    }


def pooled_auc(truth: Any, scores: Any, groups: Any) -> dict[str, Any]:
    """The AUC of all out-of-fold scores together, averaged over seeds, with a 95% interval from resampling sources."""
    rng = np.random.default_rng(0)
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    draws = [np.concatenate([members[at] for at in rng.integers(len(members), size=len(members))]) for _ in range(1000)]
    whole, *resampled = (
        np.mean([roc_auc_score(truth[drawn], seed[drawn]) for seed in scores]) for drawn in [slice(None), *draws]
    )
    return {"pooled_auc": round(float(whole), 3), "interval": np.quantile(resampled, [0.025, 0.975]).round(3).tolist()}


def ship(records: list[core.Record], measured: dict[str, float]) -> None:
    folder = installed().model("bilt-mobilenet").path
    detector = core.load(RECIPE)
    detector.fit(records)
    detector.save(folder, overwrite=True)
    bundle = read_bundle(folder)
    manifest = bundle.manifest.model_copy(
        update={
            "data": bundle.manifest.data.model_copy(update={"credit": CREDIT}),
            "metrics": {"unseen sources, cross-validated": measured, **bundle.manifest.metrics},
            "limits": LIMITS,
        }
    )
    write_bundle(replace(bundle, manifest=manifest), folder, overwrite=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--ship", action="store_true", help="replace the head in the package")
    arguments = parser.parse_args()
    records = read_records(arguments.clips)
    results = {name: cross_validate(records, settings) for name, settings in VARIANTS.items()}
    RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    print(RESULTS.read_text())
    if arguments.ship:
        ship(records, results[SHIPPED]["mean"])


if __name__ == "__main__":
    main()
