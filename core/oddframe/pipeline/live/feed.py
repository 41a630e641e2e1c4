"""A live camera as a source: its frames and outages, over however many connections it takes."""

import itertools
import logging
import math
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from av import VideoFrame

from oddframe.pipeline.live.cameras import Camera
from oddframe.pipeline.live.clock import CameraClock, WallClock, posix_time
from oddframe.pipeline.live.connection import Connection, cause
from oddframe.pipeline.live.logins import REFUSED, Login
from oddframe.pipeline.live.pictures import UNDECODED, Pictures
from oddframe.pipeline.live.scheduler import Turn
from oddframe.pipeline.live.tls import exempt_from_proxy
from oddframe.types.frames import Break, Frame, Gap
from oddframe.types.notices import Notice
from oddframe.video.clips.recent import RecentPackets
from oddframe.video.clock import Bounds, DecodedFrame, place
from oddframe.video.source import Item, MediaSource

STOPPED = "the watch was stopped"
_OTHER_STREAMS = "only the largest of its video streams is watched; give each its own address"

FIRST_RETRY_S, _LONGEST_RETRY_S = 0.5, 15.0
_STEADY_S = 10.0  # a connection that gives pictures for this long starts the backoff afresh
_UNREMARKED_S = 1.0  # what is still on its way when the watch stops


@dataclass(frozen=True)
class _Outage:
    """Nothing can be examined from `start_s` until the next frame. More may follow, with other reasons."""

    start_s: float
    reason: str


class CameraFeed(MediaSource):
    """It runs until it is stopped from another thread. `recent` keeps its last minutes for sinks."""

    live = True

    def __init__(
        self, name: str, camera: Camera, turn: Turn, recent: RecentPackets | None, log: Callable[[int, str], None]
    ) -> None:
        super().__init__()
        self._name, self._camera, self._turn, self._recent, self._log = name, camera, turn, recent, log
        self._id = uuid.uuid4().hex  # its footage never comes again
        self._unwatched: Gap | None = None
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

    @property
    def camera(self) -> str:
        return self._name

    @property
    def id(self) -> str:
        return self._id

    def recording(self) -> RecentPackets | None:
        return self._recent

    def __iter__(self) -> Iterator[Item]:
        """An outage is one gap, with the reason that it began with. Later reasons go to the log."""
        outage, logged, size = None, {STOPPED}, None
        for item in self._until_stopped():
            self.started_at = self.started_at or self.wall.time_at(0)
            if isinstance(item, Frame):
                if outage:
                    yield Notice(replace(outage, end_s=item.start_s), over=True)
                    outage, logged = None, {STOPPED}
                yield from self._note_size(size, size := f"{item.image.width}x{item.image.height}", item.start_s)
            if isinstance(item, Frame | Notice):
                yield item
                continue
            if outage is None:
                yield Break()
                yield Notice(outage := Gap(item.start_s, item.start_s, item.reason), over=False)
            if item.reason not in logged:
                logged.add(item.reason)
                self._log(logging.WARNING, item.reason)
        yield Break()
        yield from (Notice(replace(gap, end_s=self.now_s()), over=True) for gap in (outage, self._unwatched) if gap)

    def _note_size(self, before: str | None, size: str, at_s: float) -> Iterator[Notice]:
        """A change is a gap of no length. As in a scan, it interrupts no event."""
        if before is None:
            self._log(logging.INFO, f"watching at {size}")
        elif before != size:
            change = Gap(at_s, at_s, f"the size changed from {before} to {size}")
            yield from (Notice(change, over) for over in (False, True))

    def _until_stopped(self) -> Iterator[Frame | Gap | _Outage | Notice]:
        with closing(Login(self._camera.url)) as login:
            yield from self._connections(login)
        if not self._end_s or self.now_s() - self._end_s > _UNREMARKED_S:
            yield self._outage(STOPPED)

    def _connections(self, login: Login) -> Iterator[Frame | Gap | _Outage | Notice]:
        retry_s, bare_jpegs, told_of_s = FIRST_RETRY_S, False, 0.0
        while not self._stopped.is_set():
            self._connection = connection = Connection(self._camera, login, bare_jpegs=bare_jpegs)
            if self._stopped.is_set():  # too late for `stop` to have seen this one
                connection.interrupt(STOPPED)
            pictures = Pictures(connection, self._camera, self._turn, self._recent, self._stopped, strict=self._strict)
            try:
                while not pictures.over:
                    yield from self._unbroken(pictures)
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

    def _outage(self, reason: str) -> _Outage:
        if not self._end_s:
            self.wall.tell(0.0, posix_time(self._began_s))
        self.now_s()  # which starts the clock
        return _Outage(self._end_s, reason)

    def _unbroken(self, pictures: Pictures) -> Iterator[Frame | Gap | Notice]:
        """Until the pictures break off."""
        shots = (self._shot(pictures, image, lost) for image, lost in pictures.unbroken())
        if first := next(shots, None):
            start_s = max(self._end_s, first.stamp_s or 0.0)
            self.wall.tell(start_s, posix_time(pictures.last_s), afresh=True)
            if self._connection and self._connection.other_streams and not self._unwatched:
                # It lasts as long as the watch, and interrupts no event.
                self._unwatched = Gap(start_s, start_s, _OTHER_STREAMS)
                yield Notice(self._unwatched, over=False)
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
