"""Measuring a model on labelled videos, whose cached features are scored by the same windows as in a scan."""

import itertools
import logging
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from oddframe.data.clips import Clip, load_clips
from oddframe.data.feature_cache import CachedVideo, identify
from oddframe.data.records import Data, read_records, with_one_incident
from oddframe.data.splits import given_splits, warn_of_duplicates
from oddframe.evaluation.evaluation import Evaluation
from oddframe.evaluation.metrics import ScoredVideo, Span, video_scores
from oddframe.evaluation.run_files import check_run_destination, write_run
from oddframe.evaluation.runs import Run, Trial
from oddframe.interfaces.dataset import Record
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.model import Model, learns_from
from oddframe.model.windows import ScoreFunction, Window, Windower, score_windows
from oddframe.pipeline.events import EventTracker
from oddframe.runtime.distributed import DistributedContext, is_rank_zero
from oddframe.types.errors import ConfigError, DataError, VideoError
from oddframe.types.events import Scores
from oddframe.types.features import Features
from oddframe.types.labels import NORMAL, Labels
from oddframe.types.progress import Progress
from oddframe.types.recipe import EventConfig, WindowConfig

log = logging.getLogger(__name__)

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


def measure(
    clips: Sequence[Clip],
    scorer: ClipScorer,
    thresholds: Mapping[str, float],
    events: EventConfig,
    learnt: Collection[str],
) -> Evaluation:
    """On the videos that `clips` come from. `learnt` are the fingerprints of those that the model has seen."""
    firsts = list({clip.source: clip for clip in clips}.values())
    scored = scorer.step_scores([(clip.video, clip.whole.runs) for clip in firsts])
    tracker = EventTracker(scorer.labels, thresholds, events)
    videos = [_scored(clip, steps, tracker) for clip, steps in zip(firsts, scored, strict=True)]
    if seen := sum(video.fingerprint in learnt for video in videos):
        log.warning(
            "the model was trained or validated on %d of these %d videos: the metrics flatter", seen, len(videos)
        )
    untimed = sum(not video.timed for video in videos)
    if untimed and any(video.timed and video.incidents for video in videos):
        log.warning("%d videos of incidents have no times, and count only in the metrics per video", untimed)
    return Evaluation(scorer.labels, dict(thresholds), videos, seen)


def _scored(clip: Clip, steps: Scores, tracker: EventTracker) -> ScoredVideo:
    events, at, whole = [], 0, clip.whole
    for run in whole.runs:
        part = slice(at, at := at + len(run))
        events += [*tracker.push(Scores(steps.values[part], steps.start_s[part], steps.end_s[part])), *tracker.flush()]
    truth = [
        Span(interval.start_s, min(interval.end_s, whole.length_s), interval.label)
        for interval in whole.intervals
        if interval.start_s < whole.length_s
    ]
    timed = all(interval.label == NORMAL or interval.record.intervals_s for interval in whole.intervals)
    return ScoredVideo(str(clip.source), clip.fingerprint, clip.group, truth, timed, sorted(events), steps)


def evaluate(
    model: Model, data: Data, *, out: str | Path | None, overwrite: bool, fps: float | None, progress: Progress
) -> Evaluation:
    learnt = set(model.manifest.data.fingerprints)
    if out is not None:
        if not is_rank_zero():
            raise ConfigError("each of torchrun's processes evaluates alone, so give `out` only in that of rank 0")
        check_run_destination(Path(out), overwrite=overwrite)
    records, others = _records_for(model, data)
    clips, failed = load_clips(records, model.extractor, fps=fps, progress=progress)
    duplicates = _duplicates(clips, others, model.extractor)
    warn_of_duplicates(duplicates, "the metrics count them")
    recipe = model.recipe
    scorer = ClipScorer(*model.head.scorer(), recipe.window, model.head.labels)
    evaluation = replace(
        measure(clips, scorer, model.thresholds, recipe.events, learnt), twins=duplicates, failed=failed
    )
    if out is not None:
        trial = Trial(evaluation, {"test": [video.source for video in evaluation.videos]}, recipe.training.seed)
        write_run(Run(model.name, recipe.model_dump(mode="json"), [trial]), Path(out), overwrite=overwrite)
    return evaluation


def _records_for(model: Model, data: Data) -> tuple[list[Record], list[Record]]:
    """The records to measure on, and the others. Raises if the model does not know the labels of the first."""
    head, records = model.head, read_records(data)
    # A head that saw no labelled data cannot know this data's names, so its one label stands for every incident.
    # Asking the head imports torch, so that comes last.
    if (
        len(head.labels.names) == 1
        and any(record.label not in head.labels.classes for record in records)
        and learns_from(model.recipe) != "labelled data"
    ):
        records = with_one_incident(records, head.labels.names[0])
    records, others = _measured_part(records)
    known = head.labels.classes
    found = {record.label for record in records}
    if not head.labels.has_normal and any(record.intervals_s for record in records):
        found.add(NORMAL)  # the rest of a video with times
    if unknown := sorted(found - set(known)):
        raise DataError(f"the data has the labels {', '.join(unknown[:20])}; the model knows only {', '.join(known)}")
    return records, others


def _measured_part(records: list[Record]) -> tuple[list[Record], list[Record]]:
    """The test split, or else the validation split, or else everything; and the other records."""
    # Paths stand in for the files' contents, since the other splits' videos need not be read, or be there.
    named = [SimpleNamespace(**vars(record), fingerprint=str(record.source.resolve())) for record in records]
    splits = given_splits(named)
    name = next((name for name in ("test", "validation") if name in splits), None)
    if name is None:
        return records, []
    log.info("measuring only the %s split", name)
    placed = list(zip(records, splits, strict=True))
    return [record for record, at in placed if at == name], [record for record, at in placed if at != name]


def _duplicates(clips: list[Clip], others: list[Record], extractor: FrozenExtractor) -> dict[str, str]:
    """Measured videos that have a copy among `others`. Only files of the same size are read."""
    measured = {clip.fingerprint: clip.source for clip in clips}
    sizes = {_size(source) for source in measured.values()}
    duplicates = {}
    for source in dict.fromkeys(record.source for record in others if _size(record.source) in sizes):
        try:
            fingerprint = identify(source, extractor).fingerprint
        except VideoError:
            continue
        if fingerprint in measured:
            duplicates[str(measured[fingerprint])] = str(source)
    return duplicates


def _size(source: Path) -> int | None:
    return source.stat().st_size if source.is_file() else None
