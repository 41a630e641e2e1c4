"""Intervals from resampling whole groups: videos of one camera rise and fall together."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from oddframe.data.splits import groups_of
from oddframe.evaluation.metrics import Array

if TYPE_CHECKING:
    from oddframe.evaluation.evaluation import Evaluation

DRAWS = 1000

Interval = tuple[float, float] | None


def resampled(*runs: Sequence[Evaluation]) -> list[dict[str, Array]]:
    """For each run, its figures' means over its evaluations, in each draw. All runs share the draws."""
    videos = [video for run in runs for evaluation in run for video in evaluation.videos]
    videos.sort(key=lambda video: video.fingerprint)
    group_of = dict(zip((video.fingerprint for video in videos), groups_of(videos).tolist(), strict=True))
    count = max(group_of.values()) + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS).astype(float)
    means = []
    for run in runs:
        values: dict[str, list[Array]] = {}
        for evaluation in run:
            counts = draws[:, [group_of[video.fingerprint] for video in evaluation.videos]]
            for name, figure in evaluation.formulas.items():
                values.setdefault(name, []).append(figure(counts))
        means.append({name: np.ma.masked_invalid(rows).mean(axis=0).filled(np.nan) for name, rows in values.items()})
    return means


def interval(draws: Array) -> Interval:
    """The middle 95%. None if the draws do not vary, as with one group or no error: that shows no certainty."""
    defined = draws[np.isfinite(draws)]
    if len(defined) < len(draws) / 2:
        return None
    low, high = np.quantile(defined, [0.025, 0.975]).tolist()
    return (low, high) if high - low > 1e-9 else None
