"""From decoded pictures and their raw timestamps to frames and gaps on one clock that starts at zero."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from av import VideoFrame

from oddframe.types.frames import Frame, Gap, Skipped

DAMAGED, MISSING, CUT_SHORT = "damaged data", "missing frames", "the file is cut short"
NO_KEYFRAME = "the recording starts between keyframes"
UNREAD = "the rest of the file could not be read; its length is a guess"

# A pause between two frames is a gap if it is this long, and this many times the pauses on either side of it.
# A slow or variable rate fails one test or the other.
HOLE_S, HOLE_RATIO = 2.0, 4.0
# A pause this long is compared with the briefest yet, so that a stray frame does not hide an outage.
OUTAGE_S = 30.0
LONGEST_FRAME_S = 300.0

_RESTART_S, _OUT_OF_ORDER = 1.0, 8  # how far back, and for how many frames, timestamps may be merely shuffled
_INSTANT_S = 1e-4
_SHORTEST_FRAME_S = 0.002  # a stated duration below this is one tick of the time base, meaning "unknown"
_END_SLACK_S = 0.25


@dataclass(frozen=True)
class DecodedFrame:
    """An intact picture, its own timestamp if it has one, and how many frames were lost just before it."""

    image: VideoFrame | None
    """None if it was not decoded."""
    stamp_s: float | None
    duration_s: float = 0.0
    lost: int = 0
    pixel_aspect: Fraction = Fraction(1)

    def shown(self, start_s: float, end_s: float) -> Frame | Skipped:
        return Skipped(start_s, end_s) if self.image is None else Frame(start_s, end_s, self.image, self.pixel_aspect)


@dataclass
class Bounds:
    """What a reader learns of a source's ends as it goes, in the source's own timestamps."""

    late_s: float = 0.0
    """How much of the video comes before its first intact picture."""
    last_packet_end_s: float | None = None
    stated_end_s: float | None = None
    """Where the file says that it ends, if that is later."""
    lost_at_end: int = 0
    share_read: float = 1.0
    """Of the file's bytes, if reading stopped well before their end."""
    why_late: str = DAMAGED


def place(frames: Iterable[DecodedFrame], bounds: Bounds, nominal_s: float) -> Iterator[Frame | Gap]:
    """Frames and gaps that follow each other without overlap or hole. `nominal_s` is the stated frame interval."""
    usual_s: float | None = None
    briefest_s = math.inf
    stamps_s: deque[float] = deque(maxlen=_OUT_OF_ORDER)
    timed = _LookAhead(_monotonic(frames, bounds, nominal_s))
    for start_s, frame in timed:
        if usual_s is None and start_s > 0:
            yield Gap(0.0, start_s, bounds.why_late)
        stamps_s += [] if frame.stamp_s is None else [frame.stamp_s]
        if (following := timed.ahead(1)) is None:
            yield from _last_frame(start_s, frame, max(stamps_s, default=math.inf), bounds, usual_s or nominal_s)
            return
        next_s, lost = following[0], following[1].lost
        pause_s = next_s - start_s
        after = timed.ahead(2) if pause_s > HOLE_S else None
        next_pause_s = after[0] - next_s if after else 0
        briefest_s = min(briefest_s, pause_s, next_pause_s or math.inf)
        compared_s = briefest_s if pause_s > OUTAGE_S else max(usual_s or 0, next_pause_s) or pause_s
        if lost or pause_s > min(max(HOLE_S, HOLE_RATIO * compared_s), LONGEST_FRAME_S):
            usual_s = min(usual_s or min(nominal_s, HOLE_S), pause_s / 2)
            yield frame.shown(start_s, start_s + usual_s)
            yield Gap(start_s + usual_s, next_s, DAMAGED if lost else MISSING)
        else:
            usual_s = pause_s
            yield frame.shown(start_s, next_s)


def _last_frame(
    start_s: float, frame: DecodedFrame, stamp_s: float, bounds: Bounds, usual_s: float
) -> Iterator[Frame | Gap]:
    """The last frame, and a gap for whatever should have followed it."""
    shown_s = min(frame.duration_s if frame.duration_s > _SHORTEST_FRAME_S else usual_s, LONGEST_FRAME_S)
    end_s = start_s + shown_s
    yield frame.shown(start_s, end_s)
    undecoded_s, absent_s = (
        0.0 if promised_s is None else promised_s - stamp_s - shown_s
        for promised_s in (bounds.last_packet_end_s, bounds.stated_end_s)
    )
    slack_s = usual_s + _END_SLACK_S
    if absent_s > max(undecoded_s, 0) + slack_s:
        yield Gap(end_s, end_s + absent_s, CUT_SHORT if bounds.share_read == 1 else DAMAGED)
    elif bounds.share_read < 1:
        yield Gap(end_s, (end_s + max(undecoded_s, 0)) / bounds.share_read, UNREAD)
    elif bounds.lost_at_end or undecoded_s > slack_s:
        # Timestamps measure it better than a count of failures does, unless they started again.
        stamped_s, counted_s = max(undecoded_s, absent_s), max(1, bounds.lost_at_end) * usual_s
        yield Gap(end_s, end_s + (stamped_s if stamped_s > counted_s / 2 else counted_s), DAMAGED)


def _monotonic(
    frames: Iterable[DecodedFrame], bounds: Bounds, nominal_s: float
) -> Iterator[tuple[float, DecodedFrame]]:
    """Each frame, with a time that is later than the one before, whatever its timestamp does."""
    offset_s: float | None = None
    time_s: float | None = None
    last_stamp_s, behind = -math.inf, 0
    coming = _LookAhead(frames)
    for frame in coming:
        stamp_s = frame.stamp_s
        if time_s is None:
            time_s = bounds.late_s
            offset_s = None if stamp_s is None else time_s - stamp_s
        elif stamp_s is None or _is_stray(last_stamp_s, stamp_s, coming):
            time_s, frame = time_s + nominal_s * (1 + frame.lost), replace(frame, stamp_s=None)
        elif offset_s is not None and stamp_s + offset_s > time_s + _INSTANT_S:
            time_s, behind = stamp_s + offset_s, 0
        else:
            # Behind the clock: stamped out of order, and soon to catch up, or else the timestamps started again.
            advance_s, behind = stamp_s - last_stamp_s, behind + 1
            time_s += advance_s if _INSTANT_S < advance_s < nominal_s else nominal_s * (1 + frame.lost)
            if offset_s is None or behind > _OUT_OF_ORDER or -advance_s > max(_RESTART_S, _OUT_OF_ORDER * nominal_s):
                offset_s, behind = time_s - stamp_s, 0
        if frame.stamp_s is not None:
            last_stamp_s = frame.stamp_s
        yield time_s, frame


def _is_stray(before_s: float, stamp_s: float, coming: _LookAhead[DecodedFrame]) -> bool:
    """Whether one timestamp lies far from two neighbours that agree with each other."""
    following = None if abs(stamp_s - before_s) < _RESTART_S else coming.ahead(1)
    if following is None or following.stamp_s is None or following.stamp_s < before_s:
        return False
    return not before_s - _RESTART_S < stamp_s < following.stamp_s + _RESTART_S


class _LookAhead[T]:
    """Reads ahead only when asked to, since each item ahead is a frame's delay to a camera's alerts."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items = iter(items)
        self._held: deque[T | None] = deque()

    def __iter__(self) -> Iterator[T]:
        while (item := self.ahead(1)) is not None:
            self._held.popleft()
            yield item

    def ahead(self, count: int) -> T | None:
        while len(self._held) < count:
            self._held.append(next(self._items, None))
        return self._held[count - 1]
