"""Running an extractor on a batch of steps, which may come from several sources."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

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
    """One source's way through the batches. It keeps the last feature, for the steps that repeat it."""

    last: NDArray[np.float32]


class Batch[Other]:
    """Steps in order, and whatever else must keep its place among them, such as gaps.

    Any thread may `compute` it. Batches that share a lane must give their `results` in order.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._items: list[tuple[Lane, Step | Other]] = []
        self._fresh: list[Step] = []
        self._rows: Iterator[NDArray[np.float32]] = iter(())

    def __len__(self) -> int:
        return len(self._items)

    @property
    def full(self) -> bool:
        return len(self._fresh) >= self._encoder.batch_steps or len(self._items) >= _MOST_ITEMS

    def add(self, lane: Lane, item: Step | Other) -> None:
        if isinstance(item, Step) and item.repeats:
            item = replace(item, pictures=[])  # hundreds may wait here, and need only their times
        elif isinstance(item, Step):
            self._fresh.append(item)
        self._items.append((lane, item))

    def compute(self) -> Batch[Other]:
        if self._fresh:
            self._rows = iter(self._encoder.encode(self._fresh))
        return self

    def results(self) -> Iterator[tuple[Lane, Features | Other]]:
        """Its items, with each lane's consecutive steps as their features."""
        for lane, group in itertools.groupby(self._items, lambda item: item[0]):
            steps: list[Step] = []
            for _, item in group:
                if isinstance(item, Step):
                    steps.append(item)
                    continue
                if steps:
                    yield lane, self._features(lane, steps)
                    steps = []
                yield lane, item
            if steps:
                yield lane, self._features(lane, steps)

    def _features(self, lane: Lane, steps: list[Step]) -> Features:
        values = []
        for step in steps:
            if not step.repeats:
                lane.last = next(self._rows)
            values.append(lane.last)
        start_s, end_s = np.array([(step.start_s, step.end_s) for step in steps]).T
        return Features(np.array(values), start_s, end_s, self._encoder.features.space)
