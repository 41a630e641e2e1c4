"""Choosing a threshold: on validation scores, or for one site from its normal footage."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from scipy.stats import gamma

from oddframe.model.model import Model, threshold_free
from oddframe.pipeline.events import EventTracker
from oddframe.types.errors import ConfigError, DataError
from oddframe.types.events import Scores
from oddframe.types.labels import Labels
from oddframe.types.recipe import EventConfig
from oddframe.types.timeline import Timeline
from oddframe.video.low_rate import TOO_LOW

log = logging.getLogger(__name__)


def choose_thresholds(labels: Labels, truth: NDArray[np.float32], scores: NDArray[np.float32]) -> dict[str, float]:
    """From clips' targets and scores, [N, C].

    Exclusive labels share one, since a mistake between two of them is no false alarm. An action is reported where
    it is more likely than all the others together.
    """
    if not labels.has_normal:
        return dict.fromkeys(labels.names, 0.5)
    if labels.exclusive:
        return dict.fromkeys(labels.names, balanced_threshold(truth.max(axis=1), labels.overall(scores)))
    return {name: balanced_threshold(truth[:, at], scores[:, at]) for at, name in enumerate(labels.names)}


def balanced_threshold(truth: NDArray[np.float32], scores: NDArray[np.float32]) -> float:
    """Where recall minus the false-alarm rate is highest.

    On a few dozen clips that curve is jagged, and its exact peak is luck; so each clip counts as spread over half
    the classes' standard deviation. Classes that do not overlap are divided halfway. All this is done on logits.
    """
    logits = logit(scores.astype(np.float64).clip(1e-7, 1 - 1e-7))
    incidents, others = logits[truth > 0], logits[truth == 0]
    if others.max() < incidents.min():
        return float(expit((others.max() + incidents.min()) / 2))
    spread = max(np.sqrt((incidents.var() + others.var()) / 2) / 2, 1e-6)
    cuts = np.linspace(logits.min(), logits.max(), 501)
    gains = [expit((incidents - cut) / spread).mean() - expit((others - cut) / spread).mean() for cut in cuts]
    return float(expit(cuts[np.argmax(gains)]))


_DAY_S = 86_400
_CONFIDENCE = 0.95
_USUAL_ALARM_S = 30  # one endless event would meet any rate, so each interval this long counts as another
_LOW_RATE = f"{TOO_LOW} for this model to see movement"


@dataclass(frozen=True)
class Calibration:
    threshold: float
    footage_s: float
    """What was examined."""
    false_alarms: int
    """In that footage, at the threshold."""
    most_per_day: float
    """The rate that the footage shows it to stay below, with 95% confidence."""
    needed_s: float
    """The least footage that could show the rate that was asked for."""
    failed: dict[str, str]
    """The sources that could not be used, each with the reason."""

    @property
    def supported(self) -> bool:
        return self.footage_s >= self.needed_s


def upper_bound(count: int) -> float:
    """The 95% upper confidence bound on the mean of a Poisson distribution, after seeing `count` alarms."""
    return float(gamma.ppf(_CONFIDENCE, count + 1))


def calibrated(model: Model, timelines: Iterable[Timeline], per_day: float) -> tuple[Model, Calibration]:
    """The model with its new threshold. `timelines` are not asked for until the request is known to make sense."""
    manifest = model.manifest
    if not 0 < per_day < math.inf:
        raise ConfigError(f"the false alarms a day are {per_day:g}; they must be above 0")
    if not manifest.has_normal:
        raise ConfigError(f'"{model.name}" names actions, one of which always holds, so it has no false alarms')
    current = max(manifest.thresholds.values())
    result = calibrate(list(timelines), model.head.labels, model.recipe.events, per_day, current)
    # Other metrics were measured at another threshold; only those that need none still hold.
    metrics = threshold_free(manifest.metrics)
    metrics["calibration"] = {
        "hours": result.footage_s / 3600,
        "false_alarms": result.false_alarms,
        "most_per_day": result.most_per_day,
    }
    changes = {"thresholds": dict.fromkeys(manifest.labels, result.threshold), "metrics": metrics}
    return model.with_manifest(manifest.model_copy(update=changes)), result


def calibrate(
    timelines: Sequence[Timeline], labels: Labels, events: EventConfig, per_day: float, current: float
) -> Calibration:
    """The lowest threshold that the footage shows to keep the rate. If it is too short, `current` is never lowered."""
    failed = {timeline.source: timeline.error for timeline in timelines if timeline.error}
    # A video that is given twice, or copied, shows nothing new.
    distinct = {timeline.scores.tobytes(): timeline for timeline in timelines if not timeline.error}
    runs: list[Scores] = []
    for timeline in distinct.values():
        runs += (usable := list(_usable(timeline)))
        if not usable:
            failed[timeline.source] = _LOW_RATE
        elif timeline.low_rate_s:
            log.warning("%s: part of it is not counted: %s", timeline.source, _LOW_RATE)
    if not runs:
        raise DataError(
            "none of the normal footage could be used: " + "; ".join(map(": ".join, list(failed.items())[:3]))
        )
    footage_s = sum(float(run.end_s[-1] - run.start_s[0]) for run in runs)
    needed_s, expected = upper_bound(0) / per_day * _DAY_S, per_day * footage_s / _DAY_S

    def alarms(threshold: float) -> int:
        tracker = EventTracker(labels, dict.fromkeys(labels.names, threshold), events)
        found = (event for run in runs for event in (*tracker.push(run), *tracker.flush()))
        return sum(1 + int((event.end_s - event.start_s) // _USUAL_ALARM_S) for event in found)

    # Try just above each score. Hysteresis's lower level must exceed the median score, or an event would never end.
    scores = np.concatenate([labels.overall(run.values) for run in runs]).astype(np.float64)
    above = scores + 1e-3 * np.minimum(scores, 1 - scores) + 1e-9
    least = min(current, float(np.median(above)) / events.hysteresis)
    candidates = np.unique(np.r_[above, least, current, 1].clip(least, 1))
    threshold = _lowest(candidates.tolist(), lambda each: upper_bound(alarms(each)) <= max(expected, upper_bound(0)))
    if threshold is None:
        raise DataError("the model gives this footage the highest score that there is, so no threshold can silence it")
    if footage_s < needed_s:
        threshold = max(threshold, current)
    count = alarms(threshold)
    result = Calibration(threshold, footage_s, count, upper_bound(count) / footage_s * _DAY_S, needed_s, failed)
    if threshold > current:
        peak = max(distinct.values(), key=lambda timeline: timeline.score or 0)
        log.info(
            "the threshold rose from %.4g. The highest score is %.4g, %.0f s into %s: check that this is no incident",
            *(current, peak.score, peak.times_s[peak.scores.argmax(), 0], peak.source),
        )
    if not result.supported:
        log.warning(
            "the footage is too short to support %g false alarms a day: it has %s, and that takes at least %s. The "
            "threshold raises no alarm in it, which shows only that there will be fewer than %.0f a day",
            *(per_day, _span(footage_s), _span(needed_s), result.most_per_day),
        )
    return result


def _usable(timeline: Timeline) -> Iterator[Scores]:
    """Where the rate is too low, only the still moments have scores, and those would make any threshold seem safe."""
    for run in timeline.runs():
        kept = np.ones(len(run.start_s), np.bool_)
        for start_s, end_s in timeline.low_rate_s:
            kept[np.searchsorted(run.start_s, start_s) : np.searchsorted(run.start_s, end_s)] = False
        for first, last in np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2):
            yield Scores(run.values[first:last], run.start_s[first:last], run.end_s[first:last])


def _lowest(candidates: list[float], quiet: Callable[[float], bool]) -> float | None:
    """The lowest `quiet` candidate, searched from the top. Bisection would fail: at a low threshold alarms merge, and
    their number falls again."""
    good, stride = len(candidates) - 1, 1
    if not quiet(candidates[good]):
        return None
    while good - stride >= 0 and quiet(candidates[good - stride]):
        good, stride = good - stride, 2 * stride
    while stride := stride // 2:
        if good - stride >= 0 and quiet(candidates[good - stride]):
            good -= stride
    return candidates[good]


def _span(seconds: float) -> str:
    return f"{seconds / 60:.1f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
