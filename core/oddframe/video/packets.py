"""Reading a file's packets, and marking those that are damaged or follow a loss."""

import itertools
from collections.abc import Iterator
from typing import Any

import av
from av import Packet
from av.container import InputContainer
from av.video.stream import VideoStream

from oddframe.video.container import format_of
from oddframe.video.extent import Extent
from oddframe.video.packet_loss import FRAMING_BYTES, AviAligner, SkipWatcher

_MAX_FAILED_READS = 1000  # in a row: a reader that cannot get past damage fails for ever

_FLAG_LEAD = 2  # a transport stream marks a break this many packets before it, at most

_SECTOR = bytes(512)


class PacketReader:
    """Gives the video stream's packets, each with whether data was lost just before it."""

    def __init__(self, container: InputContainer, stream: VideoStream, broken: list[range]) -> None:
        self._broken_from = [stretch.start for stretch in reversed(broken)]
        self.container, self.stream = container, stream
        self.format = format_of(container)
        self._has_start_codes = stream.codec_context.name in ("h264", "hevc")
        self.extent = Extent(container, stream)
        self.lost_at_end = False
        self._skips = SkipWatcher(self.format) if self.format in FRAMING_BYTES else None
        self._avi = AviAligner(stream) if self.format == "avi" else None

    def __iter__(self) -> Iterator[tuple[Packet[Any], bool]]:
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

    def _read(self) -> Iterator[tuple[Packet[Any], bool]]:
        failures = 0
        while failures < _MAX_FAILED_READS:
            try:
                for packet in self.container.demux():
                    if not packet.size:  # the decoder would take it for the end
                        continue
                    failures = 0
                    if self._skips:
                        self._skips.count_bytes(packet)
                    if packet.stream_index != self.stream.index:
                        self.extent.see(packet)
                        continue
                    lost = self._follows_loss(packet)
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

    def _follows_loss(self, packet: Packet[Any]) -> bool:
        if self._avi:
            return self._avi.realign(packet)
        lost = self._skips is not None and self._skips.lost_before(packet)
        while self._broken_from and self._broken_from[-1] < (packet.pos or 0):
            self._broken_from.pop()
            lost = True
        return lost


def _is_a_join(packets: list[Packet[Any]]) -> bool:
    """Where transport streams were joined a counter restarts, as after a loss; but a keyframe follows on time."""
    stamps = [packet.dts or 0 for packet in packets]
    advances = [later - earlier for earlier, later in itertools.pairwise(stamps)]
    return packets[-1].is_keyframe and max(advances) <= 1.5 * (packets[0].duration or 0)


def _is_wiped(data: bytes) -> bool:
    """H.264 and HEVC allow a run of zeros only before a start code, or last; any other is a wiped disk sector."""
    at = data.find(_SECTOR)
    return at >= 0 and data[at:].lstrip(b"\0")[:1] not in (b"", b"\1")
