"""What the default model finds at each frame rate, and which clips get a gap for too low a rate.

    python bench/low_rate.py [--gaps-only] FOLDER...

Clips in a folder called `fight`, in any letter case, are fights. A lower rate drops frames, and the frames are then
either left apart or repeated to 25 a second. Nothing is encoded again.
"""

import bisect
import sys
from collections import Counter
from pathlib import Path

import av
import numpy as np
import torch

from oddframe import core
from oddframe.video.finder import find_videos
from oddframe.video.low_rate import LowRateFilter
from oddframe.video.sampling import StepSampler

RATES = (None, 15, 12, 8, 6, 5, 4, 3, 2, 1)


def shrunk(path: Path, sampling: core.Sampling) -> list[core.Frame]:
    size, frames = (sampling.width, sampling.height), core.read_video(path)
    return [
        core.Frame(each.start_s, each.end_s, av.VideoFrame.from_ndarray(each.to_array(size, grey=True)[..., 0], "gray"))
        for each in frames
        if isinstance(each, core.Frame)
    ]


def at_rate(frames: list[core.Frame], fps: int) -> list[core.Frame]:
    starts_s = [frame.start_s for frame in frames]
    return [
        core.Frame(at / fps, (at + 1) / fps, frames[bisect.bisect_right(starts_s, at / fps + 1e-3) - 1].image)
        for at in range(max(1, round(frames[-1].end_s * fps)))
    ]


def has_gap(frames: list[core.Frame], sampling: core.Sampling) -> bool:
    sampler = LowRateFilter(StepSampler(sampling))
    items = [*(item for frame in frames for item in sampler.push(frame)), *sampler.flush()]
    return any(isinstance(item, core.Gap) for item in items)


@torch.inference_mode()
def reaches_threshold(frames: list[core.Frame], detector: core.Detector) -> bool:
    """If it is scored whatever its rate."""
    sampler = StepSampler(detector.extractor.sampling)
    steps = [*(step for frame in frames for step in sampler.push(frame)), *sampler.flush()]
    features = detector.extractor.eval()(torch.from_numpy(np.array([step.pictures for step in steps])))[None]
    logits = detector.head.eval()(features, torch.ones(features.shape[:2], dtype=torch.bool))[1]
    return float(logits.sigmoid().max()) >= detector.thresholds["fight"]


def main(*arguments: str) -> None:
    detector = core.load("cctv-fast", device="cpu")
    sampling, counts = detector.extractor.sampling, {fps: Counter[str]() for fps in RATES}
    for path in (path for folder in arguments if folder != "--gaps-only" for path in find_videos(Path(folder))):
        kind, own = "fights" if path.parent.name.lower() == "fight" else "others", shrunk(path, sampling)
        for fps, count in counts.items():
            frames = at_rate(own, fps) if fps else own
            count[kind] += 1
            count[f"{kind} with a gap"] += has_gap(frames, sampling)
            count[f"{kind} with a gap, repeated"] += has_gap(at_rate(frames, 25), sampling)
            if kind == "fights" and "--gaps-only" not in arguments:
                count["fights found"] += reaches_threshold(frames, detector)
    for fps, count in counts.items():
        print(fps or "own", dict(sorted(count.items())))


if __name__ == "__main__":
    main(*sys.argv[1:])
