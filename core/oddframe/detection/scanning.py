"""A scan of files, from its options to its timelines and sinks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import TypedDict

from oddframe.detection.delivering import deliver
from oddframe.detection.scanner import Scanner
from oddframe.detection.timeline import Timeline
from oddframe.interfaces.sink import Sink
from oddframe.progress import Progress, silent
from oddframe.recordings.files import recording_of
from oddframe.video.reading import Reading
from oddframe.video.regions import checked_regions


class ScanOptions(TypedDict, total=False):
    fps: float | None
    threshold: float | None
    ignore: Iterable[Sequence[float]]
    quick: bool
    reuse: bool
    sinks: Sequence[Sink]
    progress: Progress


def scan_files(
    scanner: Scanner,
    names: Sequence[str],
    *,
    fps: float | None = None,
    threshold: float | None = None,
    ignore: Iterable[Sequence[float]] = (),
    quick: bool = False,
    reuse: bool = True,
    sinks: Sequence[Sink] = (),
    progress: Progress = silent,
) -> Iterator[Timeline]:
    """Wrong options raise at once, not when the first timeline is asked for."""
    reading, thresholds = Reading(fps, checked_regions(ignore), quick, reuse), scanner.thresholds(threshold)
    timelines = scanner.timelines(names, reading, thresholds, partial(progress, "scanning"))
    return (_delivered(timeline, scanner, thresholds, fps, sinks) for timeline in timelines)


def _delivered(
    timeline: Timeline, scanner: Scanner, thresholds: Mapping[str, float], fps: float | None, sinks: Sequence[Sink]
) -> Timeline:
    if sinks:
        path = Path(timeline.source)
        recording = None if scanner.extractor.reader else recording_of(path, fps)
        with closing(recording) if recording else nullcontext():
            source = scanner.source(
                timeline.source, thresholds, path=path, recording=recording, started_at=timeline.started_at
            )
            deliver(source, timeline, sinks)
    return timeline
