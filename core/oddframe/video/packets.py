"""Reading a file's packets, and noticing the losses that FFmpeg passes over in silence."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import av
from av import Packet
from av.container import InputContainer
from av.video.stream import VideoStream

from oddframe.video.extent import Extent

_MAX_FAILED_READS = 1000  # in a row: a reader that cannot get past damage fails for ever

# Formats whose readers skip to the next intact block, and the most bytes of framing between two packets.
_FRAMING_BYTES = {"matroska": 1024, "flv": 1024, "asf": 8192, "mpegts": 8192}
_JUMP_S, _REORDER_S = 0.25, 5.0
_FLAG_LEAD = 2  # a transport stream marks a break this many packets before it, at most

_SECTOR = bytes(512)
_AVI_CHUNK_HEADER = 8


class PacketReader:
    """Gives the video stream's packets, each with whether data was lost just before it."""

    def __init__(self, container: InputContainer, stream: VideoStream, broken: list[range]) -> None:
        self._broken_from = [stretch.start for stretch in reversed(broken)]
        self._container, self.stream = container, stream
        self.format = container.format.name.partition(",")[0]
        self._has_start_codes = stream.codec_context.name in ("h264", "hevc")
        self.extent = Extent(container, stream)
        self.lost_at_end = False
        self._next_byte: int | None = None
        self._skipped_bytes = False
        self._furthest_s: float | None = None
        self._advance_s = math.inf
        self._entry = self._shift = self._overhead = 0

    def __iter__(self) -> Iterator[tuple["Packet[Any]", bool]]:
        held: list[tuple[Packet[Any], bool]] = []
        for packet, lost in self._read():
            if not held and not (packet.is_corrupt and self.format == "mpegts"):
                yield packet, lost
                continue
            held.append((packet, lost))
            if (len(held) > 1 and packet.is_keyframe) or len(held) > _FLAG_LEAD:
                if _is_a_join([packet for packet, _ in held]):
                    for earlier, _ in held[:-1]:
                        earlier.is_corrupt = False
                yield from held
                held = []
        yield from held

    def _read(self) -> Iterator[tuple["Packet[Any]", bool]]:
        failures = 0
        while failures < _MAX_FAILED_READS:
            try:
                for packet in self._container.demux():
                    if not packet.size:  # the decoder would take it for the end
                        continue
                    failures = 0
                    self._count_bytes(packet)
                    if packet.stream_index != self.stream.index:
                        self.extent.see(packet)
                        continue
                    lost = self._realign(packet) if self.format == "avi" else self._jumped(packet)
                    while self._broken_from and self._broken_from[-1] < (packet.pos or 0):
                        self._broken_from.pop()
                        lost = True
                    if self._has_start_codes and _is_wiped(bytes(packet)):
                        packet.is_corrupt = True
                    self.extent.see(packet)
                    lost, self.lost_at_end = lost or self.lost_at_end, False
                    yield packet, lost
                return
            except av.FFmpegError:
                failures += 1
                # Multipart JPEG fails on its closing line.
                self.lost_at_end |= self.format != "mpjpeg" or self.extent.bytes_left > len(_SECTOR)

    def _count_bytes(self, packet: "Packet[Any]") -> None:
        if self.format in _FRAMING_BYTES and packet.pos is not None:
            expected = packet.pos if self._next_byte is None else self._next_byte
            self._skipped_bytes |= packet.pos - expected > _FRAMING_BYTES[self.format]
            overhead = packet.size // 16 if self.format == "mpegts" else 0
            self._next_byte = max(expected - self._overhead, packet.pos) + packet.size + overhead
            self._overhead = overhead

    def _jumped(self, packet: "Packet[Any]") -> bool:
        """Bytes skipped and time skipped, together, are a loss; padding or a variable rate gives only one."""
        skipped, self._skipped_bytes = self._skipped_bytes, False
        stamp = packet.pts if self.format == "matroska" else packet.dts  # which stores no decoding times
        if self.format not in _FRAMING_BYTES or stamp is None:
            return False
        before_s, time_s = self._furthest_s, float(stamp * packet.time_base)
        if before_s is not None and before_s - _REORDER_S < time_s <= before_s:
            return False
        usual_s, self._furthest_s = self._advance_s, time_s
        self._advance_s = math.inf if before_s is None else abs(time_s - before_s)
        return skipped and before_s is not None and time_s - before_s > max(_JUMP_S, 2 * usual_s)

    def _realign(self, packet: "Packet[Any]") -> bool:
        """AVI has no timestamps. FFmpeg counts chunks, and falls behind when it skips some; the index does not."""
        if packet.pos is None or packet.dts is None:
            return False
        entries, chunk, shift = self.stream.index_entries, packet.pos - _AVI_CHUNK_HEADER, self._shift
        while self._entry < len(entries) - 1 and entries[self._entry].pos < chunk:
            self._entry += 1
        if self._entry < len(entries) and entries[self._entry].pos == chunk:
            self._shift = max(shift, entries[self._entry].timestamp - packet.dts)
        packet.dts += self._shift
        if packet.pts is not None:
            packet.pts += self._shift
        return self._shift > shift


def _is_a_join(packets: "list[Packet[Any]]") -> bool:
    """Where transport streams were joined a counter restarts, as after a loss; but a keyframe follows on time."""
    stamps = [packet.dts or 0 for packet in packets]
    advances = [later - earlier for earlier, later in itertools.pairwise(stamps)]
    return packets[-1].is_keyframe and max(advances) <= 1.5 * (packets[0].duration or 0)


def _is_wiped(data: bytes) -> bool:
    """H.264 and HEVC allow a run of zeros only before a start code, or last; any other is a wiped disk sector."""
    at = data.find(_SECTOR)
    return at >= 0 and data[at:].lstrip(b"\0")[:1] not in (b"", b"\1")
