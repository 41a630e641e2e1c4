"""Whether reusing features, or a quick scan, changes the default model's events on real footage.

    python bench/reuse.py CLIPS_CSV NORMAL_CSV

Each listed video is scanned with reuse and without. Then one second of each of some fights is played in a quarter of a
still picture, with sensor noise and a clock, between two keyframes; and the whole fight is played across some.
"""

import itertools
import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from oddframe import core
from oddframe.data.records import read_records
from recordings import FPS, Picture, as_filmed, encode, scene

RESULTS = Path(__file__).parent / "results" / "reuse.json"
WIDTH, HEIGHT, LEAD_S, EVERY = 640, 360, 16.5, 5
THRESHOLDS = (None, 0.5)  # so small and brief a fight seldom reaches the model's own


def planted(fight: Path, seconds: float) -> Iterator[Picture]:
    """The fight's first frame stands in a quarter of the picture before it, and again after it."""
    frames = [frame for frame in core.read_video(fight) if isinstance(frame, core.Frame)]
    pictures = [frame.to_array((WIDTH // 2, HEIGHT // 2)) for frame in frames]
    ends_s, ground = [frame.end_s for frame in frames], next(scene(WIDTH, HEIGHT, range(0)))
    for index in range(round((LEAD_S + 10) * FPS)):
        time_s = index / FPS - LEAD_S
        shown = int(np.searchsorted(ends_s, time_s)) if 0 <= time_s < min(seconds, ends_s[-1]) else 0
        ground[HEIGHT // 2 :, WIDTH // 2 :] = pictures[shown]
        yield ground


def compared(
    detector: core.Detector, videos: list[Path], thresholds: Sequence[float | None], *, quick: bool = False
) -> dict[str, float]:
    """With the events of a scan that decodes and computes everything."""
    events = same = 0
    extra, moved = 0, 0.0
    for threshold in thresholds:
        full, fast = (
            list(detector.scan_all(videos, threshold=threshold, reuse=reuse, quick=quick and reuse))
            for reuse in (False, True)
        )
        for exact, other in zip(full, fast, strict=True):
            pairs = itertools.product(exact.events, other.events)
            matched = sum(abs(a.start_s - b.start_s) < 0.31 and abs(a.end_s - b.end_s) < 0.31 for a, b in pairs)
            events, same, extra = events + len(exact.events), same + matched, extra + len(other.events) - matched
            moved = max(moved, abs((exact.score or 0) - (other.score or 0)))
    return {"videos": len(videos), "events": events, "same": same, "others": extra, "most_change": round(moved, 4)}


def main(clips_csv: str, normal_csv: str) -> None:
    detector, clips = core.load("cctv-fast"), read_records(clips_csv)
    results = {
        "as_they_are": compared(detector, [record.source for record in clips + read_records(normal_csv)], [None])
    }
    fights = [record.source for record in clips if record.label != core.NORMAL][::EVERY]
    for name, seconds in [("one_second", 1.0), ("whole", 5.0)]:
        with tempfile.TemporaryDirectory() as folder:
            videos = [Path(folder, fight.name) for fight in fights]
            for video, fight in zip(videos, fights, strict=True):
                encode(video, as_filmed(planted(fight, seconds)))
            results |= {
                name: compared(detector, videos, THRESHOLDS),
                f"{name}_quick": compared(detector, videos, THRESHOLDS, quick=True),
            }
    RESULTS.write_text("{\n" + ",\n".join(f'"{key}": {json.dumps(results[key])}' for key in results) + "\n}\n")
    print(RESULTS.read_text())


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
