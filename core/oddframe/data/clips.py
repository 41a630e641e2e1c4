"""Clips: intervals of footage with one label each, and the cached features behind them."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oddframe.data.feature_cache import CachedVideo, FeatureCache, caching
from oddframe.data.records import LabelledInterval, intervals_of
from oddframe.interfaces.dataset import Record, Split
from oddframe.model.extractor import FrozenExtractor
from oddframe.types.errors import DataError
from oddframe.types.progress import Progress
from oddframe.types.timeline import breaks_in
from oddframe.video.source import check_fps

log = logging.getLogger(__name__)

# A sliver beside an incident is not known to be normal. In seconds, so that every model gets the same clips.
_SHORTEST_IMPLIED_S = 1.0


@dataclass(frozen=True)
class Whole:
    """The source that a clip is part of: all its labels, as they were given, and all its runs of steps."""

    intervals: list[LabelledInterval]
    runs: tuple[range, ...]
    length_s: float


@dataclass(frozen=True)
class Clip:
    """`runs` are its steps in `video`, divided wherever a gap interrupts them."""

    source: Path
    fingerprint: str
    label: str
    start_s: float
    end_s: float
    group: str | None
    split: Split | None
    video: CachedVideo
    runs: tuple[range, ...]
    whole: Whole


def load_clips(
    records: list[Record], extractor: FrozenExtractor, *, fps: float | None, progress: Progress, pixels: bool = False
) -> tuple[list[Clip], dict[str, str]]:
    """The records' clips, and for each source that had to be left out, the reason."""
    check_fps(fps)
    by_source: dict[Path, list[Record]] = defaultdict(list)
    spellings: dict[Path, Path] = {}
    for record in dict.fromkeys(records):
        by_source[spellings.setdefault(record.source.resolve(), record.source)].append(record)
    intervals = {source: intervals_of(listed) for source, listed in by_source.items()}

    durations_s = {
        source: next((each.duration_s for each in listed if each.duration_s), None)
        for source, listed in by_source.items()
    }
    with caching():
        cache = FeatureCache(extractor, fps, pixels=pixels)

    clips, failed, remarks = list[Clip](), {}, defaultdict[str, list[Path]](list)
    for source, loaded in cache.load(durations_s, progress).items():
        if isinstance(loaded, str):
            failed[str(source)] = loaded
            continue
        fingerprint, video = loaded
        clips += _clips(source, fingerprint, video, intervals[source])
        for remark in [*video.notes, *(["has gaps, which are left out"] if video.gaps else [])]:
            remarks[remark].append(source)
    for remark, (first, *others) in remarks.items():
        log.warning("%s%s: %s", first, f" and {len(others)} more" if others else "", remark)
    first_with: dict[tuple[str, float], Clip] = {}
    for clip in clips:
        if (first_clip := first_with.setdefault((clip.fingerprint, clip.start_s), clip)).label != clip.label:
            log.warning(
                "%s (%s) and %s (%s) are the same video", first_clip.source, first_clip.label, clip.source, clip.label
            )
    if not clips:
        name, reason = next(iter(failed.items()))
        raise DataError(f"none of the {len(failed)} videos could be read. The first is {name}: {reason}")
    for name, reason in failed.items():
        log.warning("%s was left out: %s", name, reason)
    return clips, failed


def _clips(source: Path, fingerprint: str, video: CachedVideo, intervals: list[LabelledInterval]) -> Iterator[Clip]:
    times_s = video.times_s()
    breaks = breaks_in(times_s)
    length_s = max([times_s[-1, 1], *(gap.end_s for gap in video.gaps)])

    def runs(first: int, last: int) -> tuple[range, ...]:
        edges = [first, *breaks[(first < breaks) & (breaks < last)].tolist(), last]
        return tuple(itertools.starmap(range, itertools.pairwise(edges)))

    whole = Whole(intervals, runs(0, len(times_s)), float(length_s))
    for interval in intervals:
        first, last = _steps_in(interval, times_s)
        if interval.implied and min(interval.end_s, length_s) - interval.start_s < _SHORTEST_IMPLIED_S:
            continue
        if interval.start_s >= length_s:
            raise DataError(f"{source} is {length_s:.1f} s long, but has a label from {interval.start_s:g} s on")
        if first >= last:
            log.warning("%s: the label at %g s falls in a gap, and was left out", source, interval.start_s)
            continue
        start_s, end_s = float(times_s[first, 0]), float(times_s[last - 1, 1])
        group, split = interval.record.group, interval.record.split
        yield Clip(source, fingerprint, interval.label, start_s, end_s, group, split, video, runs(first, last), whole)


def _steps_in(interval: LabelledInterval, times_s: NDArray[np.float64]) -> tuple[int, int]:
    """The steps that begin in the interval, or if none does, the one that it lies in."""
    first, last = np.searchsorted(times_s[:, 0], [interval.start_s - 1e-6, interval.end_s - 1e-6]).tolist()
    if first == last and first > 0 and interval.start_s < times_s[first - 1, 1]:
        first -= 1
    return first, last
