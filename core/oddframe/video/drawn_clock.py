"""Recognising the clock that a camera draws on its picture, which makes every keyframe differ from the last."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

# In cells, of which a picture has 64 by 36.
_MOST_CELLS = 8  # that a tick changes
_ROWS, _COLUMNS = 3, 4  # that the seconds fit in
_MINUTES = 5  # how far to their left the slower digits reach
_EDGE = 7  # rows at the top and at the bottom

_REMEMBERED, _TICKS = 6, 4  # two digits may look alike at this size


class DrawnClock:
    """A clock is a small patch near the top or the bottom that changes between most keyframes."""

    def __init__(self) -> None:
        self._recent: deque[NDArray[np.intp]] = deque(maxlen=_REMEMBERED)

    def explains(self, changes: NDArray[np.bool_]) -> bool:
        """Takes the cells that differ between each two keyframes in turn; True if none does, but for the clock's."""
        if np.count_nonzero(changes) <= _MOST_CELLS:
            self._recent.append(np.argwhere(changes))
        return self.covers(changes)

    def covers(self, changes: NDArray[np.bool_]) -> bool:
        """Whether these cells are all where the clock has been seen to tick."""
        cells, ticks = np.argwhere(changes), [each for each in self._recent if len(each)]
        if not len(cells) or len(ticks) < _TICKS:
            return not len(cells)
        middle = np.median([each.mean(axis=0) for each in ticks], axis=0)
        half = np.array([_ROWS, _COLUMNS]) / 2
        if _EDGE <= middle[0] < len(changes) - _EDGE:
            return False
        if sum((np.abs(each - middle) <= half).all() for each in ticks) < _TICKS:
            return False
        return bool(((middle - half - (0, _MINUTES) <= cells) & (cells <= middle + half)).all())
