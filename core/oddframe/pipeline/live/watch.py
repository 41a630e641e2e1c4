"""Watching cameras with one model."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Self, TypedDict

from oddframe.interfaces.sink import FaultSink, Sink
from oddframe.pipeline.analyzers import SourceTracker
from oddframe.pipeline.live.cameras import Cameras, by_name
from oddframe.pipeline.live.clock import CameraSource
from oddframe.pipeline.live.feed import Feed
from oddframe.pipeline.live.relay import LAST_CALL_S, MOST_CALLS, Relay, Worker
from oddframe.pipeline.live.reporting import Reporter
from oddframe.pipeline.live.scheduler import Place, Scheduler
from oddframe.pipeline.live.scoring import Scoring, Track
from oddframe.pipeline.scanner import Scanner
from oddframe.types.errors import ConfigError
from oddframe.types.frames import Box
from oddframe.types.machine import cores
from oddframe.types.notices import FaultNotice, Notice, Source
from oddframe.video.clips.recent import RecentPackets
from oddframe.video.regions import checked_regions
from oddframe.video.sampling import StepSampler

log = logging.getLogger(__name__)

MOST_UNREAD = 10_000
SINKS_GRACE_S = 5.0  # that sinks get to finish in, once the watch has stopped
_SHORTEST_TURN_S = 6.0
_RECENT_S, _RECENT_BYTES = 120.0, 64 * 2**20  # of each camera's footage, for sinks


class WatchOptions(TypedDict, total=False):
    threshold: float | None
    ignore: Iterable[Sequence[float]]
    sinks: Sequence[Sink]


class Watch(Iterator[tuple[Source, Notice | FaultNotice]]):
    """Made by `Detector.watch`, and running from then on. Use it in a `with` block, or `close` it.

    Iterating gives each notice with its camera. After `stop`, it gives those that close what was open, and ends.
    """

    def __init__(
        self,
        scanner: Scanner,
        cameras: Cameras,
        *,
        threshold: float | None = None,
        ignore: Iterable[Sequence[float]] = (),
        sinks: Sequence[Sink] = (),
    ) -> None:
        named, shared, usual = by_name(cameras), checked_regions(ignore), scanner.thresholds(threshold)
        if scanner.extractor.reader is not None:
            raise ConfigError(f'"{scanner.model}" reads files of features, so it cannot watch a camera')
        for sink in sinks:
            sink.check_live()
        plans = []
        for name, camera in named.items():
            thresholds = usual if camera.threshold is None else scanner.thresholds(camera.threshold)
            regions = checked_regions([*shared, *camera.ignore])
            plans.append((name, camera, thresholds, regions, scanner.trackers(thresholds, live=True)()))
        encoder = scanner.extractor.encoder

        self.stuck: list[Sink] = []
        """Once it is closed, the sinks that never came back from a call."""
        self.behind: list[Sink] = []
        """And those that had not had their last results when time was up."""
        self._scanner, self._sampling = scanner, encoder.sampling
        self._changed, self._stopping, self._closed = threading.Condition(), threading.Event(), threading.Event()
        self._unread: deque[tuple[Source, Notice | FaultNotice]] = deque(maxlen=MOST_UNREAD)
        self._lost, self._ended = 0, False
        self._error: Exception | None = None
        self._sinks = [(sink, Worker(f"the sink {type(sink).__name__}")) for sink in sinks]
        for sink in sinks:
            if isinstance(sink, FaultSink):
                sink.on_fault = self._pass_on
        self._logger = Worker("the log")  # which blocks when a terminal is paused
        self._scoring = Scoring(encoder, self._fail)
        self._relays: list[Relay] = []
        self._feeds: list[Feed] = []
        self._followers: list[threading.Thread] = []
        turns, turn_s = Scheduler(cores()), max(_SHORTEST_TURN_S, scanner.recipe.window.steps * self._sampling.stride_s)
        for name, camera, thresholds, regions, tracker in plans:
            recent = RecentPackets(_RECENT_S, _RECENT_BYTES) if sinks else None
            self._feeds.append(Feed(camera, Place(turns, turn_s), recent))
            follow = partial(self._follow, name, self._feeds[-1], recent, thresholds, regions, tracker)
            self._followers.append(_started(follow, "oddframe-camera"))
        _started(self._wind_up, "oddframe-watch")

    def stop(self) -> None:
        """Any thread may call it. It returns at once."""
        self._stopping.set()

    def close(self) -> None:
        """Stop, and wait until the sinks have had the last notices. The sinks are the caller's to close."""
        self.stop()
        self._closed.wait()
        self._raise_any_error()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __next__(self) -> tuple[Source, Notice | FaultNotice]:
        with self._changed:
            self._changed.wait_for(lambda: self._unread or self._ended)
            lost, self._lost = self._lost, 0
            found = self._unread.popleft() if self._unread else None
        if lost:
            log.warning("%d notices were lost because they were not read in time", lost)
        if found is None:
            self._raise_any_error()
            raise StopIteration
        return found

    def _follow(
        self,
        name: str,
        feed: Feed,
        recent: RecentPackets | None,
        thresholds: Mapping[str, float],
        regions: tuple[Box, ...],
        tracker: SourceTracker,
    ) -> None:
        reporter = None
        try:
            for item in feed:
                if reporter is None:  # only now is it known when its clock starts
                    plain = self._scanner.source(name, thresholds, recording=recent, started_at=feed.wall.time_at(0))
                    relay = Relay(CameraSource(**vars(plain), wall=feed.wall), self._sinks, self._give)
                    self._relays.append(relay)
                    put = partial(self._scoring.put, Track(tracker, relay.put))
                    new_sampler = partial(StepSampler, self._sampling, ignore=regions)
                    reporter = Reporter(new_sampler, put, partial(self._log, name))
                reporter.take(item)
            if reporter:
                reporter.close(feed.now_s())
        except Exception as error:
            self._fail(error)

    def _give(self, source: Source, notice: Notice | FaultNotice) -> None:
        with self._changed:
            self._lost += len(self._unread) == self._unread.maxlen
            self._unread.append((source, notice))
            self._changed.notify_all()

    def _pass_on(self, source: Source, notice: FaultNotice) -> None:
        self._give(source, notice)
        for sink, worker in self._sinks:
            if isinstance(sink, FaultSink):
                worker.submit(partial(sink.fault, source, notice), MOST_CALLS)

    def _log(self, name: str, level: int, message: str) -> None:
        self._logger.submit(partial(log.log, level, "%s: %s", name, message), MOST_CALLS)

    def _fail(self, error: Exception) -> None:
        with self._changed:
            self._error = self._error or error
        self.stop()

    def _raise_any_error(self) -> None:
        with self._changed:
            error, self._error = self._error, None
        if error:
            raise error

    def _wind_up(self) -> None:
        self._stopping.wait()
        for feed in self._feeds:
            feed.stop()
        for follower in self._followers:
            follower.join()
        self._scoring.close()
        until_s = time.monotonic() + SINKS_GRACE_S
        for relay in self._relays:
            relay.finish(until_s)
        for relay in self._relays:
            relay.join()
        # A slow sink may have taken all the time, and the others have only now been given the last notices.
        until_s = max(until_s, time.monotonic() + LAST_CALL_S)
        caught_up = [worker.submit(lambda: None, math.inf) for _, worker in self._sinks]
        for (sink, _), done in zip(self._sinks, caught_up, strict=True):  # until then, any of them may raise a fault
            if done and not done.wait(max(0.0, until_s - time.monotonic())):
                self.behind.append(sink)
        with self._changed:
            self._ended = True
            self._changed.notify_all()
        for worker in [self._logger, *(worker for _, worker in self._sinks)]:
            worker.finish()
        self.stuck = [sink for sink, worker in self._sinks if not worker.join(until_s)]
        self._logger.join(until_s)
        self._closed.set()


def _started(work: Callable[[], None], name: str) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread
