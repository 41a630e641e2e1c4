"""A whole scan on CUDA, in float16 and in float32, against a bare decode of the same 1080p recording.

    python bench/gpu_scan.py [--model NAME]... [--seconds N] [--out FILE]

It downloads nothing. Without a GPU, a package or a model's backbone, it says so and goes on or ends with status 0.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

PACKAGES = ("oddframe", "av", "huggingface_hub", "numpy", "onnxruntime", "pydantic", "timm", "torch")


def what_is_missing(device: str) -> str | None:
    if absent := [name for name in PACKAGES if not any(metadata.distributions(name=name))]:
        return f"it needs {', '.join(absent)}; `make setup` installs them"
    import torch

    return None if device == "cpu" or torch.cuda.is_available() else "there is no CUDA device"


def fastest_s(call: Callable[[], object]) -> float:
    times_s = []
    for _ in range(2):
        start_s = time.perf_counter()
        call()
        times_s.append(time.perf_counter() - start_s)
    return round(min(times_s), 3)


def measure(model: str, device: str, path: Path, decode_s: float) -> dict[str, Any]:
    from oddframe import core

    found, scores = {}, []
    for asked in ("float32", "auto"):
        os.environ["ODDFRAME_PRECISION"] = asked
        detector = core.load(model, device=device)
        scores.append(detector.scan(path).scores)  # which also warms it up
        scan_s = fastest_s(partial(detector.scan, path))
        found[asked] = {
            "precision": detector._extractor.precision,
            "scan_s": scan_s,
            "times_a_bare_decode": round(scan_s / decode_s, 2),
            "most_change_in_a_score": float(abs(scores[-1] - scores[0]).max()),
        }
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", action="append", help="by default cctv-fast, bilt-mobilenet and bilt-vit")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--height", type=int, default=1080)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"], help="cpu is for trying the script")
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"  # read as the Hub's client is imported
    if missing := what_is_missing(arguments.device):
        print(f"The end-to-end scan is not measured: {missing}.")
        return
    from oddframe import core
    from peers import bare
    from recordings import Footage

    with tempfile.TemporaryDirectory() as folder:
        path = Footage(arguments.height, arguments.seconds).file(Path(folder))
        results: dict[str, Any] = {"device": arguments.device, "height": arguments.height, "seconds": arguments.seconds}
        results["bare_decode_s"] = decode_s = fastest_s(partial(bare, str(path)))
        for model in arguments.model or ["cctv-fast", "bilt-mobilenet", "bilt-vit"]:
            try:
                results[model] = measure(model, arguments.device, path, decode_s)
            except core.DownloadError:
                print(f"{model} is not measured: its backbone is not in the Hub's cache; one scan puts it there.")
    print(text := json.dumps(results, indent=1))
    if arguments.out:
        arguments.out.write_text(text + "\n")


if __name__ == "__main__":
    main()
