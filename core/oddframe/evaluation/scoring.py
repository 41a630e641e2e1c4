"""Clips' scores, by the same windows that a scan uses."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from oddframe.detection.windows import Scorer, Window, Windower, score_windows
from oddframe.recipe import WindowConfig
from oddframe.training.clips import Clip

_STEPS_AT_ONCE = 1024


def targets_of(clips: Sequence[Clip], labels: Sequence[str]) -> NDArray[np.float32]:
    """[N, C], with a 1 under each clip's label; a normal clip has none."""
    return np.array([[clip.label == label for label in labels] for clip in clips], np.float32)


def peak_scores(clips: Sequence[Clip], scorer: Scorer, config: WindowConfig) -> NDArray[np.float32]:
    """Each clip's highest score for each label, [N, C]."""
    peaks: dict[int, NDArray[np.float32]] = {}
    numbered = ((index, window) for index, clip in enumerate(clips) for window in _windows(clip, config))
    while batch := list(itertools.islice(numbered, max(1, _STEPS_AT_ONCE // config.steps))):
        scored = score_windows([window for _, window in batch], scorer, config.steps)
        for (index, _), scores in zip(batch, scored, strict=True):
            peaks[index] = np.maximum(peaks.get(index, 0), scores.values.max(axis=0))
    return np.array(list(peaks.values()))


def _windows(clip: Clip, config: WindowConfig) -> Iterator[Window]:
    windower = Windower(config)
    for run in clip.runs:
        for chunk in clip.video.chunks(run):
            yield from windower.push(chunk)
        yield from windower.flush()
