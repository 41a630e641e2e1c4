"""Scanning several files at once. A decoder's threads wait for each other, and those of two files do not."""

import itertools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

from oddframe.pipeline.runner import size_of
from oddframe.pipeline.scanner import Scanner
from oddframe.runtime.graphs import Graph
from oddframe.types.machine import cores
from oddframe.types.timeline import Timeline
from oddframe.video.inputs import ReadOptions

_MOST_AT_ONCE = 4  # more would only wait for Python's lock
_RUN_BYTES, _RUN_FILES = 2**21, 16  # short files that follow each other are one job, and share batches
_PROGRESS_S = 0.1


def side_by_side(
    scanner: Scanner,
    names: Sequence[str],
    reading: ReadOptions,
    thresholds: Mapping[str, float],
    progress: Callable[[float], None],
) -> Iterator[tuple[int, Timeline]]:
    """Each name's index and timeline, as they finish. `progress` is called on this thread alone."""
    sizes = [size_of(Path(name)) for name in names]
    runs = list(_runs(sizes))
    at_once = min(cores(), len(runs), _MOST_AT_ONCE)
    if at_once < 2 or not _compiled(scanner):
        yield from enumerate(scanner.timelines(names, reading, thresholds, progress))
        return
    before, stopped = [0, *itertools.accumulate(sizes)], threading.Event()
    read, finished = dict[range, float](), 0.0

    def scan(run: range) -> list[Timeline]:
        def report(done: float) -> None:
            if stopped.is_set():
                raise CancelledError
            read[run] = done * size

        size, later = before[run.stop] - before[run.start], before[-1] - before[run.stop]
        # One that will outlast all the rest must be able to use the cores that they leave.
        threads = cores() if size * (at_once - 1) > later else -(-cores() // at_once)
        return list(
            scanner.timelines(names[run.start : run.stop], replace(reading, threads=threads), thresholds, report)
        )

    left, running = iter(runs), dict[Future[list[Timeline]], range]()
    pool = ThreadPoolExecutor(at_once, thread_name_prefix="oddframe-scan")
    try:
        while True:
            running |= {pool.submit(scan, run): run for run in itertools.islice(left, 2 * at_once - len(running))}
            if not running:
                return
            for job in sorted(wait(running, _PROGRESS_S, FIRST_COMPLETED).done, key=lambda job: running[job].start):
                run, timelines = running.pop(job), job.result()
                finished += read.pop(run)
                yield from zip(run, timelines, strict=True)
            progress((finished + sum(read.copy().values())) / before[-1])
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def _compiled(scanner: Scanner) -> bool:
    """Only graphs are known to be safe on several threads."""
    extractor = scanner.extractor
    return (
        not extractor.reader
        and isinstance(extractor.encoder.run, Graph)
        and isinstance(scanner.head.scorer().scorer, Graph)
    )


def _runs(sizes: Sequence[int]) -> Iterator[range]:
    start = total = 0
    for at, size in enumerate(sizes):
        if at > start and (total + size > _RUN_BYTES or at - start == _RUN_FILES):
            yield range(start, at)
            start, total = at, 0
        total += size
    if sizes:
        yield range(start, len(sizes))
