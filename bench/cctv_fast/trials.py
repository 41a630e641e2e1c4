"""What the out-of-fold models make of footage from sources that they have not seen."""

import functools
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

import altering
from folds import Models
from oddframe import core
from oddframe.evaluation.thresholds import upper_bound

FLAGGED = 0.02  # of the normal clips, at the threshold
_load = functools.cache(core.load)


def clip_scores(clips: list[core.Record], models: Models) -> list[float | None]:
    return [_load(models[clip.group]).scan(clip.source).score for clip in clips]


def threshold_for(clips: list[core.Record], scores: NDArray[np.float64]) -> float:
    """From every seed's scores together, [seeds, clips]."""
    normal = np.sort(scores[:, [clip.label == core.NORMAL for clip in clips]].ravel())
    allowed = int(FLAGGED * len(normal))
    return float(normal[-allowed - 1] + normal[-allowed]) / 2


def on_clips(clips: list[core.Record], scores: NDArray[np.float64], threshold: float) -> dict[str, Any]:
    """Each figure's mean over the seeds, its standard deviation, and its 95% interval from resampling sources."""
    truth, groups = np.array([clip.label != core.NORMAL for clip in clips]), np.array([clip.group for clip in clips])

    def figures(taken: NDArray[np.intp]) -> list[list[float]]:
        y = truth[taken]
        return [
            [roc_auc_score(y, s), (s[y] >= threshold).mean(), (s[~y] >= threshold).mean()] for s in scores[:, taken]
        ]

    rng, members = np.random.default_rng(0), [np.flatnonzero(groups == group) for group in np.unique(groups)]
    draws = [np.concatenate([members[at] for at in rng.integers(len(members), size=len(members))]) for _ in range(1000)]
    own, intervals = (
        np.array(figures(np.arange(len(clips)))),
        np.quantile([np.mean(figures(draw), 0) for draw in draws], [0.025, 0.975], axis=0),
    )
    table = np.c_[own.mean(axis=0), own.std(axis=0, ddof=1), intervals.T].round(3).tolist()
    return dict(zip(("video_auc", "video_recall", "video_false_positive_rate"), table, strict=True))


def false_alarms(recordings: list[core.Record], models: Models, threshold: float) -> dict[str, Any]:
    timelines = [_load(models[each.group]).scan(each.source, threshold=threshold) for each in recordings]
    hours, count = sum(each.duration_s or 0 for each in timelines) / 3600, sum(len(each.events) for each in timelines)
    return {"minutes": round(60 * hours, 1), "alarms": count, "per_hour_below": round(upper_bound(count) / hours, 1)}


def mishaps(normal: list[core.Record], models: Models, threshold: float, file: Path) -> dict[str, Any]:
    """How many of one video from each source raise an event, as they are and with each mishap."""
    rng, raised = np.random.default_rng(0), Counter[str]()
    chosen = list({record.group: record for record in normal}.values())
    pictures = [altering.pictures_of(record.source, most_s=8, size=(320, 240)) for record in chosen]
    for at, record in enumerate(chosen):
        changed = {name: mishap(pictures[at], pictures[at - 1], rng) for name, mishap in altering.MISHAPS.items()}
        for name, footage in {"unaltered": pictures[at], **changed}.items():
            timeline = _load(models[record.group]).scan(altering.write(file, footage, fps=10), threshold=threshold)
            raised[name] += bool(timeline.events)
    return {"videos": len(chosen), **raised}


def spliced(fights: list[core.Record], recording: Path, models: Models, threshold: float, file: Path) -> dict[str, Any]:
    """Each fight, put at a random moment into a normal recording."""
    rng, around = np.random.default_rng(0), altering.pictures_of(recording, most_s=12)
    errors_s, counts = [], Counter[str]()
    for record in fights:
        detector, fight, at = _load(models[record.group]), altering.pictures_of(record.source), rng.integers(90, 270)
        altering.write(file, torch.cat([around[:at], fight, around[at:]]))
        events, true_s = detector.scan(file, threshold=threshold).events, np.array([at, at + len(fight)]) / altering.FPS
        counts["found alone"] += bool(detector.scan(record.source, threshold=threshold).events)
        counts["found"] += bool(events)
        errors_s += [np.abs([events[0].start_s, events[-1].end_s] - true_s).max()] if events else []
    within = {"within a second": int(np.sum(np.array(errors_s) <= 1)), "worst_s": round(float(max(errors_s)), 2)}
    return {"fights": len(fights), **counts, **within}


def formats(clips: list[core.Record], models: Models, threshold: float, file: Path) -> dict[str, Any]:
    """How many clips give the events that they give at 360p and 30 frames a second, to within a step."""
    same, widest = Counter[str](), 0.0
    for clip in clips:
        pictures, detector = altering.pictures_of(clip.source, size=(640, 360)), _load(models[clip.group])
        usual, *others = (
            detector.scan(altering.write(file, pictures, fps=fps, height=height), threshold=threshold)
            for fps, height in [(30, 360), (10, 360), (30, 1080)]
        )
        for name, other in zip(("10 a second", "1080p"), others, strict=True):
            ours_s, its_s = ([(event.start_s, event.end_s) for event in each.events] for each in (usual, other))
            same[name] += len(ours_s) == len(its_s) and np.allclose(ours_s, its_s, atol=0.31)
            widest = max(widest, abs((usual.score or 0) - (other.score or 0)))
    return {"clips": len(clips), **same, "largest change of score": round(widest, 3)}
