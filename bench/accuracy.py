"""Cross-validate BiLT's named models by source on the CCTV fights, and train the heads that ship.

    python bench/accuracy.py CLIPS_CSV [--ship] [MODEL]...

CLIPS_CSV has the columns path, label and group, with one group for each source.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from oddframe import core
from oddframe.data.records import read_records
from oddframe.discovery.catalog import installed
from oddframe_registry.bundle import read_bundle, write_bundle

RECIPE = installed().model("bilt-convnext-large").path  # the others differ only in their backbone
RESULTS = Path(__file__).with_name("results") / "accuracy.json"
SEEDS, FOLDS = 5, 5
BACKBONES = {
    "bilt-mobilenet": ("mobilenetv3_large_100.ra_in1k", "ImageNet-1k"),
    "bilt-densenet": ("densenet121.ra_in1k", "ImageNet-1k"),
    "bilt-convnext-tiny": ("convnext_tiny.fb_in22k_ft_in1k", "ImageNet-22k and 1k"),
    "bilt-vit": ("vit_base_patch16_224.augreg2_in21k_ft_in1k", "ImageNet-21k and 1k"),
}

CREDIT = (
    "Part of the Surveillance Camera Fight Dataset of Akti, Tataroglu and Ekenel (IPTA 2019; MIT licence, footage "
    "from YouTube). The frozen backbone is timm's {}, trained on {} (Apache-2.0)."
)
LIMITS = (
    "It responds mostly to people moving vigorously, and it misses fights and raises false alarms often: "
    "review its events, and do not take their absence for safety. Cuts and camera movement can raise events. It "
    "needs motion, so it finds nothing in a single frame, and was not measured below ten frames a second. The "
    f"cross-validated figures are means over {FOLDS} folds by source and {SEEDS} seeds of this recipe; these "
    "weights are from seed 0. The head's settings were chosen on these same clips, with MobileNet."
)


def cross_validate(records: list[core.Record], settings: dict[str, Any]) -> dict[str, Any]:
    """Every fold's checkpoint and threshold come from a validation part of its own training clips."""
    run = core.load(RECIPE, settings=settings).experiment(records, seeds=SEEDS, folds=FOLDS)
    rounded = json.loads(json.dumps(run.to_dict()["figures"]), parse_float=lambda text: round(float(text), 3))
    return {name: estimate for name, estimate in rounded.items() if name.startswith("video_")}


def ship(name: str, records: list[core.Record], measured: dict[str, Any]) -> None:
    folder = Path(installed().model(name).path)
    core.load(RECIPE, settings={"extractor.model": BACKBONES[name][0]}).fit(records, out=folder, overwrite=True)
    bundle = read_bundle(folder)
    means = {figure: estimate["mean"] for figure, estimate in measured.items()}
    data = {"name": "CCTV fights", "credit": CREDIT.format(*BACKBONES[name])}
    manifest = bundle.manifest.model_copy(
        update={
            "data": bundle.manifest.data.model_copy(update=data),
            "metrics": {"unseen sources, cross-validated": means, **bundle.manifest.metrics},
            "limits": LIMITS,
            "license": "apache-2.0",
        }
    )
    write_bundle(replace(bundle, manifest=manifest), folder, overwrite=True)


def record(name: str, figures: dict[str, Any]) -> None:
    results = json.loads(RESULTS.read_text()) | {name: figures}
    lines = (f"{json.dumps(name)}: {json.dumps(results[name])}" for name in sorted(results))
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(name, figures["video_auc"], flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("models", nargs="*", default=list(BACKBONES), help=f"of {', '.join(BACKBONES)}")
    parser.add_argument("--ship", action="store_true", help="replace the heads in the package")
    arguments = parser.parse_intermixed_args()
    records = read_records(arguments.clips)
    for name in arguments.models:
        settings = {"extractor.model": BACKBONES[name][0]}
        record(name, figures := cross_validate(records, settings))
        if arguments.ship:
            ship(name, records, figures)
        if name == "bilt-mobilenet":
            record(f"{name} without head.changes", cross_validate(records, settings | {"head.changes": False}))


if __name__ == "__main__":
    main()
