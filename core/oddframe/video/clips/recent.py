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
from oddframe.video.clips.gops import PACKET_OVERHEAD, CodedGOP, Coding, copy_of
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
    coding: Coding
    packets: list[_Held] = field(default_factory=list)
    size: int = 0


class RecentPackets(PacketRecording):
    """Keeps whole groups that cover the last `keep_s` seconds, or as many of them as fit in `most_bytes`.

    One thread feeds it while others ask for stretches. They get what has been placed so far, and never hold it up.
    """

    def __init__(self, keep_s: float, most_bytes: int) -> None:
        self._keep_s, self._most_bytes = keep_s, most_bytes
        self._lock = threading.Lock()
        self._held: deque[_HeldGOP] = deque()
        self._size = 0
        self._coding: Coding | None = None
        self._waiting: deque[_Held] = deque()
        self._last: _Held | None = None

    def restart(self, stream: VideoStream) -> None:
        """A new connection begins. What came over earlier ones stays."""
        coding = Coding(stream)
        with self._lock:
            self._coding, self._last = coding, None
            self._waiting.clear()

    def add(self, packet: Packet[Any]) -> None:
        """Takes each video packet, before it is decoded."""
        if not packet.size:
            return
        held = _Held(copy_of(packet, packet.pts))
        with self._lock:
            if packet.is_keyframe and self._coding:
                self._held.append(_HeldGOP(self._coding))
            elif not self._held or self._held[-1].coding is not self._coding:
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
            place = next((place for place, held in enumerate(self._waiting) if held.packet.pts == pts), None)
            if place is not None:
                *before, held = (self._waiting.popleft() for _ in range(place + 1))
                held.shown_s, held.settled = (frame.start_s, frame.end_s), True
                # A picture that B-frames build on comes before them, and is shown after.
                later = [each for each in before[-_DEEPEST_REORDER:] if _in_order(held, each)]
                self._waiting.extendleft(reversed(later))
                _fill_in([each for each in before if each not in later], self._last, held)
                self._last = held
            while len(self._held) > 1 and self._expired(frame.end_s - self._keep_s):
                self._drop_oldest()

    def _expired(self, since_s: float) -> bool:
        """Whether the groups after the oldest go back to `since_s`."""
        keys_s = (group.packets[0].shown_s for group in itertools.islice(self._held, 1, None))
        return next((key_s[0] <= since_s for key_s in keys_s if key_s), False)

    def _drop_oldest(self) -> None:
        group = self._held.popleft()
        self._size -= group.size
        dropped = set(group.packets)
        while self._waiting and self._waiting[0] in dropped:
            self._waiting.popleft()

    def _groups(self, start_s: float, earlier: int = 0) -> Iterator[CodedGOP]:
        with self._lock:
            held = [(group.coding, group.packets[:]) for group in self._held]
        groups = []
        for coding, packets in held:
            settled = itertools.takewhile(lambda each: each.settled, packets)
            group = CodedGOP(coding, [TimedPacket(each.packet, each.shown_s) for each in settled])
            groups += [group] if group.packets and group.entry_s is not None else []
        entry = bisect.bisect_right(groups, start_s, key=lambda group: group.entry_s or 0)
        return iter(groups[max(0, entry - 1 - earlier) :])


def _in_order(*held: _Held) -> bool:
    stamps = [each.packet.pts for each in held]
    return all(a is not None and b is not None and a < b for a, b in itertools.pairwise(stamps))


def _fill_in(passed: list[_Held], before: _Held | None, after: _Held) -> None:
    """Packets that gave no frame, as under overload, are still footage. They share the time between two that did."""
    between = [each for each in passed if before and _in_order(before, each, after)]
    if between and before and before.shown_s and after.shown_s:
        from_s, step_s = before.shown_s[0], (after.shown_s[0] - before.shown_s[0]) / (len(between) + 1)
        for place, each in enumerate([before, *sorted(between, key=lambda each: each.packet.pts or 0)]):
            each.shown_s = (from_s + place * step_s, from_s + (place + 1) * step_s)
    for each in passed:
        each.settled = True
