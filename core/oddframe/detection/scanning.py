"""A scan of files, from its options to its timelines and sinks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypedDict

from oddframe.cluster.connecting import check_address
from oddframe.cluster.scans import timelines_from
from oddframe.detection.delivering import deliver
from oddframe.detection.resuming import in_order
from oddframe.detection.scanner import Scanner
from oddframe.detection.side_by_side import side_by_side
from oddframe.detection.start_times import StartTimes
from oddframe.detection.timeline import Timeline
from oddframe.errors import ConfigError
from oddframe.interfaces.sink import Sink
from oddframe.progress import Progress, silent
from oddframe.recordings.files import recording_of
from oddframe.storage.results import Results
from oddframe.video.reading import Reading
from oddframe.video.regions import checked_regions


class ScanOptions(TypedDict, total=False):
    fps: float | None
    threshold: float | None
    ignore: Iterable[Sequence[float]]
    quick: bool
    reuse: bool
    start_time: datetime | str | None
    out: str | Path | None
    ray: str | None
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
    start_time: datetime | str | None = None,
    out: str | Path | None = None,
    ray: str | None = None,
    sinks: Sequence[Sink] = (),
    progress: Progress = silent,
) -> Iterator[Timeline]:
    """Wrong options raise at once, not when the first timeline is asked for."""
    reading, thresholds = Reading(fps, checked_regions(ignore), quick, reuse), scanner.thresholds(threshold)
    start_times, report = StartTimes(start_time, len(names)), partial(progress, "scanning")
    if ray is not None:
        check_address(ray)
    if out == "":  # an unset variable in a script
        raise ConfigError("the folder for results is an empty path")
    results = None if out is None else Results(Path(out), scanner.model, scanner.key(reading, thresholds))

    def scan(left: Sequence[str]) -> Iterator[tuple[int, Timeline]]:
        if ray is None:
            return side_by_side(scanner, left, reading, thresholds, report)
        return timelines_from(ray, scanner, left, reading, thresholds, report)

    timelines = map(start_times.dated, in_order(names, scan, results, scanner.files))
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
