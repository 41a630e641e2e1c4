"""Running an extractor on a batch of steps, which may come from several sources."""

import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddframe.types.errors import PluginError
from oddframe.types.features import Features, FeatureSpec, Sampling
from oddframe.video.sampling import Step

_BATCH_BYTES = 4 * 224 * 224 * 3
_LEAST_STEP_BYTES = _BATCH_BYTES // 8  # more steps than that outgrow the processor's cache, however small they are
_MOST_ITEMS = 256  # in a batch, with the steps that only repeat another


@dataclass(frozen=True)
class Encoder:
    """An extractor that is ready to run, by whatever means. `workers` threads may call `run` at once."""

    run: Callable[[NDArray[np.uint8]], NDArray[np.float32]]
    sampling: Sampling
    features: FeatureSpec
    workers: int = 1
    batch_bytes: int = _BATCH_BYTES

    @property
    def batch_steps(self) -> int:
        return max(1, self.batch_bytes // max(math.prod(self.sampling.step_shape), _LEAST_STEP_BYTES))

    def encode(self, steps: Sequence[Step]) -> NDArray[np.float32]:
        values = self.run(np.array([step.pictures for step in steps]))
        if values.shape != (expected := (len(steps), *self.features.shape)):
            raise PluginError(f"the extractor ({self.features.space}) gave shape {values.shape}, not {expected}")
        if not np.isfinite(values).all():
            raise PluginError(f"the extractor ({self.features.space}) gave features that are not finite")
        return values


def random_steps(sampling: Sampling, count: int) -> NDArray[np.uint8]:
    """Noise to try an extractor on, the same every time. Its left third moves down.

    Frames that were unlike each other would be cuts, to which an extractor of motion answers 0 whatever its code.
    """
    frames, height, width, colours = sampling.step_shape
    pictures = np.random.default_rng(count).integers(0, 256, (count, height, width, colours), dtype=np.uint8)
    steps = pictures[:, None].repeat(frames, axis=1)
    for frame in range(frames):
        steps[:, frame, :, : width // 3] = np.roll(pictures[:, :, : width // 3], frame, axis=1)
    return steps


class Lane:
    """One source's way through the batches, on which its items keep their order."""

    last: NDArray[np.float32]
    """Its latest feature, for the steps that repeat it."""
    delivered: threading.Event | None = None
    """Set when the latest batch that it is in has been delivered."""

    def take(self, item: Any) -> None:
        """Gets each run of its steps as `Features`, and its other items as they were put."""
        raise NotImplementedError


class Workers:
    """Threads that take calls in order. A `ThreadPoolExecutor` would refuse them once the main thread has returned."""

    def __init__(self, count: int) -> None:
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads = [threading.Thread(target=self._work, name="oddframe-model", daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def submit(self, call: Callable[[], None]) -> None:
        self._calls.put(call)

    def close(self) -> None:
        """Finishes the calls that are waiting."""
        for _ in self._threads:
            self._calls.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        for call in iter(self._calls.get, None):
            call()


class Batcher:
    """Gathers the steps of any number of lanes into batches, which run on `pool`.

    A batch waits until it is full, unless it is `live`: a free worker then takes whatever has come, so batches grow
    with the load. Nothing is dropped: `put` blocks while the workers are behind. An error goes to `failed`.
    """

    def __init__(self, encoder: Encoder, pool: Workers, failed: Callable[[BaseException], None], *, live: bool) -> None:
        self._encoder, self._pool, self._failed, self._live = encoder, pool, failed, live
        self._changed = threading.Condition()
        self.intact = True
        """False once an error has cost steps. No more are computed then."""
        self._open: _Batch | None = None
        self._undelivered, self._most = 0, encoder.workers + (1 if live else 2)

    def put(self, lane: Lane, item: object) -> None:
        with self._changed:
            if isinstance(item, Step):
                self._changed.wait_for(lambda: self._open or self._undelivered < self._most)
            if self._open is None:
                self._open, self._undelivered = _Batch(), self._undelivered + 1
                if self._live:
                    self._pool.submit(partial(self._run, self._open))
            self._open.add(lane, item)
            if len(self._open.fresh) >= self._encoder.batch_steps or len(self._open.items) >= _MOST_ITEMS:
                self._close_batch()

    def drain(self) -> None:
        """Wait until all that was put has been delivered."""
        with self._changed:
            self._close_batch()
            self._changed.wait_for(lambda: not self._undelivered)

    def _close_batch(self) -> None:
        if self._open and not self._live:
            self._pool.submit(partial(self._run, self._open))
        self._open = None

    def _run(self, batch: _Batch) -> None:
        with self._changed:
            self._open = None if self._open is batch else self._open
        rows: Iterator[NDArray[np.float32]] = iter(())
        with self._guarded():
            rows = iter(self._encoder.encode(batch.fresh) if batch.fresh and self.intact else ())
        for earlier in batch.earlier:
            earlier.wait()
        for (lane, are_steps), run in itertools.groupby(batch.items, lambda each: (each[0], isinstance(each[1], Step))):
            items = [item for _, item in run]
            if are_steps and self.intact:
                with self._guarded():
                    lane.take(self._features(lane, items, rows))
            for item in () if are_steps else items:  # even after an error, since they close what is open
                with self._guarded():
                    lane.take(item)
        batch.delivered.set()
        with self._changed:
            self._undelivered -= 1
            self._changed.notify_all()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # a plugin may even call `sys.exit`
            self.intact = False
            self._failed(error)

    def _features(self, lane: Lane, steps: list[Step], rows: Iterator[NDArray[np.float32]]) -> Features:
        values = []
        for step in steps:
            if not step.repeats:
                lane.last = next(rows)
            values.append(lane.last)
        start_s, end_s = np.array([(step.start_s, step.end_s) for step in steps]).T
        return Features(np.array(values), start_s, end_s, self._encoder.features.space)


class _Batch:
    def __init__(self) -> None:
        self.items: list[tuple[Lane, Any]] = []
        self.fresh: list[Step] = []
        """The steps that repeat no other, and so are computed."""
        self.delivered, self.earlier = threading.Event(), set[threading.Event]()

    def add(self, lane: Lane, item: object) -> None:
        if isinstance(item, Step) and item.repeats:
            item = replace(item, pictures=[])  # hundreds may wait here, and need only their times
        elif isinstance(item, Step):
            self.fresh.append(item)
        self.items.append((lane, item))
        if lane.delivered and lane.delivered is not self.delivered:
            self.earlier.add(lane.delivered)
        lane.delivered = self.delivered
