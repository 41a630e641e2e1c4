"""What a head finds: a score for each step, and the events that scores add up to."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from oddframe.types.frames import Box


@dataclass(frozen=True)
class Scores:
    """Consecutive steps: `values` is [N, C], `start_s` and `end_s` are [N], and any `boxes` are [N, 4]."""

    values: NDArray[np.float32]
    start_s: NDArray[np.float64]
    end_s: NDArray[np.float64]
    boxes: NDArray[np.float32] | None = None


@dataclass(frozen=True, order=True)
class Event:
    """An interval in which `label` reached its threshold. `score` is the highest in it.

    From a model that tells where, `box` holds everything that reached the threshold. Events of different labels or
    models may overlap. `id` is the same whenever this model finds it in this footage again.
    """

    start_s: float
    end_s: float
    label: str
    score: float
    box: Box | None = field(default=None, compare=False)
    id: str = field(default="", compare=False)
    camera: str = field(default="", compare=False)
