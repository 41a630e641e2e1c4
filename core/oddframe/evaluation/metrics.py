"""Figures for a set of scored clips."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from oddframe.interfaces.dataset import NORMAL
from oddframe.training.clips import Clip


@dataclass(frozen=True)
class ScoredClip:
    source: str
    start_s: float
    end_s: float
    label: str
    predicted: str
    score: float


@dataclass(frozen=True)
class Evaluation:
    """Figures per clip. Accuracy asks for the right label; the others ask only whether there was an incident.

    A figure that the data cannot give, such as the AUC of one class, is None.
    """

    accuracy: float
    precision: float | None
    recall: float | None
    f1: float | None
    auc: float | None
    average_precision: float | None
    labels: list[str]
    confusion_matrix: list[list[int]]
    """A row for each true label and a column for each predicted one, in the order of `labels`."""
    thresholds: dict[str, float]
    clips: list[ScoredClip] = field(repr=False)
    seen_in_training: int = 0
    """How many of the clips come from videos that the model was trained or validated on."""
    failed: dict[str, str] = field(default_factory=dict)
    """The sources that could not be read, and are in no figure, each with the reason."""

    @property
    def figures(self) -> dict[str, float | None]:
        return {
            name: getattr(self, name) for name in ("accuracy", "precision", "recall", "f1", "auc", "average_precision")
        }

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def measure(clips: Sequence[Clip], scores: NDArray[np.float32], thresholds: Mapping[str, float]) -> Evaluation:
    """`scores` is [N, C], with the labels in the order of `thresholds`."""
    labels = [NORMAL, *thresholds]
    truth = np.array([labels.index(clip.label) for clip in clips])
    raised = scores >= np.array(list(thresholds.values()))
    predicted = np.where(raised.any(axis=1), 1 + np.where(raised, scores, -1).argmax(axis=1), 0)
    incident, peaks = truth > 0, scores.max(axis=1)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        incident, predicted > 0, average="binary", zero_division=np.nan
    )
    both_kinds = 0 < incident.sum() < len(clips)
    return Evaluation(
        accuracy=float(np.mean(truth == predicted)),
        precision=_defined(precision),
        recall=_defined(recall),
        f1=_defined(f1),
        auc=float(metrics.roc_auc_score(incident, peaks)) if both_kinds else None,
        average_precision=float(metrics.average_precision_score(incident, peaks)) if both_kinds else None,
        labels=labels,
        confusion_matrix=metrics.confusion_matrix(truth, predicted, labels=range(len(labels))).tolist(),
        thresholds=dict(thresholds),
        clips=[
            ScoredClip(str(clip.source), round(clip.start_s, 3), round(clip.end_s, 3), clip.label, labels[guess], peak)
            for clip, guess, peak in zip(clips, predicted.tolist(), peaks.tolist(), strict=True)
        ],
    )


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
