"""The runner, which decodes each source once and feeds any number of analyzers.

Scans, watches, feature extraction and Ray's workers all use it. Each source is read on a thread of its own, and each
extractor runs on a pool, so decoding and inference overlap.
"""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from typing import Protocol

from oddframe.runtime.batching import Batcher, Encoder, Workers
from oddframe.types.errors import VideoError
from oddframe.types.machine import cores
from oddframe.video.source import FileSource, Item, MediaSource

_MOST_AT_ONCE = 4  # files; more would only wait for Python's lock
_JOB_BYTES, _JOB_FILES = 2**21, 16  # short files that follow each other are one job, and share batches
_PROGRESS_S = 0.1

Batchers = Callable[[Encoder], Batcher]


class Analyzer(Protocol):
    """A state machine for one source, with its own sampling and a bounded look-ahead."""

    def push(self, item: Item) -> None: ...

    def finish(self, error: BaseException | None) -> None:
        """The source has ended, or this error has cut it short."""


class Runner:
    """It serves one scan or one watch. The first error of any thread is its `error`, and is told to `on_error`."""

    def __init__(self, on_error: Callable[[], None] = lambda: None) -> None:
        self.error: BaseException | None = None
        self._on_error, self._cancelled, self._lock = on_error, threading.Event(), threading.Lock()
        self._pools: dict[Encoder | None, Workers] = {}
        self._live_batchers: dict[Encoder, Batcher] = {}
        self._followers: list[threading.Thread] = []

    def read[A: Analyzer](
        self,
        sources: Sequence[FileSource],
        analyzers_for: Callable[[FileSource, Batchers], Sequence[A]],
        progress: Callable[[float], None],
    ) -> Iterator[tuple[int, Sequence[A]]]:
        """Each source's index and analyzers, as they finish. A source that cannot be read does not stop the others.

        Several are read at once, since one decoder's threads wait for each other. Both callbacks run on this thread.
        """
        jobs, before = list(_jobs(sources)), [0, *itertools.accumulate(source.size for source in sources)]
        # Only our own decoding is known to be safe on several threads.
        at_once = min(cores(), len(jobs), _MOST_AT_ONCE) if all(each.has_frames for each in sources) else 1
        readers = ThreadPoolExecutor(max(1, at_once), thread_name_prefix="oddframe-scan")
        left, finished = iter(jobs), 0
        running: dict[Future[None], tuple[range, list[Sequence[A]]]] = {}

        def start(job: range) -> None:
            batchers, own = dict[Encoder, Batcher](), sources[job.start : job.stop]
            analyzers = [analyzers_for(source, self._batchers(batchers, live=False)) for source in own]
            # A job that will outlast all the rest must be able to use the cores that they leave.
            last = (before[job.stop] - before[job.start]) * (at_once - 1) > before[-1] - before[job.stop]
            for source in own:
                source.threads, source.on_skip = cores() if last else -(-cores() // at_once), self._check
            running[readers.submit(self._read_job, own, analyzers, batchers)] = job, analyzers

        try:
            while True:
                for job in itertools.islice(left, 2 * at_once - len(running)):
                    start(job)
                if not running:
                    return
                for future in sorted(
                    wait(running, _PROGRESS_S, FIRST_COMPLETED).done, key=lambda at: running[at][0][0]
                ):
                    if self.error:
                        raise self.error
                    future.result()
                    job, analyzers = running.pop(future)
                    finished += before[job.stop] - before[job.start]
                    yield from zip(job, analyzers, strict=True)
                reading = (sources[at] for job, _ in running.values() for at in job)
                progress((finished + sum(source.done * source.size for source in reading)) / before[-1])
        finally:
            self._cancelled.set()
            readers.shutdown(cancel_futures=True)
            self.close()

    def follow(self, source: MediaSource, analyzers_for: Callable[[Batchers], Sequence[Analyzer]]) -> None:
        """Start reading a live source, until it ends. All such sources share batches, which never wait to fill."""
        analyzers = analyzers_for(self._batchers(self._live_batchers, live=True))

        def work() -> None:
            try:
                self._feed(source, analyzers)
            except BaseException as error:
                self._fail(error)

        self._followers.append(threading.Thread(target=work, name="oddframe-camera", daemon=True))
        self._followers[-1].start()

    def close(self) -> None:
        """Wait until the live sources have ended, and the analyzers have had all their features."""
        for follower in self._followers:
            follower.join()
        for pool in self._pools.values():
            pool.close()

    def _feed(self, source: MediaSource, analyzers: Sequence[Analyzer]) -> None:
        failure = None
        try:
            for item in source:
                if not source.live:  # which is stopped instead, and then closes its gaps
                    self._check()
                for analyzer in analyzers:
                    analyzer.push(item)
        except BaseException as error:
            failure = error
        for analyzer in analyzers:
            analyzer.finish(failure)
        if failure and not isinstance(failure, VideoError):
            raise failure

    def _read_job(
        self, sources: Sequence[FileSource], analyzers: Sequence[Sequence[Analyzer]], batchers: dict[Encoder, Batcher]
    ) -> None:
        try:
            for source, own in zip(sources, analyzers, strict=True):
                self._check()
                self._feed(source, own)
        finally:
            for batcher in batchers.values():
                batcher.drain()

    def _batchers(self, made: dict[Encoder, Batcher], *, live: bool) -> Batchers:
        def batcher(encoder: Encoder) -> Batcher:
            # A scan's graphs share the cores. A watch's models do not, so that no step waits behind a slower model's.
            owner = encoder if live or encoder.workers == 1 else None
            if owner not in self._pools:
                self._pools[owner] = Workers(encoder.workers)
            if encoder not in made:
                made[encoder] = Batcher(encoder, self._pools[owner], self._fail, live=live)
            return made[encoder]

        return batcher

    def _check(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError

    def _fail(self, error: BaseException) -> None:
        with self._lock:
            self.error = self.error or error
        self._cancelled.set()
        self._on_error()


def _jobs(sources: Sequence[FileSource]) -> Iterator[range]:
    start = total = 0
    for at, source in enumerate(sources):
        if at > start and (total + source.size > _JOB_BYTES or at - start == _JOB_FILES):
            yield range(start, at)
            start, total = at, 0
        total += source.size
    if sources:
        yield range(start, len(sources))
