"""A scan on a cluster. Each worker runs the code of a plain scan, a file at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from oddframe.pipeline.cluster import Work, spread
from oddframe.pipeline.portable import PortableScanner
from oddframe.pipeline.runner import size_of
from oddframe.pipeline.scanner import Scanner
from oddframe.types.timeline import Timeline
from oddframe.video.inputs import ReadOptions


def timelines_from(
    address: str,
    scanner: Scanner,
    names: Sequence[str],
    reading: ReadOptions,
    thresholds: Mapping[str, float],
    progress: Callable[[float], None],
) -> Iterator[tuple[int, Timeline]]:
    """Each name's index and timeline, as they finish."""
    portable, paths = PortableScanner.of(scanner), [Path(name).absolute() for name in names]
    work = Work(
        partial(_in_worker, portable, reading, thresholds),
        lambda path, why: Timeline(str(path), scanner.model, error=why),
        portable.packages,
        gpu=scanner.extractor.device != "cpu",
    )
    sizes = list(map(size_of, paths))
    total, finished = sum(sizes), 0
    for index, timeline in spread(address, work, paths):
        finished += sizes[index]
        progress(finished / total)
        yield index, replace(timeline, source=names[index])


def _in_worker(
    portable: PortableScanner, reading: ReadOptions, thresholds: Mapping[str, float], device: str
) -> Callable[[Path], Timeline]:
    scanner = portable.on(device)

    def scan(path: Path) -> Timeline:
        (timeline,) = scanner.timelines([str(path)], reading, thresholds, lambda _: None)
        return timeline

    return scan
