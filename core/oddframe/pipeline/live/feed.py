"""One camera's frames and outages, over however many connections it takes."""

import itertools
import math
import random
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from av import VideoFrame

from oddframe.pipeline.live.cameras import Camera
from oddframe.pipeline.live.clock import CameraClock, WallClock, posix_time
from oddframe.pipeline.live.connection import Connection, cause
from oddframe.pipeline.live.logins import REFUSED, Login
from oddframe.pipeline.live.pictures import UNDECODED, Pictures
from oddframe.pipeline.live.scheduler import Place
from oddframe.pipeline.live.tls import exempt_from_proxy
from oddframe.types.frames import Frame, Gap
from oddframe.video.clips.recent import RecentPackets
from oddframe.video.clock import Bounds, DecodedFrame, place

STOPPED = "the watch was stopped"

FIRST_RETRY_S, _LONGEST_RETRY_S = 0.5, 15.0
_STEADY_S = 10.0  # a connection that gives pictures for this long starts the backoff afresh
_UNREMARKED_S = 1.0  # what is still on its way when the watch stops


@dataclass(frozen=True)
class Outage:
    """Nothing can be examined from `start_s` until the next frame. More may follow, with other reasons."""

    start_s: float
    reason: str


@dataclass(frozen=True)
class Unwatched:
    """From `start_s` on, the camera has video streams that are not examined."""

    start_s: float
    reason: str = "only the largest of its video streams is watched; give each its own address"


class Feed:
    """Iterating gives frames, gaps that are already over, and outages, until it is stopped from another thread."""

    def __init__(self, camera: Camera, turn: Place, recent: RecentPackets | None) -> None:
        self._camera, self._turn, self._recent = camera, turn, recent
        self._began_s = time.monotonic()
        self._clock, self.wall = CameraClock(self._began_s), WallClock()
        self._stopped = threading.Event()
        self._connection: Connection | None = None
        self._end_s, self._strict = 0.0, True
        exempt_from_proxy(camera)

    def stop(self) -> None:
        self._stopped.set()
        if self._connection:
            self._connection.interrupt(STOPPED)

    def now_s(self) -> float:
        return max(self._end_s, self._clock.now_s(time.monotonic()))

    def __iter__(self) -> Iterator[Frame | Gap | Outage | Unwatched]:
        with closing(Login(self._camera.url)) as login:
            yield from self._connections(login)
        if not self._end_s or self.now_s() - self._end_s > _UNREMARKED_S:
            yield self._outage(STOPPED)

    def _connections(self, login: Login) -> Iterator[Frame | Gap | Outage | Unwatched]:
        retry_s, bare_jpegs, told_of_s = FIRST_RETRY_S, False, 0.0
        while not self._stopped.is_set():
            self._connection = connection = Connection(self._camera, login, bare_jpegs=bare_jpegs)
            if self._stopped.is_set():  # too late for `stop` to have seen this one
                connection.interrupt(STOPPED)
            pictures = Pictures(connection, self._camera, self._turn, self._recent, self._stopped, strict=self._strict)
            try:
                while not pictures.over:
                    yield from self._stretch(pictures)
                    if not self._stopped.is_set():
                        yield self._outage(pictures.reason)
            except Exception as error:  # whatever one camera sends, it is retried and the others go on
                yield self._outage(cause(error, self._camera))
            finally:
                self._turn.end_stretch()
                self._clock.disconnect(self._end_s)
                connection.close()
            bare_jpegs, left_s = connection.bare_jpegs, login.wait_s()
            if pictures.reason == REFUSED and left_s > told_of_s:
                yield self._outage(f"so as not to be locked out, the next try is in {math.ceil(left_s / 60)} minutes")
            told_of_s = left_s
            # Some cameras break the standard harmlessly in every frame. Strict decoding then gives nothing at all.
            self._strict ^= pictures.reason == UNDECODED and pictures.first_s is None
            if pictures.first_s is not None and pictures.last_s - pictures.first_s > _STEADY_S:
                retry_s = FIRST_RETRY_S
            self._stopped.wait(retry_s * random.uniform(0.75, 1))  # so that cameras do not all call at once
            retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    def _outage(self, reason: str) -> Outage:
        if not self._end_s:
            self.wall.tell(0.0, posix_time(self._began_s))
        self.now_s()  # which starts the clock
        return Outage(self._end_s, reason)

    def _stretch(self, pictures: Pictures) -> Iterator[Frame | Gap | Unwatched]:
        """Until the pictures break off."""
        shots = (self._shot(pictures, image, lost) for image, lost in pictures.unbroken())
        if first := next(shots, None):
            start_s = max(self._end_s, first.stamp_s or 0.0)
            self.wall.tell(start_s, posix_time(pictures.last_s), afresh=True)
            if self._connection and self._connection.other_streams:
                yield Unwatched(start_s)
            for placed in place(itertools.chain([first], shots), Bounds(), pictures.nominal_s):
                item = replace(placed, start_s=start_s + placed.start_s, end_s=start_s + placed.end_s)
                self._end_s = item.end_s
                if isinstance(item, Frame):
                    # It ends where the next one starts, whose arrival is what let it through.
                    self.wall.tell(item.end_s, posix_time(pictures.last_s))
                    self._turn.examined(item.end_s - item.start_s)
                    if self._recent:
                        self._recent.place(item)
                yield item
        self._turn.end_stretch()

    def _shot(self, pictures: Pictures, image: VideoFrame, lost: int) -> DecodedFrame:
        time_s = self._clock.time_of(pictures.stamp_s(image), pictures.last_s, pictures.nominal_s)
        return DecodedFrame(image, time_s, lost=lost, pixel_aspect=pictures.aspect)
