"""A model's scores on labelled videos, their metrics, and bootstrap confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddframe.data.splits import groups_of
from oddframe.evaluation import metrics
from oddframe.evaluation.metrics import Array, Metric, RankedScores, ScoredVideo, video_scores
from oddframe.types.labels import Labels


@dataclass(frozen=True, eq=False)
class Evaluation:
    labels: Labels
    thresholds: dict[str, float]
    videos: list[ScoredVideo] = field(repr=False)
    seen_in_training: int = 0
    """How many of the videos the model was trained or validated on."""
    twins: dict[str, str] = field(default_factory=dict)
    """Videos with an identical file in another split of the data, each with that file."""
    failed: dict[str, str] = field(default_factory=dict)
    """The sources that could not be read, and are in no metric, each with the reason."""

    @cached_property
    def figures(self) -> dict[str, float | None]:
        """The metrics that apply to this data. One that is undefined, such as the AUC of one class, is None."""
        values = {name: metric(np.ones((1, len(self.videos))))[0] for name, metric in self.formulas.items()}
        return {name: None if np.isnan(value) else float(value) for name, value in values.items()}

    @cached_property
    def intervals(self) -> dict[str, ConfidenceInterval]:
        """Each metric's 95% interval, from resampling groups."""
        return {name: confidence_interval(draws) for name, draws in resampled([self])[0].items()}

    @cached_property
    def scores(self) -> NDArray[np.float32]:
        """Each video's score for each label, [V, C]."""
        return np.array([video_scores(video.labelled_steps, self.labels) for video in self.videos])

    @cached_property
    def predicted(self) -> list[str]:
        """Each video's highest label among those that reach their thresholds, or else normal."""
        scores = self.scores
        if self.labels.has_normal:
            raised = self.labels.alarms(scores) >= np.array([self.thresholds[name] for name in self.labels.names])
            scores = np.c_[np.full(len(scores), -0.5), np.where(raised, scores, -1)]
        return [self.labels.classes[at] for at in scores.argmax(axis=1)]

    @property
    def confusion_matrix(self) -> list[list[int]]:
        """A row for each true class and a column for each predicted one, in the order of `labels.classes`."""
        index_of = {name: at for at, name in enumerate(self.labels.classes)}
        matrix = [[0] * len(index_of) for _ in index_of]
        for video, predicted in zip(self.videos, self.predicted, strict=True):
            matrix[index_of[video.label]][index_of[predicted]] += 1
        return matrix

    @cached_property
    def rankings(self) -> dict[str, RankedScores]:
        """What ROC curves are drawn from: per video, and where incidents have times, per frame."""
        if not self.labels.has_normal:
            return {}
        rankings = {"video": metrics.video_ranking(self.videos, self.labels.overall(self.scores))}
        if any(video.timed and video.incidents for video in self.videos):
            rankings["frame"] = metrics.frame_ranking(self.videos, self.labels)
        return rankings

    @cached_property
    def formulas(self) -> dict[str, Metric]:
        videos, classes, everything = self.videos, self.labels.classes, np.ones(len(self.videos))
        right = [video.label == predicted for video, predicted in zip(videos, self.predicted, strict=True)]
        formulas = {"video_accuracy": metrics.ratio(right, everything)}
        for top, fewest in [(1, 3), (5, 6)]:
            if len(classes) >= fewest:
                formulas[f"video_top{top}"] = metrics.ratio(self._true_ranks <= top, everything)
        if self.labels.has_normal:
            flagged = np.array(self.predicted) != classes[0]
            formulas |= metrics.video_metrics(videos, self.rankings["video"], flagged)
            if frames := self.rankings.get("frame"):
                formulas |= metrics.frame_metrics(videos, frames)
            formulas |= metrics.event_metrics(videos, timed=frames is not None)
        return formulas

    @cached_property
    def _true_ranks(self) -> NDArray[np.intp]:
        """The rank of each video's true class by score, from 1, with no threshold. A tie counts against it."""
        scores = self.scores
        if self.labels.has_normal:  # normal scores what is left at the least normal step
            scores = np.c_[1 - self.labels.overall(scores), scores]
        own = scores[np.arange(len(scores)), [self.labels.classes.index(video.label) for video in self.videos]]
        ranks: NDArray[np.intp] = (scores >= own[:, None]).sum(axis=1)
        return ranks

    def to_dict(self, *, intervals: bool = True) -> dict[str, Any]:
        """What `oddframe evaluate --json` prints."""
        scored = zip(self.videos, self.predicted, self.labels.overall(self.scores).tolist(), strict=True)
        return {
            "figures": self.figures,
            **({"intervals": self.intervals} if intervals else {}),
            "classes": self.labels.classes,
            "confusion_matrix": self.confusion_matrix,
            "thresholds": self.thresholds,
            "seen_in_training": self.seen_in_training,
            "twins": self.twins,
            "failed": self.failed,
            "videos": [
                {"source": video.source, "label": video.label, "predicted": predicted, "score": score}
                for video, predicted, score in scored
            ],
        }


DRAWS = 1000

ConfidenceInterval = tuple[float, float] | None


def resampled(*runs: Sequence[Evaluation]) -> list[dict[str, Array]]:
    """For each run, each metric's mean over its evaluations, in each bootstrap draw. All runs share the draws.

    Whole groups are resampled, since one camera's videos are not independent.
    """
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
            for name, metric in evaluation.formulas.items():
                values.setdefault(name, []).append(metric(counts))
        means.append({name: np.ma.masked_invalid(rows).mean(axis=0).filled(np.nan) for name, rows in values.items()})
    return means


def confidence_interval(draws: Array) -> ConfidenceInterval:
    """The middle 95%. None if the draws do not vary, as with one group or no errors, which would only look certain."""
    defined = draws[np.isfinite(draws)]
    if len(defined) < len(draws) / 2:
        return None
    low, high = np.quantile(defined, [0.025, 0.975]).tolist()
    return (low, high) if high - low > 1e-9 else None
