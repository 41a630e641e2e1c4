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
from oddframe.errors import ConfigError, VideoError
from oddframe.interfaces.sink import Sink
from oddframe.progress import Progress, silent
from oddframe.recordings.files import recording_of
from oddframe.storage.results import Results
from oddframe.video.reading import Reading
from oddframe.video.regions import checked_regions
from oddframe.video.streams import stream_names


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
    each_stream: bool = True,
) -> Iterator[Timeline]:
    """Wrong options raise at once, not when the first timeline is asked for."""
    reading = Reading(fps, checked_regions(ignore), quick, reuse, keep_still=True)
    thresholds, start_times = scanner.thresholds(threshold), StartTimes(start_time, len(names))
    if ray is not None:
        check_address(ray)
    if out == "":  # an unset variable in a script
        raise ConfigError("the folder for results is an empty path")
    results = None if out is None else Results(Path(out), scanner.model, scanner.key(reading, thresholds))

    def scan(stage: str, left: Sequence[str]) -> Iterator[tuple[int, Timeline]]:
        if ray is None:
            return side_by_side(scanner, left, reading, thresholds, partial(progress, stage))
        return timelines_from(ray, scanner, left, reading, thresholds, partial(progress, stage))

    def timelines() -> Iterator[Timeline]:
        streams: list[str] = []
        for timeline in in_order(names, partial(scan, "scanning"), results, scanner.files):
            if timeline.streams == 1:
                yield timeline
            elif each_stream:
                streams += stream_names(timeline.source, timeline.streams)
            else:
                raise VideoError(f"{timeline.source}: {timeline.error}; `scan_all` gives a timeline for each")
        # They come last: to know of them sooner, every file would have to be opened twice.
        if streams:
            yield from in_order(streams, partial(scan, "scanning streams"), results, scanner.files)

    return (_delivered(start_times.dated(each), scanner, thresholds, fps, sinks) for each in timelines())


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
