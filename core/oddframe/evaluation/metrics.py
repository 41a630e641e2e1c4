"""A video's scores beside its labels, and the metrics that are computed from them.

A `Metric` takes a weight for each video, [R, V], and gives R values. Weights of 1 give the metric itself, and the
bootstrap passes its resampled counts as the R rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from oddframe.types.events import Event, Scores
from oddframe.types.labels import NORMAL, Labels


class Span(NamedTuple):
    start_s: float
    end_s: float
    label: str


def video_scores(steps: Scores, labels: Labels) -> NDArray[np.float32]:
    """A video's score for each label, [C]: an incident's highest, or an action's mean over the time.

    Exclusive incidents all take their scores from one step, the least normal.
    """
    if labels.add_up:
        return np.asarray(steps.values[labels.overall(steps.values).argmax()])
    if labels.has_normal:
        return np.asarray(steps.values.max(axis=0))
    return np.asarray(np.average(steps.values, 0, steps.end_s - steps.start_s), np.float32)


@dataclass(frozen=True, eq=False)
class ScoredVideo:
    """`truth` is its labelled intervals in order; `timed` is False if an incident's label is on the whole video."""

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
    """How much of each interval from `starts_s` to `ends_s` lies in `spans`, which are in order and do not overlap."""
    if not spans:
        return np.zeros(len(starts_s))
    edges_s = np.array([span[:2] for span in spans]).ravel()
    covered_s = np.r_[0, np.cumsum(np.diff(edges_s) * (np.arange(len(edges_s) - 1) % 2 == 0))]
    within_s = np.interp(ends_s, edges_s, covered_s) - np.interp(starts_s, edges_s, covered_s)
    return np.where(within_s > 1e-6, within_s, 0)


Array = NDArray[np.float64]
Metric = Callable[[Array], Array]

_CELLS_AT_ONCE = 2**21


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Metric:
    """The weighted sum over videos of `numerator`, divided by that of `denominator`."""
    return lambda counts: _divided(counts @ np.asarray(numerator, float), counts @ np.asarray(denominator, float))


def _divided(numerator: Array, denominator: Array) -> Array:
    return np.divide(numerator, denominator, out=np.full_like(numerator, np.nan), where=denominator > 0)


class RankedScores:
    """N scores in order, for the ROC curve and the metrics that need no threshold.

    `weights`, [N, 2], say how much each score counts as normal and as an incident. `owners` are their videos' indices.
    """

    def __init__(self, scores: ArrayLike, weights: Array, owners: ArrayLike, videos: int) -> None:
        distinct, ranks = np.unique(-np.asarray(scores), return_inverse=True)
        # Neighbouring scores that only normal moments have can share a rank: no metric tells them apart.
        found = np.bincount(ranks, weights[:, 1], len(distinct)) > 0
        ranks = (np.cumsum(found | np.r_[True, found[:-1]]) - 1)[ranks]
        shape = int(ranks.max(initial=0)) + 1, videos
        self._normal, self._incident = (csr_array((side, (ranks, owners)), shape=shape) for side in weights.T)

    def auc(self, counts: Array) -> Array:
        """The area under the ROC curve: how often an incident outscores a normal moment, with a tie as half."""
        return self._over(counts, lambda normal, incident: (incident.cumsum(0) - incident / 2) * normal, by_normal=True)

    def average_precision(self, counts: Array) -> Array:
        def terms(normal: Array, incident: Array) -> Array:
            return incident * np.nan_to_num(_divided(incident.cumsum(0), (normal + incident).cumsum(0)))

        return self._over(counts, terms, by_normal=False)

    def curve(self) -> tuple[Array, Array]:
        """The false and the true positive rate at each threshold, from the highest down."""
        normal, incident = (np.r_[0, side.sum(axis=1).cumsum()] for side in (self._normal, self._incident))
        return normal / normal[-1], incident / incident[-1]

    def _over(self, counts: Array, terms: Callable[[Array, Array], Array], *, by_normal: bool) -> Array:
        values = []
        for rows in np.array_split(counts, min(len(counts), 1 + len(counts) * self._normal.shape[0] // _CELLS_AT_ONCE)):
            normal, incident = self._normal @ rows.T, self._incident @ rows.T
            total = incident.sum(0) * (normal.sum(0) if by_normal else normal.any(0))
            values.append(_divided(terms(normal, incident).sum(0), total))
        return np.concatenate(values)


def video_ranking(videos: Sequence[ScoredVideo], scores: ArrayLike) -> RankedScores:
    incident = np.array([video.label != NORMAL for video in videos])
    return RankedScores(scores, np.c_[~incident, incident].astype(float), np.arange(len(videos)), len(videos))


def frame_ranking(videos: Sequence[ScoredVideo], labels: Labels) -> RankedScores:
    """Every moment weighs the same, which at a steady frame rate is every frame."""
    timed = [(index, video) for index, video in enumerate(videos) if video.timed]
    return RankedScores(
        np.concatenate([labels.overall(video.steps.values) for _, video in timed]),
        np.concatenate([video.seconds for _, video in timed]),
        np.concatenate([np.full(len(video.seconds), index) for index, video in timed]),
        len(videos),
    )


def video_metrics(
    videos: Sequence[ScoredVideo], ranking: RankedScores, flagged: NDArray[np.bool_]
) -> dict[str, Metric]:
    """Per video: whether it holds an incident, of whatever kind."""
    incident = np.array([video.label != NORMAL for video in videos])
    return {
        "video_precision": ratio(incident & flagged, flagged),
        "video_recall": ratio(incident & flagged, incident),
        "video_f1": ratio(2 * (incident & flagged), 1 * incident + flagged),
        "video_false_positive_rate": ratio(~incident & flagged, ~incident),
        "video_auc": ranking.auc,
        "video_average_precision": ranking.average_precision,
    }


def frame_metrics(videos: Sequence[ScoredVideo], ranking: RankedScores) -> dict[str, Metric]:
    anomalous = np.array([video.label != NORMAL for video in videos])
    return {
        "frame_auc": ranking.auc,
        "frame_auc_anomalous_videos": lambda counts: ranking.auc(counts * anomalous),
        "frame_average_precision": ranking.average_precision,
    }


def event_metrics(videos: Sequence[ScoredVideo], *, timed: bool) -> dict[str, Metric]:
    """An event is right if it overlaps an incident, and an incident is found if an event overlaps it."""
    tallies = np.array([_tally(video) if video.timed else np.zeros(6) for video in videos])
    right, false, found, incidents, normal_s, flagged_s = tallies.T
    rate = {"false_alarms_per_hour": ratio(false, normal_s / 3600)}
    if not timed:
        return rate
    return {
        "frame_false_positive_rate": ratio(flagged_s, normal_s),  # one endless event is never a false one
        "event_precision": ratio(right, right + false),
        "event_recall": ratio(found, incidents),
        **rate,
    }


def _tally(video: ScoredVideo) -> Array:
    """Right events, false events, incidents found, all incidents, normal seconds, and those of them in an event."""
    raised: list[Span] = []
    for event in sorted(video.events):  # events of several labels at once are one alarm
        if raised and event.start_s < raised[-1].end_s:
            raised[-1] = raised[-1]._replace(end_s=max(raised[-1].end_s, event.end_s))
        else:
            raised.append(Span(event.start_s, event.end_s, event.label))
    normal = [span for span in video.truth if span.label == NORMAL]
    on_incident, on_normal = map(partial(_overlaps_s, raised), (video.incidents, normal))
    counts = [
        np.count_nonzero(on_incident),
        np.count_nonzero((on_incident == 0) & (on_normal > 0)),  # an event in unlabelled footage is neither
        np.count_nonzero(_overlaps_s(video.incidents, raised)),
    ]
    return np.array([*counts, len(video.incidents), video.seconds[:, 0].sum(), on_normal.sum()])


def _overlaps_s(spans: list[Span], others: list[Span]) -> Array:
    starts_s, ends_s = np.array([span[:2] for span in spans]).reshape(-1, 2).T
    return seconds_within(others, starts_s, ends_s)
