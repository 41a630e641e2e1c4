"""Choosing a threshold on validation scores."""

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_curve


def balanced_threshold(truth: NDArray[np.float32], scores: NDArray[np.float32]) -> float:
    """Where recall minus the false-alarm rate is highest, halfway to the next lower score; the highest such."""
    false_alarms, recalls, cuts = (part[1:] for part in roc_curve(truth, scores, drop_intermediate=False))
    best = int(np.argmax(np.round(recalls - false_alarms, 9)))
    below = cuts[best + 1] if best + 1 < len(cuts) else 0.0
    return (float(cuts[best]) + float(below)) / 2
