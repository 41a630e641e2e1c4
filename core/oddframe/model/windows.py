"""Cutting a stream of features into overlapping windows, and scoring them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddframe.types.errors import PluginError
from oddframe.types.events import Scores
from oddframe.types.features import Features
from oddframe.types.recipe import WindowConfig

ScoreFunction = Callable[[NDArray[np.float32], NDArray[np.bool_]], NDArray[np.float32]]
"""A head that is ready to run: features [B, L, P, D] and a mask [B, L] to scores [B, L, C], and then any box."""


@dataclass(frozen=True)
class Window:
    """The steps that the head sees at once, and those among them that take their score from it."""

    features: Features
    owned: slice


def owning_window(steps: Any, config: WindowConfig) -> Any:
    """For an array or a tensor of step numbers, the number of the window that scores each: the one it is central in.

    A clip and the same footage inside a long recording thus reach the same peak, so a threshold chosen on clips
    holds for recordings; averaging over windows would flatten short events. Window n starts at step n * hop. Where
    the footage ends before that window does, the step belongs to a last window that ends with the footage.
    """
    return (steps - (config.steps - config.hop) // 2).clip(min=0) // config.hop


class Windower:
    """Cuts a stream into windows, by `owning_window`. Push features; flush at a gap or the end.

    A window waits for a later step to show that it is not the last. If `eager`, it does not wait: the scores are the
    same and come a step sooner, but the last window may be scored twice.
    """

    def __init__(self, config: WindowConfig, *, eager: bool = False) -> None:
        self._steps, self._hop, self._eager = config.steps, config.hop, eager
        self._owned_end = int((owning_window(np.arange(config.steps), config) == 0).sum())  # within any window
        self._held: Features | None = None
        self._start = 0  # in the held steps: where the next window starts,
        self._given = 0  # and how many have been given to a window

    def push(self, features: Features) -> Iterator[Window]:
        held = features if self._held is None else self._held.followed_by(features)
        while self._start + self._steps < len(held) + self._eager:
            yield self._window(held, self._start, until=self._owned_end)
            self._start += self._hop
        spent = max(0, len(held) - self._steps)
        self._held, self._start, self._given = held[spent:], self._start - spent, self._given - spent

    def flush(self) -> Iterator[Window]:
        """The last window, which ends with the footage, and is short only if all of it is."""
        if self._held is not None and self._given < len(self._held):
            yield self._window(self._held, 0, until=len(self._held))
        self._held, self._start, self._given = None, 0, 0

    def _window(self, held: Features, start: int, *, until: int) -> Window:
        owned, self._given = slice(self._given - start, until), start + until
        return Window(held[start : start + self._steps], owned)


def pad(windows: Sequence[NDArray[np.float32]], steps: int | None) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Windows [<= L, P, D] as one batch [B, L, P, D], and its mask [B, L]. With no `steps`, L is the longest's."""
    steps = steps or max(map(len, windows))
    batch = np.zeros((len(windows), steps, *windows[0].shape[1:]), np.float32)
    for row, window in zip(batch, windows, strict=True):
        row[: len(window)] = window
    return batch, np.arange(steps) < np.array([len(window) for window in windows])[:, None]


def score_windows(windows: Sequence[Window], scorer: ScoreFunction, steps: int | None, labels: int) -> list[Scores]:
    if not windows:
        return []
    scores = []
    batch = scorer(*pad([window.features.values for window in windows], steps))
    for window, values in zip(windows, batch, strict=True):
        owned = window.features[window.owned]
        if not np.isfinite(values[window.owned]).all():  # NaN is below every threshold, and would pass as normal
            raise PluginError("the head gave scores that are not finite")
        own, boxes = np.split(values[window.owned], [labels], axis=1)
        scores.append(Scores(own, owned.start_s, owned.end_s, boxes if boxes.size else None))
    return scores
