"""Choosing the steps that can take the feature of an earlier one."""

import math
import operator
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from oddframe.video.stillness import Look

if TYPE_CHECKING:
    from oddframe.video.steps import Step

# A head weighs a moment against those round it, so even their noise could tip a brief event over its threshold.
_MARGIN_S = 1.6
_TICK_CELLS = 8  # a change of no more, such as a clock's, is computed but has no margin


class Reuser:
    """Sets each step's `repeats`. Push steps; flush at a gap or the end.

    Steps with the very same frames always repeat. If `alike`, so do those that differ only by noise and are not near a
    change. They are held back until that is known; a change is never held back.
    """

    def __init__(self, *, alike: bool) -> None:
        self._alike = alike
        self._held: deque[tuple[Step, bool]] = deque()  # each with whether it is only alike
        self._before: list[NDArray[np.uint8]] = []
        self._computed: Look | None = None  # not the step before, so that a slow change adds up
        self._near_until_s = -math.inf

    def push(self, step: Step) -> Iterator[Step]:
        same = bool(self._before) and all(map(operator.is_, step.pictures, self._before, strict=False))
        alike, self._before = self._alike and not same and self._is_alike(step), step.pictures
        step.repeats = same or alike
        self._held.append((step, alike))
        if step.start_s < self._near_until_s:
            for held, only_alike in self._held:
                held.repeats &= not only_alike
                yield held
            self._held.clear()
        while self._held and (not self._held[0][1] or self._held[0][0].start_s + _MARGIN_S < step.end_s):
            yield self._held.popleft()[0]

    def flush(self) -> Iterator[Step]:
        while self._held:
            yield self._held.popleft()[0]
        self._before, self._computed = [], None

    def _is_alike(self, step: Step) -> bool:
        look = step.look
        cells = None if self._computed is None else int(self._computed.changes(look).any(axis=(0, -1)).sum())
        if cells is not None and cells > _TICK_CELLS:
            self._near_until_s = step.start_s + _MARGIN_S
        if cells == 0 and step.start_s >= self._near_until_s:
            return True
        self._computed = look
        return False
