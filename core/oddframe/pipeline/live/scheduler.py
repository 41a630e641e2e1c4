"""Who is examined when there is not enough processor for all."""

import itertools
import threading
import time

from oddframe.pipeline.live.cameras import Limits


class Scheduler:
    """A camera needs one of a few permits to work, and they go to the oldest tickets.

    With time to spare every camera gets one at once. Under overload those at the front get all that they need and
    the rest nothing, so footage is examined in whole intervals. A camera takes a new ticket after each of its turns.
    """

    def __init__(self, permits: int) -> None:
        self._free, self._lock = permits, threading.Lock()
        self._tickets = itertools.count()
        self._waiting: dict[int, threading.Event] = {}

    def ticket(self) -> int:
        return next(self._tickets)

    def acquire(self, ticket: int, until_s: float, *, holding: bool) -> bool:
        """Whether it has a permit by that `time.monotonic`. One that is `holding` gives way only to an older ticket."""
        with self._lock:
            self._free += holding
            granted = self._waiting[ticket] = threading.Event()
            self._grant()
        granted.wait(max(0.0, until_s - time.monotonic()))
        with self._lock:
            return self._waiting.pop(ticket, None) is None

    def release(self) -> None:
        with self._lock:
            self._free += 1
            self._grant()

    def _grant(self) -> None:
        while self._free and self._waiting:
            self._free -= 1
            self._waiting.pop(min(self._waiting)).set()


class Turn:
    """One camera's place in the turns, and how late it may be. A turn is `turn_s` of its footage."""

    def __init__(self, turns: Scheduler, turn_s: float, limits: Limits) -> None:
        self._turns, self._turn_s, self._late_s, self._latest_s = turns, turn_s, limits.late_s, limits.latest_s
        self._ticket, self._holding = turns.ticket(), False
        self._interval_s = self._spent_s = 0.0
        self._begun = self._dropped = False

    def wait(self, arrival_s: float) -> bool:
        """Whether to work on a packet that came then. If so, it holds a permit until it rests."""
        unfinished = self._begun and self._interval_s < self._turn_s
        # After a drop it resumes well within the limit, or the least delay would have it drop again.
        until_s = arrival_s + (self._latest_s if unfinished else self._late_s / 2 if self._dropped else self._late_s)
        if time.monotonic() < until_s:
            self._holding = self._turns.acquire(self._ticket, until_s, holding=self._holding)
            self._begun |= self._holding
        else:
            self.rest()
        self._dropped = not self._holding
        return self._holding

    def rest(self) -> None:
        if self._holding:
            self._turns.release()
        self._holding = False

    def examined(self, seconds: float) -> None:
        self._interval_s, self._spent_s = self._interval_s + seconds, self._spent_s + seconds
        if self._spent_s >= self._turn_s:
            self._ticket, self._spent_s = self._turns.ticket(), 0.0

    def end_interval(self) -> None:
        self.rest()
        if self._spent_s:
            self._ticket = self._turns.ticket()
        self._interval_s = self._spent_s = 0.0
        self._begun = False
