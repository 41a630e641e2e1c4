"""Decoding one connection's packets as they come, and noticing when that stops or falls behind."""

import threading
import time
from collections.abc import Iterator
from fractions import Fraction

from av import VideoFrame

from oddframe.pipeline.live.cameras import Camera
from oddframe.pipeline.live.connection import WITHOUT_TIMESTAMPS, Arrival, Connection
from oddframe.pipeline.live.scheduler import Turn
from oddframe.video.clips.recent import RecentPackets
from oddframe.video.decoder import Decoder
from oddframe.video.source import ASSUMED_FPS

OVERLOAD = "overload: frames were dropped to keep up"
SILENT, UNDECODED = "the camera sends no video", "the camera sends data that gives no picture"

UNDECODED_S = 30.0  # before connecting again, which makes most cameras send a keyframe
_MOST_FPS = 240  # a stated rate above this is the tick of the timestamps


class Pictures:
    """Each call of `unbroken` runs until there is a `reason` to break off. The connection may then be `over`."""

    def __init__(
        self,
        connection: Connection,
        camera: Camera,
        turn: Turn,
        recent: RecentPackets | None,
        stopped: threading.Event,
        *,
        strict: bool,
    ) -> None:
        self._connection, self._timeout_s, self._turn = connection, camera.timeout_s, turn
        self._recent, self._stopped, self._strict = recent, stopped, strict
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
                if arrival.at_s - self._hopeful_s > UNDECODED_S:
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
            self.over = barren_s > max(UNDECODED_S, self._timeout_s)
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
                self.over = not opening or bool(connection.failure) or time.monotonic() > self._heard_s + UNDECODED_S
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
        stated = stream.sample_aspect_ratio or 1
        self.aspect, self._hopeful_s = Fraction(stated.numerator, stated.denominator), self._heard_s
        if self._recent:
            self._recent.restart(stream)
        self._decoder = Decoder(stream, strict=self._strict, live=True)
        return self._decoder
