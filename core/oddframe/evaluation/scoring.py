"""ClipScorer cached footage, by the same windows that a scan uses."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from oddframe.data.clips import Clip
from oddframe.data.feature_cache import CachedVideo
from oddframe.evaluation.metrics import video_scores
from oddframe.model.windows import ScoreFunction, Window, Windower, score_windows
from oddframe.runtime.distributed import DistributedContext
from oddframe.types.events import Scores
from oddframe.types.features import Features
from oddframe.types.labels import Labels
from oddframe.types.recipe import WindowConfig

_STEPS_AT_ONCE = 1024
_BYTES_AT_ONCE = 2**22  # of features: a larger batch's maps leave the CPU's cache, and take fresh pages each time

VideoRuns = tuple[CachedVideo, Sequence[range]]
"""A video, and the runs of its steps to score. No window spans two runs."""


def targets_of(clips: Sequence[Clip], labels: Sequence[str]) -> NDArray[np.float32]:
    """[N, C], with a 1 under each clip's label; a normal clip has none."""
    return np.asarray(np.array([clip.label for clip in clips])[:, None] == np.array(labels), np.float32)


@dataclass(frozen=True)
class ClipScorer:
    """`reach` is the head's receptive field. If the cached steps are pixels, `encode` turns them into features."""

    scorer: ScoreFunction
    reach: int | None
    window: WindowConfig
    labels: Labels
    distributed: DistributedContext = field(default_factory=DistributedContext)
    encode: Callable[[Features], Features] | None = None

    def clip_scores(self, clips: Sequence[Clip]) -> NDArray[np.float32]:
        """Each clip's score for each label, [N, C], as if it were cut out as a file."""
        scored = self.step_scores([(clip.video, clip.runs) for clip in clips])
        return np.array([video_scores(scores, self.labels) for scores in scored])

    def step_scores(self, videos: Sequence[VideoRuns]) -> list[Scores]:
        """The scores of all the chosen steps of each video. Short videos share batches."""
        return self.distributed.map_shards(self._step_scores, videos)

    def _step_scores(self, videos: Sequence[VideoRuns]) -> Iterator[Scores]:
        for _, numbered in itertools.groupby(self._window_scores(videos), operator.itemgetter(0)):
            parts = [(scores.values, scores.start_s, scores.end_s) for _, scores in numbered]
            values, start_s, end_s = zip(*parts, strict=True)
            yield Scores(np.concatenate(values), np.concatenate(start_s), np.concatenate(end_s))

    def _window_scores(self, videos: Sequence[VideoRuns]) -> Iterator[tuple[int, Scores]]:
        numbered = ((index, window) for index, video_runs in enumerate(videos) for window in self._windows(*video_runs))
        steps = self.window.steps if self.reach is None else None  # a head that states its reach needs no padding
        for first in numbered:
            most_steps = min(_STEPS_AT_ONCE, _BYTES_AT_ONCE // first[1].features.values[0].nbytes)
            others = itertools.islice(numbered, max(0, most_steps // self.window.steps - 1))
            indices, windows = zip(first, *others, strict=True)
            yield from zip(indices, score_windows(windows, self.scorer, steps, len(self.labels.names)), strict=True)

    def _windows(self, video: CachedVideo, runs: Sequence[range]) -> Iterator[Window]:
        windower = Windower(self.window)
        for run in runs:
            for chunk in video.chunks(run):
                yield from windower.push(self.encode(chunk) if self.encode else chunk)
            yield from windower.flush()
