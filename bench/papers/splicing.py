"""Minute-long recordings made of short real clips, with one label each; only the test ones also have times."""

import csv
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from oddframe import core
from oddframe.data.records import read_records

LENGTH_S, FPS, SIZE = 60, 25, (320, 240)
SIDES = {"train": (0.55, 60), "validation": (0.15, 16), "test": (0.3, 30)}  # share of the groups, and recordings
MOST_INCIDENT_CLIPS = 3


def spliced(clips_csv: Path, folder: Path) -> Path:
    """The list of the recordings, made now if need be. Clips recur within a split, and no group is in two."""
    listed = folder / "recordings.csv"
    if listed.exists():
        return listed
    folder.mkdir(parents=True, exist_ok=True)
    records, rng = read_records(clips_csv), np.random.default_rng(0)
    groups = rng.permutation(sorted({str(record.group) for record in records}))
    edges = np.cumsum([share for share, _ in SIDES.values()])[:-1] * len(groups)
    rows: list[list[object]] = [["path", "label", "split", "start", "end"]]
    for (split, (_, count)), own in zip(SIDES.items(), np.split(groups, edges.astype(int)), strict=True):
        normal, incidents = (
            _endless([each for each in records if each.group in own and (each.label == core.NORMAL) == wanted], rng)
            for wanted in (True, False)
        )
        for index in range(count):
            name = f"{split}-{index:02}.mp4"
            incident = [next(incidents) for _ in range(rng.integers(MOST_INCIDENT_CLIPS) + 1 if index % 2 else 0)]
            times_s = _write(folder / name, normal, incident, rng.uniform(3, LENGTH_S - 15))
            label = incident[0].label if incident else core.NORMAL
            rows.append([name, label, split, *(times_s if incident and split == "test" else ("", ""))])
    with listed.with_suffix(".partial").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return listed.with_suffix(".partial").replace(listed)


def _endless(records: list[core.Record], rng: np.random.Generator) -> Iterator[core.Record]:
    while True:
        yield from (records[at] for at in rng.permutation(len(records)))


def _write(path: Path, normal: Iterator[core.Record], incident: list[core.Record], after_s: float) -> list[float]:
    """Gives the incident's start and end. Normal recordings have as many cuts, so a cut gives nothing away."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options={"preset": "ultrafast", "crf": "20"})
        stream.codec_context.width, stream.codec_context.height = SIZE
        written = 0

        def append(record: core.Record) -> None:
            nonlocal written
            first = written
            for frame in core.read_video(record.source):
                if isinstance(frame, core.Gap):
                    continue
                image = av.VideoFrame.from_ndarray(frame.to_array(SIZE), format="rgb24")
                while (written - first + 0.5) / FPS < frame.end_s and written < LENGTH_S * FPS:
                    image.pts, written = written, written + 1
                    container.mux(stream.encode(image))

        times_s: list[float] = []
        while written < LENGTH_S * FPS:
            if incident and not times_s and written >= after_s * FPS:
                times_s.append(written / FPS)
                for record in incident:
                    append(record)
                times_s.append(written / FPS)
            else:
                append(next(normal))
        container.mux(stream.encode(None))
    return times_s
