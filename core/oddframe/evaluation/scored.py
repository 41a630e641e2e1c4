"""One video's scores beside its labels: all that a figure, a plot or a comparison needs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddframe.types.events import Event, Scores
from oddframe.types.labels import NORMAL, Labels


class Span(NamedTuple):
    start_s: float
    end_s: float
    label: str


def summed_up(steps: Scores, labels: Labels) -> NDArray[np.float32]:
    """One score for each label, [C]: an incident's highest, or an action's mean over the time.

    Scores that add up are those of the least normal step.
    """
    if labels.add_up:
        return np.asarray(steps.values[labels.overall(steps.values).argmax()])
    if labels.has_normal:
        return np.asarray(steps.values.max(axis=0))
    return np.asarray(np.average(steps.values, 0, steps.end_s - steps.start_s), np.float32)


@dataclass(frozen=True, eq=False)
class ScoredVideo:
    """`truth` is its labelled stretches in order; `timed` is False if an incident's label is on the whole video."""

    source: str
    fingerprint: str
    group: str | None
    truth: list[Span]
    timed: bool
    events: list[Event]
    steps: Scores = field(repr=False)

    @cached_property
    def label(self) -> str:
        """The incident that takes the longest, or normal if it has none."""
        lengths_s: dict[str, float] = {}
        for span in self.incidents:
            lengths_s[span.label] = lengths_s.get(span.label, 0) + span.end_s - span.start_s
        return max(lengths_s, key=lengths_s.__getitem__, default=NORMAL)

    @property
    def incidents(self) -> list[Span]:
        return [span for span in self.truth if span.label != NORMAL]

    @cached_property
    def seconds(self) -> NDArray[np.float64]:
        """How much of each step is labelled normal, and how much an incident, [N, 2]."""
        normal = [span for span in self.truth if span.label == NORMAL]
        starts_s, ends_s = self.steps.start_s, self.steps.end_s
        return np.stack([seconds_within(spans, starts_s, ends_s) for spans in (normal, self.incidents)], axis=1)

    @cached_property
    def labelled_steps(self) -> Scores:
        known = self.seconds.any(axis=1)
        return Scores(self.steps.values[known], self.steps.start_s[known], self.steps.end_s[known])


def seconds_within(
    spans: list[Span], starts_s: NDArray[np.float64], ends_s: NDArray[np.float64]
) -> NDArray[np.float64]:
    """How much of each stretch from `starts_s` to `ends_s` lies in `spans`, which are in order and do not overlap."""
    if not spans:
        return np.zeros(len(starts_s))
    edges_s = np.array([span[:2] for span in spans]).ravel()
    covered_s = np.r_[0, np.cumsum(np.diff(edges_s) * (np.arange(len(edges_s) - 1) % 2 == 0))]
    within_s = np.interp(ends_s, edges_s, covered_s) - np.interp(starts_s, edges_s, covered_s)
    return np.where(within_s > 1e-6, within_s, 0)
