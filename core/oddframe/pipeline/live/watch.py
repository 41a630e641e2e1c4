"""A watch of live cameras: a feed for each, the runner, and a relay of its results to the sinks."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Self, TypedDict

from oddframe.interfaces.sink import FaultSink, Sink
from oddframe.model.model import Model
from oddframe.pipeline.analyzers import End, EventAnalyzer
from oddframe.pipeline.delivery import described_source
from oddframe.pipeline.live.cameras import Cameras, Limits, by_name
from oddframe.pipeline.live.feed import CameraFeed
from oddframe.pipeline.live.relay import Relay, Worker
from oddframe.pipeline.live.scheduler import Scheduler, Turn
from oddframe.pipeline.runner import Batchers, Runner
from oddframe.types.events import Scores
from oddframe.types.machine import cores
from oddframe.types.notices import FaultNotice, Notice, Source
from oddframe.video.clips.recent import RecentPackets
from oddframe.video.inputs import ReadOptions
from oddframe.video.regions import checked_regions

log = logging.getLogger(__name__)

_SHORTEST_TURN_S = 6.0
_RECENT_S, _RECENT_BYTES = 120.0, 64 * 2**20  # of each camera's footage, for sinks


class WatchOptions(TypedDict, total=False):
    threshold: float | None
    ignore: Iterable[Sequence[float]]
    sinks: Sequence[Sink]
    limits: Mapping[str, float] | None
    start: bool


class Watch(Iterator[tuple[Source, Notice | FaultNotice]]):
    """Made by `Detector.watch`, and running from then on. Use it in a `with` block, or `close` it.

    Iterating gives each notice with its camera. After `stop`, it gives those that close what was open, and ends.
    """

    def __init__(
        self,
        models: Sequence[Model],
        cameras: Cameras,
        *,
        threshold: float | None = None,
        ignore: Iterable[Sequence[float]] = (),
        sinks: Sequence[Sink] = (),
        limits: Mapping[str, float] | None = None,
        start: bool = True,
    ) -> None:
        self._limits = Limits.parse(limits or {}, where="limits")
        named, shared = by_name(cameras), checked_regions(ignore)
        options = {name: ReadOptions(ignore=checked_regions([*shared, *each.ignore])) for name, each in named.items()}
        for model in models:  # all that can fail, before any thread starts
            model.thresholds_with(threshold)
        windows_s = [model.recipe.window.steps * model.extractor.encoder.sampling.stride_s for model in models]
        for sink in sinks:
            sink.check_live()
        for model in models:
            model.head.scorer()

        self.stuck: list[Sink] = []
        """Once it is closed, the sinks that never came back from a call."""
        self.behind: list[Sink] = []
        """And those that had not had their last results when time was up."""
        self._changed, self._stopping, self._closed = threading.Condition(), threading.Event(), threading.Event()
        self._unread: deque[tuple[Source, Notice | FaultNotice]] = deque(maxlen=self._limits.most_unread)
        self._lost, self._ended = 0, False
        self._sinks = [(sink, Worker(f"the sink {type(sink).__name__}")) for sink in sinks]
        for sink in sinks:
            if isinstance(sink, FaultSink):
                sink.on_fault = self._pass_on
        self._logger = Worker("the log")  # which blocks when a terminal is paused
        self._models, self._runner = models, Runner(on_error=self.stop)
        self._relays: list[Relay] = []
        self._feeds: list[CameraFeed] = []
        self._starting, self._unstarted = threading.Lock(), list[tuple[CameraFeed, float | None, ReadOptions]]()
        scheduler, turn_s = Scheduler(cores()), max(_SHORTEST_TURN_S, *windows_s)
        for name, camera in named.items():
            recent = RecentPackets(_RECENT_S, _RECENT_BYTES) if sinks else None
            turn = Turn(scheduler, turn_s, self._limits)
            self._feeds.append(feed := CameraFeed(name, camera, self._limits, turn, recent, partial(self._log, name)))
            self._unstarted.append((feed, threshold if camera.threshold is None else camera.threshold, options[name]))
        threading.Thread(target=self._wind_up, name="oddframe-watch", daemon=True).start()
        if start:
            self.start()

    def start(self) -> None:
        """Connect to the cameras, if it was made with `start=False`."""
        with self._starting:
            while self._unstarted and not self._stopping.is_set():
                feed, threshold, options = self._unstarted.pop(0)
                self._runner.follow(feed, partial(self._analyzers, feed, threshold, options))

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

    def _analyzers(
        self, feed: CameraFeed, threshold: float | None, options: ReadOptions, batchers: Batchers
    ) -> list[_Relayed]:
        def describe(model: Model) -> Source:
            thresholds = model.thresholds_with(threshold)
            source = described_source(feed.camera, feed, model, thresholds, self._models, feed.recording())
            return replace(source, clock=feed.wall.time_at)

        analyzers = [_Relayed(feed, each, each.thresholds_with(threshold), batchers, options) for each in self._models]
        for analyzer in analyzers:
            analyzer.relay = Relay(partial(describe, analyzer.model), self._sinks, self._give, self._limits)
            self._relays.append(analyzer.relay)
        return analyzers

    def _give(self, source: Source, notice: Notice | FaultNotice) -> None:
        with self._changed:
            self._lost += len(self._unread) == self._unread.maxlen
            self._unread.append((source, notice))
            self._changed.notify_all()

    def _pass_on(self, source: Source, notice: FaultNotice) -> None:
        self._give(source, notice)
        for sink, worker in self._sinks:
            if isinstance(sink, FaultSink):
                worker.submit(partial(sink.fault, source, notice), self._limits.most_calls)

    def _log(self, name: str, level: int, message: str) -> None:
        self._logger.submit(partial(log.log, level, "%s: %s", name, message), self._limits.most_calls)

    def _raise_any_error(self) -> None:
        with self._changed:
            error, self._runner.error = self._runner.error, None
        if error:
            raise error

    def _wind_up(self) -> None:
        self._stopping.wait()
        with self._starting:
            for feed in self._feeds:
                feed.stop()
        self._runner.close()
        until_s = time.monotonic() + self._limits.grace_s
        for relay in self._relays:
            relay.finish(until_s)
        for relay in self._relays:
            relay.join()
        # A slow sink may have taken all the time, and the others have only now been given the last notices.
        until_s = max(until_s, time.monotonic() + self._limits.last_call_s)
        caught_up = [worker.submit(lambda: None, math.inf) for _, worker in self._sinks]
        for (sink, _), done in zip(self._sinks, caught_up, strict=True):  # until then, any of them may raise a fault
            if done and not done.wait(max(0.0, until_s - time.monotonic())):
                self.behind.append(sink)
        with self._changed:
            self._ended = True
            self._changed.notify_all()
        for worker in [self._logger, *(worker for _, worker in self._sinks)]:
            worker.finish()
        self.stuck = [sink for sink, worker in self._sinks if not worker.join(until_s, self._limits.last_call_s)]
        self._logger.join(until_s, self._limits.last_call_s)
        self._closed.set()


class _Relayed(EventAnalyzer):
    relay: Relay

    def emit(self, result: Scores | Notice | End) -> None:
        if not isinstance(result, End):
            self.relay.put(result)
