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
from fractions import Fraction

from av import VideoFrame

from oddframe.pipeline.live.cameras import Camera, Limits
from oddframe.pipeline.live.clock import CameraClock, WallClock, posix_time
from oddframe.pipeline.live.connection import WITHOUT_TIMESTAMPS, Arrival, Connection, cause
from oddframe.pipeline.live.logins import REFUSED, Login
from oddframe.pipeline.live.scheduler import Turn
from oddframe.pipeline.live.tls import exempt_from_proxy
from oddframe.types.frames import Break, Frame, Gap
from oddframe.types.notices import Notice
from oddframe.video.clips.recent import RecentPackets
from oddframe.video.clock import Bounds, DecodedFrame, place
from oddframe.video.container import pixel_aspect
from oddframe.video.decoder import Decoder
from oddframe.video.source import ASSUMED_FPS, Item, MediaSource

STOPPED = "the watch was stopped"
_OTHER_STREAMS = "only the largest of its video streams is watched; give each its own address"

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
        self,
        name: str,
        camera: Camera,
        limits: Limits,
        turn: Turn,
        recent: RecentPackets | None,
        log: Callable[[int, str], None],
    ) -> None:
        super().__init__()
        self._name, self._camera, self._turn, self._recent, self._log = name, camera, turn, recent, log
        self._limits = limits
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
        retry_s, bare_jpegs, told_of_s = self._limits.first_retry_s, False, 0.0
        while not self._stopped.is_set():
            self._connection = connection = Connection(self._camera, login, self._limits.open_s, bare_jpegs=bare_jpegs)
            if self._stopped.is_set():  # too late for `stop` to have seen this one
                connection.interrupt(STOPPED)
            pictures = _ConnectionDecoder(
                connection, self._camera, self._limits, self._turn, self._recent, self._stopped, strict=self._strict
            )
            try:
                while not pictures.over:
                    yield from self._unbroken(pictures)
                    if not self._stopped.is_set():
                        yield self._outage(pictures.reason)
            except Exception as error:  # whatever one camera sends, it is retried and the others go on
                yield self._outage(cause(error, self._camera))
            finally:
                self._turn.end_interval()
                self._clock.disconnect(self._end_s)
                connection.close()
            bare_jpegs, left_s = connection.bare_jpegs, login.wait_s()
            if pictures.reason == REFUSED and left_s > told_of_s:
                yield self._outage(f"so as not to be locked out, the next try is in {math.ceil(left_s / 60)} minutes")
            told_of_s = left_s
            # Unlike a file's, these packets cannot go through `strict_then_lenient`: the next connection switches.
            self._strict ^= pictures.reason == UNDECODED and pictures.first_s is None
            if pictures.first_s is not None and pictures.last_s - pictures.first_s > _STEADY_S:
                retry_s = self._limits.first_retry_s
            self._stopped.wait(retry_s * random.uniform(0.75, 1))  # so that cameras do not all call at once
            retry_s = min(2 * retry_s, self._limits.longest_retry_s)

    def _outage(self, reason: str) -> _Outage:
        if not self._end_s:
            self.wall.tell(0.0, posix_time(self._began_s))
        self.now_s()  # which starts the clock
        return _Outage(self._end_s, reason)

    def _unbroken(self, pictures: _ConnectionDecoder) -> Iterator[Frame | Gap | Notice]:
        """Until the pictures break off."""
        decoded = (self._timed(pictures, image, lost) for image, lost in pictures.unbroken())
        if first := next(decoded, None):
            start_s = max(self._end_s, first.stamp_s or 0.0)
            self.wall.tell(start_s, posix_time(pictures.last_s), afresh=True)
            if self._connection and self._connection.other_streams and not self._unwatched:
                # It lasts as long as the watch, and interrupts no event.
                self._unwatched = Gap(start_s, start_s, _OTHER_STREAMS)
                yield Notice(self._unwatched, over=False)
            for placed in place(itertools.chain([first], decoded), Bounds(), pictures.nominal_s):
                item = replace(placed, start_s=start_s + placed.start_s, end_s=start_s + placed.end_s)
                self._end_s = item.end_s
                if isinstance(item, Frame):
                    # It ends where the next one starts, whose arrival is what let it through.
                    self.wall.tell(item.end_s, posix_time(pictures.last_s))
                    self._turn.examined(item.end_s - item.start_s)
                    if self._recent:
                        self._recent.place(item)
                yield item
        self._turn.end_interval()

    def _timed(self, pictures: _ConnectionDecoder, image: VideoFrame, lost: int) -> DecodedFrame:
        time_s = self._clock.time_of(pictures.stamp_s(image), pictures.last_s, pictures.nominal_s)
        return DecodedFrame(image, time_s, lost=lost, pixel_aspect=pictures.aspect)


OVERLOAD = "overload: frames were dropped to keep up"
SILENT, UNDECODED = "the camera sends no video", "the camera sends data that gives no picture"

_MOST_FPS = 240  # a stated rate above this is the tick of the timestamps


class _ConnectionDecoder:
    """Each call of `unbroken` runs until there is a `reason` to break off. The connection may then be `over`."""

    def __init__(
        self,
        connection: Connection,
        camera: Camera,
        limits: Limits,
        turn: Turn,
        recent: RecentPackets | None,
        stopped: threading.Event,
        *,
        strict: bool,
    ) -> None:
        self._connection, self._timeout_s, self._turn = connection, camera.timeout_s, turn
        self._recent, self._stopped, self._strict = recent, stopped, strict
        self._undecoded_s = limits.undecoded_s
        self._decoder: Decoder | None = None
        self._tick_s: float | None = None
        self.nominal_s, self.aspect = 1 / ASSUMED_FPS, Fraction(1)
        self.reason, self.over = "", False
        self.first_s: float | None = None
        self.last_s = self._heard_s = self._hopeful_s = time.monotonic()
        """When the packets behind the first and the latest picture came."""

    def stamp_s(self, image: VideoFrame) -> float | None:
        """Where the format has no timestamps, the time of its arrival."""
        if self._tick_s is None:
            return self.last_s
        return None if image.best_effort_timestamp is None else image.best_effort_timestamp * self._tick_s

    def unbroken(self) -> Iterator[tuple[VideoFrame, int]]:
        """Intact pictures, each with the number lost just before it."""
        while arrival := self._next():
            decoder = self._decoder or self._begin()
            if self._recent:
                self._recent.add(arrival.packet)
            if self.reason == OVERLOAD and not arrival.packet.is_keyframe:
                if arrival.at_s - self._hopeful_s > self._undecoded_s:
                    self.over = True
                    return
                continue
            if arrival.after_overflow or not self._turn.wait(arrival.at_s):
                self.reason, self._hopeful_s = OVERLOAD, arrival.at_s
                break
            if self.reason == OVERLOAD:
                self.reason, self._hopeful_s = "", arrival.at_s
            for picture in decoder.decode(arrival.packet, after_loss=False):
                self.last_s = self._hopeful_s = arrival.at_s
                self.first_s, self.reason = self.first_s or arrival.at_s, ""
                yield picture
            barren_s = arrival.at_s - self._hopeful_s
            self.over = barren_s > max(self._undecoded_s, self._timeout_s)
            if self.over or (barren_s > self._timeout_s and self.reason != UNDECODED):
                self.reason = UNDECODED
                return
        if self._decoder:
            yield from self._decoder.drain()

    def _next(self) -> Arrival | None:
        connection = self._connection
        if not (arrival := connection.take(0)):
            self._turn.rest()
            # Opening may wait for a keyframe, so it is reported when it is slow, but left to its own time limit.
            opening = self._decoder is None
            left_s = self._timeout_s if opening else self._heard_s + self._timeout_s - time.monotonic()
            if not (arrival := connection.take(max(0.0, left_s))):
                self.over = (
                    not opening or bool(connection.failure) or time.monotonic() > self._heard_s + self._undecoded_s
                )
                self.reason = connection.failure or SILENT
                return None
        if self._stopped.is_set():
            self.over = True
            return None
        self._heard_s = arrival.at_s
        return arrival

    def _begin(self) -> Decoder:
        stream = self._connection.stream
        if stream.container.format.name not in WITHOUT_TIMESTAMPS:
            self._tick_s = float(stream.time_base or 0)
        rates = [float(rate or 0) for rate in (stream.codec_context.framerate, stream.guessed_rate)]
        self.nominal_s = 1 / next((rate for rate in rates if 0 < rate <= _MOST_FPS), ASSUMED_FPS)
        self.aspect, self._hopeful_s = pixel_aspect(stream), self._heard_s
        if self._recent:
            self._recent.restart(stream)
        self._decoder = Decoder(stream, strict=self._strict, live=True)
        return self._decoder
