"""Which stretches of a video get a preview."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from oddframe import core
from oddframe_plugins.report.previews import Shot

_MARGIN_S = 1.5
_NEAR_MISS_S = 6.0
_NEAR = 0.5  # of the threshold


def event_shots(source: core.Source, timeline: core.Timeline, alarms: NDArray[np.float32], most_s: float) -> list[Shot]:
    """Each event with a margin, or of a longer one the `most_s` round its highest score. `alarms` are [N, C]."""
    shots = []
    for event in timeline.events:
        first, last = np.searchsorted(timeline.times_s[:, 0], [event.start_s, event.end_s])
        peak_s = timeline.times_s[first + alarms[first:last, source.labels.names.index(event.label)].argmax()].mean()
        margin_s = min(_MARGIN_S, max(0, (most_s - (event.end_s - event.start_s)) / 2))
        shots.append(_around(peak_s, most_s, event.start_s - margin_s, event.end_s + margin_s, timeline))
    return sorted(set(shots), key=lambda shot: (shot.start_s, shot.end_s, shot.peak_s))


def near_misses(
    source: core.Source, timeline: core.Timeline, alarms: NDArray[np.float32], shown: Sequence[Shot]
) -> Iterator[tuple[float, Shot]]:
    """The highest scores that no other shot shows, from the highest down, each as a share of its threshold."""
    thresholds = np.array([source.thresholds[label] for label in source.labels.names])
    nearness, middles_s = (alarms / thresholds.clip(min=1e-6)).max(axis=1), timeline.times_s.mean(axis=1)

    def cover(shot: Shot) -> None:
        nearness[np.searchsorted(middles_s, shot.start_s) : np.searchsorted(middles_s, shot.end_s, "right")] = 0

    for shot in shown:
        cover(shot)
    for event in timeline.events:  # the rest of a long one
        cover(Shot(event.start_s, event.end_s, event.start_s))
    while nearness[step := nearness.argmax()] >= _NEAR:
        shot = _around(middles_s[step], _NEAR_MISS_S, 0, np.inf, timeline)
        yield float(nearness[step]), shot
        cover(shot)


def _around(peak_s: float, most_s: float, first_s: float, last_s: float, timeline: core.Timeline) -> Shot:
    first_s, last_s = max(0.0, first_s), min(last_s, timeline.duration_s or 0)
    start_s = max(first_s, min(peak_s - most_s / 2, last_s - most_s))
    return Shot(float(start_s), float(min(last_s, start_s + most_s)), float(peak_s))
