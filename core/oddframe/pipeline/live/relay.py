"""Handing results to sinks, so that no sink can hold up detection, another sink or an alert."""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from oddframe.interfaces.sink import Sink
from oddframe.pipeline.live.cameras import Limits
from oddframe.types.events import Event, Scores
from oddframe.types.notices import Notice, Source

log = logging.getLogger(__name__)

_PATIENCE_S = (
    0.2  # for which a notice waits for the sinks to add to it. Only an event's end waits longer, for its clip.
)
_REMIND_S = 60.0


class Worker:
    """Makes calls one at a time, on a thread of its own. It logs those that fail or find no room."""

    def __init__(self, name: str) -> None:
        self._name, self._changed = name, threading.Condition()
        self._calls: deque[tuple[Callable[[], object], threading.Event]] = deque()
        self._closing, self._missed = False, 0
        self._warned_s: dict[str, float] = {}
        self.busy_since_s: float | None = None
        self._thread = threading.Thread(target=self._work, name="oddframe-sink", daemon=True)
        self._thread.start()

    def submit(self, call: Callable[[], object], room: float) -> threading.Event | None:
        """What is set once the call has been made; or None, if more than `room` calls are waiting."""
        with self._changed:
            if len(self._calls) >= room:
                self._missed += 1
                return None
            self._calls.append((call, done := threading.Event()))
            self._changed.notify()
            return done

    def finish(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()

    def join(self, until_s: float, last_call_s: float) -> bool:
        """Whether it has ended. Calls that have not begun by then are given up."""
        self._thread.join(max(0.0, until_s - time.monotonic()))
        with self._changed:
            self._missed += len(self._calls)
            self._calls.clear()
        self._thread.join(last_call_s)
        return not self._thread.is_alive()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._calls or self._closing)
                if not self._calls:
                    break
                call, done = self._calls.popleft()
            self.busy_since_s = time.monotonic()
            try:
                call()
            except Exception as error:
                self._warn(f"failed, and is still in use: {str(error) or repr(error)}", kind=type(error).__name__)
            self.busy_since_s = None
            done.set()
            if self._missed:
                self._warn(f"is too slow, and has missed {self._missed} results so far", kind="slow", once=True)
        if self._missed:
            log.warning("%s missed %d results in all", self._name, self._missed)

    def _warn(self, message: str, *, kind: str, once: bool = False) -> None:
        if kind not in self._warned_s or (not once and time.monotonic() > self._warned_s[kind] + _REMIND_S):
            self._warned_s[kind] = time.monotonic()
            log.warning("%s %s", self._name, message)


class Relay:
    """One model's way to the sinks, for one camera.

    A notice visits them in order and then goes `out`, with what they have added. `describe` is called at the first
    result, since only then is it known when the camera's clock starts.
    """

    def __init__(
        self,
        describe: Callable[[], Source],
        sinks: Sequence[tuple[Sink, Worker]],
        out: Callable[[Source, Notice], None],
        limits: Limits,
    ) -> None:
        self._describe, self._sinks, self._out, self._limits = describe, sinks, out, limits
        # Bounded in time: nothing is waited for once it is older than its patience.
        self._results: SimpleQueue[tuple[Scores | Notice, float] | None] = SimpleQueue()
        self._hurry_s = float("inf")
        self._thread = threading.Thread(target=self._work, name="oddframe-relay", daemon=True)
        self._thread.start()

    def put(self, result: Scores | Notice) -> None:
        self._results.put((result, time.monotonic()))

    def finish(self, until_s: float) -> None:
        self._hurry_s = until_s
        self._results.put(None)

    def join(self) -> None:
        self._thread.join()

    def _work(self) -> None:
        results = iter(self._results.get, None)
        if (first := next(results, None)) is None:
            return
        source = self._describe()
        for sink, worker in self._sinks:
            worker.submit(partial(sink.begin, source), float("inf"))
        for result, made_s in itertools.chain([first], results):
            if isinstance(result, Notice):
                self._out(source, self._passed_round(source, result, made_s))
                continue
            for sink, worker in self._sinks:
                worker.submit(
                    partial(sink.scores, source, result), self._limits.most_calls / 2
                )  # the rest is for notices
        for sink, worker in self._sinks:
            worker.submit(partial(sink.end, source, None), float("inf"))

    def _passed_round(self, source: Source, notice: Notice, made_s: float) -> Notice:
        patience_s = self._limits.end_patience_s if notice.over and isinstance(notice.about, Event) else _PATIENCE_S
        for sink, worker in self._sinks:
            own = replace(notice, extras=dict(notice.extras))  # a late sink must not change what others are reading
            done = worker.submit(partial(sink.notice, source, own), self._limits.most_calls)
            until_s = min(made_s, worker.busy_since_s or made_s) + patience_s
            while done and not done.is_set() and (left_s := min(until_s, self._hurry_s) - time.monotonic()) > 0:
                done.wait(min(left_s, _PATIENCE_S))
            if done and done.is_set():
                notice = replace(own, extras=dict(own.extras))
        return notice
