"""Taking all the cameras' steps through one model."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from oddframe.pipeline.analyzers import SourceTracker
from oddframe.runtime.batching import Batch, Encoder, Lane
from oddframe.types.events import Scores
from oddframe.types.features import Features
from oddframe.types.notices import Notice
from oddframe.video.sampling import Step


@dataclass(frozen=True)
class Break:
    """No window or event spans it."""


Item = Step | Break | Notice


class Track(Lane):
    """One camera's lane, and where its results go."""

    def __init__(self, tracker: SourceTracker, deliver: Callable[[Scores | Notice], None]) -> None:
        self._tracker, self._deliver = tracker, deliver
        self.latest: threading.Event | None = None
        """Set when the latest batch that it is in has been scored."""

    def take(self, item: Features | Break | Notice) -> None:
        found: Iterable[Scores | Notice]
        if isinstance(item, Notice):
            found = [item]
        else:
            found = self._tracker.push(item) if isinstance(item, Features) else self._tracker.flush()
        for each in found:
            self._deliver(each)


class Scoring:
    """A free worker takes whatever is waiting, so no step waits for a batch to fill, and batches grow with the load.

    Nothing is dropped here: `put` blocks, and the cameras drop packets instead. What the model raises goes to `failed`.
    """

    def __init__(self, encoder: Encoder, failed: Callable[[Exception], None]) -> None:
        self._encoder, self._failed = encoder, failed
        self._waiting: deque[tuple[Track, Item]] = deque()
        self._changed, self._closing, self._broken = threading.Condition(), False, False
        self._workers = [
            threading.Thread(target=self._work, name="oddframe-model", daemon=True) for _ in range(encoder.workers)
        ]
        for worker in self._workers:
            worker.start()

    def put(self, track: Track, item: Item) -> None:
        with self._changed:
            if isinstance(item, Step):
                self._changed.wait_for(lambda: len(self._waiting) < self._encoder.batch_steps)
            self._waiting.append((track, item))
            self._changed.notify_all()

    def close(self) -> None:
        """Finishes what is waiting."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        for worker in self._workers:
            worker.join()

    def _work(self) -> None:
        while True:
            batch, taken, done = Batch[Break | Notice](self._encoder), [], threading.Event()
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing)
                while self._waiting and not batch.full:
                    taken.append(self._waiting.popleft())
                    batch.add(*taken[-1])
                earlier = {track.latest for track, _ in taken}
                for track, _ in taken:
                    track.latest = done
                self._changed.notify_all()
            if not taken:
                return
            results = self._results(batch, taken)
            for other in filter(None, earlier):
                other.wait()
            try:
                for lane, item in results:
                    assert isinstance(lane, Track)
                    lane.take(item)
            except Exception as error:
                self._failed(error)
            done.set()

    def _results(
        self, batch: Batch[Break | Notice], taken: list[tuple[Track, Item]]
    ) -> Iterable[tuple[Lane, Features | Break | Notice]]:
        """Once the extractor has failed, only what is needed to close events and gaps."""
        if not self._broken:
            try:
                return batch.compute().results()
            except Exception as error:
                self._broken = True
                self._failed(error)
        return [(track, item) for track, item in taken if not isinstance(item, Step)]
