"""A scan of files, from its options to its timelines and sinks."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypedDict

from oddframe.cache.keys import cache_key, stamp_of
from oddframe.interfaces.sink import Sink
from oddframe.pipeline.cluster import check_address
from oddframe.pipeline.delivery import deliver
from oddframe.pipeline.ray_scans import timelines_from
from oddframe.pipeline.results import Results
from oddframe.pipeline.scanner import Scanner
from oddframe.pipeline.side_by_side import side_by_side
from oddframe.pipeline.start_times import StartTimes
from oddframe.types.errors import ConfigError, VideoError
from oddframe.types.progress import Progress, silent
from oddframe.types.timeline import Timeline
from oddframe.video.clips.recordings import recording_of
from oddframe.video.inputs import ReadOptions
from oddframe.video.regions import checked_regions
from oddframe.video.streams import split_stream, stream_names

log = logging.getLogger(__name__)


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
    reading = ReadOptions(fps, checked_regions(ignore), quick, reuse, keep_still=True)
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


Scan = Callable[[Sequence[str]], Iterator[tuple[int, Timeline]]]
"""Gives each name's index and timeline, in any order."""


def in_order(
    names: Sequence[str], scan: Scan, results: Results | None, files: Callable[[Path], list[Path]]
) -> Iterator[Timeline]:
    """`files` gives those that a source is read from. A failure is not kept, so the next run tries it again."""
    places: dict[int, Path] = {}
    kept: set[int] = set()
    if results:
        for index, name in enumerate(names):
            with suppress(OSError, VideoError):  # scanning it will say why
                # Before it is read: a file that grows meanwhile must not pass for done.
                stamp, (_, stream) = stamp_of(files(Path(name))), split_stream(Path(name))
                places[index] = results.path(name, stamp._replace(key=cache_key(stamp.key, stream)))
        kept = {index for index, place in places.items() if results.has(place)}
    left = [index for index in range(len(names)) if index not in kept]
    if kept:
        log.info("%d of %d videos were done in an earlier run", len(kept), len(names))

    found, early = scan([names[index] for index in left]), dict[int, Timeline]()
    for index, name in enumerate(names):
        while index not in kept and index not in early:
            at, timeline = next(found)
            if results and left[at] in places and not timeline.error:
                results.keep(places[left[at]], timeline)
            early[left[at]] = timeline
        yield results.read(places[index], name) if results and index in kept else early.pop(index)
    if left:
        next(found, None)  # lets it finish
