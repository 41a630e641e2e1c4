"""Noticing the losses that FFmpeg's readers pass over in silence."""

import math
from typing import Any

from av import Packet
from av.video.stream import VideoStream

# Formats whose readers skip to the next intact block, and the most bytes of framing between two packets.
FRAMING_BYTES = {"matroska": 1024, "flv": 1024, "asf": 8192, "mpegts": 8192}
_JUMP_S, _REORDER_S = 0.25, 5.0

_AVI_CHUNK_HEADER = 8


class SkipWatcher:
    """Bytes skipped and time skipped, together, are a loss; padding or a variable rate gives only one."""

    def __init__(self, format_name: str) -> None:
        self._format = format_name
        self._next_byte: int | None = None
        self._overhead = 0
        self._skipped_bytes = False
        self._furthest_s: float | None = None
        self._advance_s = math.inf

    def count_bytes(self, packet: Packet[Any]) -> None:
        """Takes the packets of every stream."""
        if packet.pos is not None:
            expected = packet.pos if self._next_byte is None else self._next_byte
            self._skipped_bytes |= packet.pos - expected > FRAMING_BYTES[self._format]
            overhead = packet.size // 16 if self._format == "mpegts" else 0
            self._next_byte = max(expected - self._overhead, packet.pos) + packet.size + overhead
            self._overhead = overhead

    def lost_before(self, packet: Packet[Any]) -> bool:
        """Takes the video's packets."""
        skipped, self._skipped_bytes = self._skipped_bytes, False
        stamp = packet.pts if self._format == "matroska" else packet.dts  # which stores no decoding times
        if stamp is None:
            return False
        before_s, time_s = self._furthest_s, float(stamp * packet.time_base)
        if before_s is not None and before_s - _REORDER_S < time_s <= before_s:
            return False
        usual_s, self._furthest_s = self._advance_s, time_s
        self._advance_s = math.inf if before_s is None else abs(time_s - before_s)
        return skipped and before_s is not None and time_s - before_s > max(_JUMP_S, 2 * usual_s)


class AviAligner:
    """AVI has no timestamps. FFmpeg counts chunks, and falls behind when it skips some; the index does not."""

    def __init__(self, stream: VideoStream) -> None:
        self._entries = stream.index_entries
        self._entry = self._shift = 0

    def realign(self, packet: Packet[Any]) -> bool:
        """Give a video packet the time that the index has for it; True if chunks were skipped just before it."""
        if packet.pos is None or packet.dts is None:
            return False
        entries, chunk, shift = self._entries, packet.pos - _AVI_CHUNK_HEADER, self._shift
        while self._entry < len(entries) - 1 and entries[self._entry].pos < chunk:
            self._entry += 1
        if self._entry < len(entries) and entries[self._entry].pos == chunk:
            self._shift = max(shift, entries[self._entry].timestamp - packet.dts)
        packet.dts += self._shift
        if packet.pts is not None:
            packet.pts += self._shift
        return self._shift > shift
