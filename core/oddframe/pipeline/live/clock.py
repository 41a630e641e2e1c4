"""A camera's one clock, which runs through outages and jumps in its timestamps, and the wall-clock time along it."""

import bisect
import math
import time
from collections import deque
from datetime import UTC, datetime

_JUMP_S = 2.0
_SLACK_S = 0.1  # how far wall-clock times may be out before they are corrected
_PATIENCE_S = 10.0  # of frames that all come late, before that is put down to the clocks and not the network
_MOST_CORRECTIONS = 10_000


class CameraClock:
    """Between jumps it keeps the camera's own intervals, so the model meets the frames that a scan would give it.

    Arrivals are by `time.monotonic`. It starts at the first frame or, if `now_s` is asked for first, at `began_s`.
    """

    def __init__(self, began_s: float) -> None:
        self._time_s, self._arrival_s, self._running = 0.0, began_s, False
        self._shift_s: float | None = None
        self._unstamped = False
        self._lead_s = -math.inf  # the furthest that frames have been ahead of their arrival

    def now_s(self, at_s: float) -> float:
        self._running = True
        return self._time_s + max(0.0, at_s - self._arrival_s)

    def disconnect(self, end_s: float) -> None:
        """`end_s` is where the frames were placed to end, which is later than this says if they came in bursts."""
        self._time_s, self._shift_s, self._unstamped = max(self._time_s, end_s), None, False

    def time_of(self, stamp_s: float | None, arrival_s: float, nominal_s: float) -> float:
        if stamp_s is not None and self._shift_s is not None and not self._jumps(stamp_s + self._shift_s, arrival_s):
            time_s = stamp_s + self._shift_s
        elif stamp_s is None and self._shift_s is not None:
            time_s = self._time_s + nominal_s
        elif stamp_s is not None and self._unstamped:  # over RTSP, the first frame has no timestamp
            time_s = self._time_s + nominal_s
            self._shift_s, self._lead_s = time_s - stamp_s, -math.inf
        else:
            time_s = max(self.now_s(arrival_s), self._time_s + nominal_s) if self._running else 0.0
            self._shift_s, self._lead_s = None if stamp_s is None else time_s - stamp_s, -math.inf
        self._time_s, self._arrival_s, self._running = time_s, arrival_s, True
        self._unstamped = self._shift_s is None
        self._lead_s = max(self._lead_s, time_s - arrival_s)
        return time_s

    def _jumps(self, time_s: float, arrival_s: float) -> bool:
        """A hole is real if as much time has passed, counting any by which the frames before it were late."""
        advance_s = time_s - self._time_s
        return advance_s < -_JUMP_S or (advance_s > _JUMP_S and time_s - arrival_s > self._lead_s + _JUMP_S)


class WallClock:
    """Follows this computer's clock, however the camera's drifts and whenever the computer's is set.

    The frames that come soonest after their time say how the two differ. One thread tells; any may ask.
    """

    def __init__(self) -> None:
        self._offsets: deque[tuple[float, float]] = deque(maxlen=_MOST_CORRECTIONS)  # from when, and by how much
        self._late: tuple[float, float] | None = None  # since when all frames have been, and the least offset since

    def tell(self, time_s: float, posix_s: float, *, afresh: bool = False) -> None:
        offset_s = posix_s - time_s
        error_s = offset_s - self._offsets[-1][1] if self._offsets else -math.inf
        if error_s > _SLACK_S and not afresh:
            since_s, least_s = self._late or (time_s, offset_s)
            self._late = since_s, min(least_s, offset_s)
            if time_s - since_s < _PATIENCE_S:
                return
            time_s, offset_s = self._late
        self._late = None
        if abs(error_s) > _SLACK_S:
            self._offsets.append((time_s, offset_s))

    def time_at(self, seconds: float) -> datetime:
        offsets = self._offsets.copy()
        _, offset_s = offsets[max(0, bisect.bisect_right(offsets, (seconds, math.inf)) - 1)]
        return datetime.fromtimestamp(round(seconds + offset_s, 3), UTC).astimezone()


def posix_time(monotonic_s: float) -> float:
    return time.time() - time.monotonic() + monotonic_s
