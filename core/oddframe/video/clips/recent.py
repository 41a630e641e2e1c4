"""A camera's last minutes, as the packets that it sent."""

import bisect
import itertools
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from av import Packet
from av.video.stream import VideoStream

from oddframe.types.frames import Frame
from oddframe.video.clips.gops import PACKET_OVERHEAD, CodecParameters, CodedGOP, copy_of
from oddframe.video.clips.recordings import PacketRecording
from oddframe.video.gop import TimedPacket

_DEEPEST_REORDER = 16


@dataclass(eq=False)
class _Held:
    packet: Packet[Any]
    shown_s: tuple[float, float] | None = None
    settled: bool = False
    """Whether it has its time, or will never have one."""


@dataclass
class _HeldGOP:
    parameters: CodecParameters
    packets: list[_Held] = field(default_factory=list)
    size: int = 0


class RecentPackets(PacketRecording):
    """Keeps whole GOPs that cover the last `keep_s` seconds, or as many of them as fit in `most_bytes`.

    One thread feeds it while others ask for intervals. They get what has been placed so far, and never hold it up.
    """

    def __init__(self, keep_s: float, most_bytes: int) -> None:
        self._keep_s, self._most_bytes = keep_s, most_bytes
        self._lock = threading.Lock()
        self._held: deque[_HeldGOP] = deque()
        self._size = 0
        self._parameters: CodecParameters | None = None
        self._waiting: deque[_Held] = deque()
        self._last: _Held | None = None

    def restart(self, stream: VideoStream) -> None:
        """A new connection begins. What came over earlier ones stays."""
        parameters = CodecParameters(stream)
        with self._lock:
            self._parameters, self._last = parameters, None
            self._waiting.clear()

    def add(self, packet: Packet[Any]) -> None:
        """Takes each video packet, before it is decoded."""
        if not packet.size:
            return
        held = _Held(copy_of(packet, packet.pts))
        with self._lock:
            if packet.is_keyframe and self._parameters:
                self._held.append(_HeldGOP(self._parameters))
            elif not self._held or self._held[-1].parameters is not self._parameters:
                return
            self._held[-1].packets.append(held)
            self._held[-1].size += packet.size + PACKET_OVERHEAD
            self._size += packet.size + PACKET_OVERHEAD
            self._waiting.append(held)
            while self._size > self._most_bytes:
                self._drop_oldest()

    def place(self, frame: Frame) -> None:
        """Takes each frame as it comes off the clock, which gives its packet a time."""
        with self._lock:
            pts = frame.image.pts
            index = next((index for index, held in enumerate(self._waiting) if held.packet.pts == pts), None)
            if index is not None:
                *before, held = (self._waiting.popleft() for _ in range(index + 1))
                held.shown_s, held.settled = (frame.start_s, frame.end_s), True
                # A picture that B-frames build on comes before them, and is shown after.
                later = [each for each in before[-_DEEPEST_REORDER:] if _in_order(held, each)]
                self._waiting.extendleft(reversed(later))
                _fill_in([each for each in before if each not in later], self._last, held)
                self._last = held
            while len(self._held) > 1 and self._expired(frame.end_s - self._keep_s):
                self._drop_oldest()

    def _expired(self, since_s: float) -> bool:
        """Whether the GOPs after the oldest go back to `since_s`."""
        keys_s = (gop.packets[0].shown_s for gop in itertools.islice(self._held, 1, None))
        return next((key_s[0] <= since_s for key_s in keys_s if key_s), False)

    def _drop_oldest(self) -> None:
        gop = self._held.popleft()
        self._size -= gop.size
        dropped = set(gop.packets)
        while self._waiting and self._waiting[0] in dropped:
            self._waiting.popleft()

    def _gops(self, start_s: float, earlier: int = 0) -> Iterator[CodedGOP]:
        with self._lock:
            held = [(gop.parameters, gop.packets[:]) for gop in self._held]
        gops = []
        for parameters, packets in held:
            settled = itertools.takewhile(lambda each: each.settled, packets)
            gop = CodedGOP(parameters, [TimedPacket(each.packet, each.shown_s) for each in settled])
            gops += [gop] if gop.packets and gop.entry_s is not None else []
        entry = bisect.bisect_right(gops, start_s, key=lambda gop: gop.entry_s or 0)
        return iter(gops[max(0, entry - 1 - earlier) :])


def _in_order(*held: _Held) -> bool:
    stamps = [each.packet.pts for each in held]
    return all(a is not None and b is not None and a < b for a, b in itertools.pairwise(stamps))


def _fill_in(passed: list[_Held], before: _Held | None, after: _Held) -> None:
    """Packets that gave no frame, as under overload, are still footage. They share the time between two that did."""
    between = [each for each in passed if before and _in_order(before, each, after)]
    if between and before and before.shown_s and after.shown_s:
        from_s, step_s = before.shown_s[0], (after.shown_s[0] - before.shown_s[0]) / (len(between) + 1)
        for index, each in enumerate([before, *sorted(between, key=lambda each: each.packet.pts or 0)]):
            each.shown_s = (from_s + index * step_s, from_s + (index + 1) * step_s)
    for each in passed:
        each.settled = True
