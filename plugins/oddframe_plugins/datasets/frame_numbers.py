"""From labels on numbered frames to intervals of time."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from oddframe import core

log = logging.getLogger(__name__)

PUBLISHED_FPS = 30
"""The rate of UCF-Crime's and UBI-Fights' videos."""

Span = tuple[int, int]
"""Frames counted from 0: the first one, and the one after the last."""


def flagged_spans(flags: Iterable[bool]) -> list[Span]:
    """The runs of frames whose flag is set."""
    spans, start = [], 0
    for flag, run in itertools.groupby(flags):
        end = start + sum(1 for _ in run)
        if flag:
            spans.append((start, end))
        start = end
    return spans


def in_seconds(spans: Sequence[Span], source: Path, count: int | None) -> tuple[tuple[float, float], ...]:
    """`spans` by the source's own timestamps, or at the published rate if it has none that fit the list.

    `count` is the number of frames that the list gives the video. A span that runs past the end stops there.
    """
    spans = [(start, min(end, count or end)) for start, end in spans]
    if spans and (times_s := _own_times(source, spans, count)):
        return tuple((times_s[start], times_s[min(end, len(times_s) - 1)]) for start, end in spans)
    return tuple((start / PUBLISHED_FPS, end / PUBLISHED_FPS) for start, end in spans)


def _own_times(source: Path, spans: Sequence[Span], count: int | None) -> list[float] | None:
    if source.suffix.lower() == ".npy":
        return None
    try:
        times_s: list[float] = core.frame_times(source).tolist()
    except core.VideoError:
        return None  # reported when the video is read
    found = len(times_s) - 1
    listed = count or max(found, *(end for _, end in spans))
    # Tools count a frame or two differently. Beyond that the video was cut short or converted to another rate,
    # and in both cases its labelled moments are still where they were in the published one.
    if abs(found - listed) <= max(2, listed // 200) and all(start < found for start, _ in spans):
        return times_s
    log.warning(
        "%s has %d frames, but its labels are for %d; they are placed as in the published video, at %d frames a second",
        source,
        found,
        listed,
        PUBLISHED_FPS,
    )
    return None
