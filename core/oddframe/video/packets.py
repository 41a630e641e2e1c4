"""Reading a file's packets, and noticing the losses that FFmpeg passes over in silence."""

from collections.abc import Iterator
from typing import Any

import av
from av import Packet
from av.container import InputContainer
from av.video.stream import VideoStream

from oddframe.video.extent import Extent

_MAX_FAILED_READS = 1000  # in a row: a reader that cannot get past damage fails for ever

# Formats whose readers skip to the next intact block, and the most bytes of framing between two packets.
_FRAMING_BYTES = {"matroska": 1024, "flv": 1024, "asf": 8192}
_JUMP_S = 0.25

_SECTOR = bytes(512)
_AVI_CHUNK_HEADER = 8


class PacketReader:
    """Gives the video stream's packets, each with whether data was lost just before it."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self._container, self._stream = container, stream
        self._format = container.format.name.partition(",")[0]
        self._has_start_codes = stream.codec_context.name in ("h264", "hevc")
        self.extent = Extent(container, stream)
        self.lost_at_end = False
        self.times_are_counted = False
        """Whether the last packet's time comes from counting packets, so that it is early after a loss."""
        self._next_byte: int | None = None
        self._skipped_bytes = False
        self._furthest_s: float | None = None
        self._entry = self._shift = 0

    def __iter__(self) -> Iterator[tuple["Packet[Any]", bool]]:
        failures = 0
        while failures < _MAX_FAILED_READS:
            try:
                for packet in self._container.demux():
                    if not packet.size:  # the decoder would take it for the end
                        continue
                    failures = 0
                    self._count_bytes(packet)
                    if packet.stream_index != self._stream.index:
                        self.extent.see(packet)
                        continue
                    lost = self._realign(packet) if self._format == "avi" else self._jumped(packet)
                    if self._has_start_codes and _is_wiped(bytes(packet)):
                        packet.is_corrupt = True
                    self.extent.see(packet)
                    lost, self.lost_at_end = lost or self.lost_at_end, False
                    yield packet, lost
                return
            except av.FFmpegError:
                failures, self.lost_at_end = failures + 1, True

    def _count_bytes(self, packet: "Packet[Any]") -> None:
        if self._format in _FRAMING_BYTES and packet.pos is not None:
            expected = packet.pos if self._next_byte is None else self._next_byte
            self._skipped_bytes |= packet.pos - expected > _FRAMING_BYTES[self._format]
            self._next_byte = max(expected, packet.pos) + packet.size

    def _jumped(self, packet: "Packet[Any]") -> bool:
        """Bytes skipped and time skipped, together, are a loss; padding or a variable rate gives only one."""
        skipped, self._skipped_bytes = self._skipped_bytes, False
        if self._format not in _FRAMING_BYTES or packet.pts is None:
            return False
        before_s, time_s = self._furthest_s, float(packet.pts * packet.time_base)
        self._furthest_s = max(time_s + float((packet.duration or 0) * packet.time_base), before_s or 0)
        return skipped and before_s is not None and time_s - before_s > _JUMP_S

    def _realign(self, packet: "Packet[Any]") -> bool:
        """AVI has no timestamps. FFmpeg counts chunks, and falls behind when it skips some; the index does not."""
        if packet.pos is None or packet.dts is None:
            return False
        entries, chunk, shift = self._stream.index_entries, packet.pos - _AVI_CHUNK_HEADER, self._shift
        while self._entry < len(entries) - 1 and entries[self._entry].pos < chunk:
            self._entry += 1
        if self._entry < len(entries) and (entry := entries[self._entry]).pos == chunk:
            self._shift = max(shift, entry.timestamp - packet.dts)
        # With no index FFmpeg lists chunks as it meets them, so the list ends here.
        self.times_are_counted = self._entry >= len(entries) - 1
        packet.dts += self._shift
        if packet.pts is not None:
            packet.pts += self._shift
        return self._shift > shift


def _is_wiped(data: bytes) -> bool:
    """H.264 and HEVC allow a run of zeros only before a start code, or last; any other is a wiped disk sector."""
    at = data.find(_SECTOR)
    return at >= 0 and data[at:].lstrip(b"\0")[:1] not in (b"", b"\1")
