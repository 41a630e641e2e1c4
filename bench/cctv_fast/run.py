"""Cross-validate `cctv-fast` by source, try it on footage with no incident, and train the head that ships.

    python bench/cctv_fast/run.py CLIPS_CSV NORMAL_CSV WORK [--ship]

CLIPS_CSV lists the CCTV fights and NORMAL_CSV other normal footage, each with a group for every source. WORK takes the
altered copies that it trains on, and each fold's model, so the same command resumes.
"""

import argparse
import json
import tomllib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import folds
import trials
from oddframe import core
from oddframe.data.feature_cache import identify
from oddframe.data.records import read_records
from oddframe.discovery.catalog import installed
from oddframe.model.extractor import FrozenExtractor
from oddframe_registry.bundle import read_bundle, write_bundle

RESULTS = Path(__file__).parents[1] / "results" / "cctv-fast.json"
CARD = tomllib.loads(Path(__file__).with_name("card.toml").read_text())
SEEDS = 3


def ship(trained: Path, records: list[core.Record], results: dict[str, Any]) -> None:
    """The manifest describes the footage itself, not its copies, and holds the settings for fine-tuning."""
    bundle = read_bundle(trained)
    recipe = core.Recipe.parse(bundle.manifest.recipe | {"training": CARD["training"]})
    extractor = FrozenExtractor(recipe, None, "cpu")
    data = {
        "name": "CCTV fights",
        "credit": CARD["credit"],
        "clips": {"train": dict(sorted(Counter(record.label for record in records).items()))},
        "groups": len({record.group for record in records}),
        "fingerprints": sorted(identify(record.source, extractor).fingerprint for record in records),
    }
    measured = {name: values[0] for name, values in results["clips"].items()}
    changes = {
        "recipe": recipe.model_dump(mode="json"),
        "data": bundle.manifest.data.model_copy(update=data),
        "thresholds": {"fight": results["threshold"]},
        "metrics": {"unseen sources, cross-validated": measured},
        "limits": CARD["limits"].format(**max(results["false alarms"], key=lambda seed: seed["alarms"])),
        "license": "apache-2.0",
    }
    folder = Path(installed().model("cctv-fast").path)
    write_bundle(replace(bundle, manifest=bundle.manifest.model_copy(update=changes)), folder, overwrite=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("clips", "normal", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--ship", action="store_true", help="replace the head in the package")
    arguments = parser.parse_args()
    clips, recordings, work = read_records(arguments.clips), read_records(arguments.normal), arguments.work
    copies = folds.copies_of(clips, recordings, work / "copies")
    models = [folds.out_of_fold(clips, recordings, copies, seed, work) for seed in range(SEEDS)]

    scores = np.array([trials.clip_scores(clips, each) for each in models])
    threshold, file = trials.threshold_for(clips, scores), work / "trial.mp4"
    normal, fights = ([clip for clip in clips if (clip.label == core.NORMAL) == wanted] for wanted in (True, False))
    longest = max(recordings, key=lambda recording: core.frame_times(recording.source)[-1])
    results = {
        "threshold": round(threshold, 4),
        "clips": trials.on_clips(clips, scores, threshold),
        "false alarms": [trials.false_alarms(recordings, each, threshold) for each in models],
        "mishaps": trials.mishaps(normal + recordings, models[0], threshold, file),
        "spliced": trials.spliced(fights, longest.source, models[0], threshold, file),
        "formats": trials.formats(clips[::6], models[0], threshold, file),
    }
    RESULTS.write_text(
        "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(results[key])}" for key in results) + "\n}\n"
    )
    print(RESULTS.read_text())
    if arguments.ship:
        ship(folds.train(clips + copies, 0, work / "all"), clips + recordings, results)


if __name__ == "__main__":
    main()
