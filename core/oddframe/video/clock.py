"""From decoded pictures and their raw timestamps to frames and gaps on one clock that starts at zero."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeVar

from av import VideoFrame

from oddframe.video.frames import Frame, Gap

DAMAGED, MISSING, CUT_SHORT = "damaged data", "missing frames", "the file is cut short"

# A pause between two frames is a gap if it is this long, and this many times the pauses on either side of it.
# A slow or variable rate fails one test or the other.
HOLE_S, HOLE_RATIO = 2.0, 4.0
LONGEST_FRAME_S = 300.0

_RESTART_S = 1.0  # timestamps that fall back further have started again; less is frames stamped out of order
_SHORTEST_FRAME_S = 0.002  # a stated duration below this is one tick of the time base, meaning "unknown"
_END_SLACK_S = 0.25

_T = TypeVar("_T")


@dataclass(frozen=True)
class Shot:
    """An intact picture, its own timestamp if it has one, and how many frames were lost just before it."""

    image: VideoFrame
    stamp_s: float | None
    duration_s: float = 0.0
    lost: int = 0
    pixel_aspect: Fraction = Fraction(1)


@dataclass
class Bounds:
    """What a reader learns of a source's ends as it goes, in the source's own timestamps."""

    first_s: float | None = None
    """Where the video begins, if its first frames were lost."""
    promised_end_s: float | None = None
    """Where it should end, if the file seems to stop earlier."""
    lost_at_end: int = 0


def place(shots: Iterable[Shot], bounds: Bounds, nominal_s: float) -> Iterator[Frame | Gap]:
    """Frames and gaps that follow each other without overlap or hole. `nominal_s` is the stated frame interval."""
    usual_s: float | None = None
    for (start_s, shot), following, after in _look_ahead(_clocked(shots, bounds, nominal_s)):
        if usual_s is None and start_s > 0:
            yield Gap(0.0, start_s, DAMAGED)
        if following is None:
            yield from _ending(start_s, shot, bounds, usual_s or nominal_s)
            return
        next_s, lost = following[0], following[1].lost
        pause_s = next_s - start_s
        around_s = max(usual_s or 0, after[0] - next_s if after else 0) or pause_s
        if lost or pause_s > min(max(HOLE_S, HOLE_RATIO * around_s), LONGEST_FRAME_S):
            usual_s = min(usual_s or nominal_s, pause_s / 2, LONGEST_FRAME_S)
            yield Frame(start_s, start_s + usual_s, shot.image, shot.pixel_aspect)
            yield Gap(start_s + usual_s, next_s, DAMAGED if lost else MISSING)
        else:
            usual_s = pause_s
            yield Frame(start_s, next_s, shot.image, shot.pixel_aspect)


def _ending(start_s: float, shot: Shot, bounds: Bounds, usual_s: float) -> Iterator[Frame | Gap]:
    shown_s = shot.duration_s if _SHORTEST_FRAME_S < shot.duration_s <= LONGEST_FRAME_S else usual_s
    shown_s = min(shown_s, LONGEST_FRAME_S)
    end_s = start_s + shown_s
    yield Frame(start_s, end_s, shot.image, shot.pixel_aspect)
    absent_s = 0.0
    if bounds.promised_end_s is not None and shot.stamp_s is not None:
        absent_s = bounds.promised_end_s - shot.stamp_s - shown_s
    damaged_s = bounds.lost_at_end * usual_s
    if absent_s > damaged_s + usual_s + _END_SLACK_S:
        yield Gap(end_s, end_s + absent_s, CUT_SHORT)
    elif damaged_s:
        yield Gap(end_s, end_s + max(damaged_s, absent_s), DAMAGED)


def _clocked(shots: Iterable[Shot], bounds: Bounds, nominal_s: float) -> Iterator[tuple[float, Shot]]:
    """Each shot with a time that is later than the one before, whatever its timestamp does."""
    offset_s: float | None = None
    time_s: float | None = None
    last_stamp_s = -float("inf")
    for shot, following, _ in _look_ahead(shots):
        stamp_s = shot.stamp_s
        if time_s is None:
            began_s = bounds.first_s
            time_s = 0.0 if began_s is None or stamp_s is None else max(0.0, stamp_s - began_s)
            offset_s = None if stamp_s is None else time_s - stamp_s
        else:
            expected_s = time_s + nominal_s * (1 + shot.lost)
            if stamp_s is None or _is_stray(last_stamp_s, stamp_s, following):
                time_s, shot = expected_s, replace(shot, stamp_s=None)
            elif offset_s is None or stamp_s < last_stamp_s - max(_RESTART_S, 8 * nominal_s):
                time_s, offset_s = expected_s, expected_s - stamp_s
            elif stamp_s <= last_stamp_s:
                time_s = max(expected_s, stamp_s + offset_s)
            else:
                time_s = max(time_s + 1e-4, stamp_s + offset_s)
        if shot.stamp_s is not None:
            last_stamp_s = shot.stamp_s
        yield time_s, shot


def _is_stray(before_s: float, stamp_s: float, following: Shot | None) -> bool:
    """Whether one timestamp lies far from two neighbours that agree with each other."""
    if following is None or following.stamp_s is None or following.stamp_s < before_s:
        return False
    return not before_s - _RESTART_S < stamp_s < following.stamp_s + _RESTART_S


def _look_ahead(items: Iterable[_T]) -> Iterator[tuple[_T, _T | None, _T | None]]:
    """Each item with the two after it. `itertools.tee` would keep dozens of decoded pictures alive."""
    current: _T | None = None
    following: _T | None = None
    for after in itertools.chain(items, [None, None]):
        if current is not None:
            yield current, following, after
        current, following = following, after
