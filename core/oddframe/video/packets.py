"""Demuxing a file: its video packets, with the damage and packet loss before each, and whether it was cut short."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from av import Packet
from av.container import InputContainer
from av.video.stream import VideoStream

from oddframe.video.container import format_of

_MAX_FAILED_READS = 1000  # in a row: a demuxer that cannot get past damage fails for ever

_FLAG_LEAD = 2  # a transport stream marks a break this many packets before it, at most

_SECTOR = bytes(512)

# Formats whose demuxers skip to the next intact block, and the most bytes of framing between two packets.
_FRAMING_BYTES = {"matroska": 1024, "flv": 1024, "asf": 8192, "mpegts": 8192}
_JUMP_S, _REORDER_S = 0.25, 5.0

_AVI_CHUNK_HEADER = 8

_SLACK_S = 0.5
_UNKNOWN_FRAMES = 2**30  # what an AVI header says when it was written to a pipe

# What may follow the last packet of an intact file: an index, with so much for each packet, and a trailer.
_INDEX_BYTES, _TRAILER_BYTES, _TRAILER_SHARE = 32, 32 * 1024, 0.02

_BLOCK_BYTES = 2**20


class PacketReader:
    """Gives the video stream's packets, each with whether data was lost just before it."""

    def __init__(self, container: InputContainer, stream: VideoStream, broken: list[range]) -> None:
        self._broken_from = [span.start for span in reversed(broken)]
        self.container, self.stream = container, stream
        self.format = format_of(container)
        self._has_start_codes = stream.codec_context.name in ("h264", "hevc")
        self.progress = ReadProgress(container, stream)
        self.lost_at_end = False
        self._loss = _LossDetector(self.format) if self.format in _FRAMING_BYTES else None
        self._avi = _AviAligner(stream) if self.format == "avi" else None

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
                    if self._loss:
                        self._loss.count_bytes(packet)
                    if packet.stream_index != self.stream.index:
                        self.progress.add(packet)
                        continue
                    lost = self._follows_loss(packet)
                    if self._has_start_codes and _is_wiped(bytes(packet)):
                        packet.is_corrupt = True
                    self.progress.add(packet)
                    lost, self.lost_at_end = lost or self.lost_at_end, False
                    yield packet, lost
                return
            except av.FFmpegError:
                failures += 1
                # Multipart JPEG fails on its closing line.
                self.lost_at_end |= self.format != "mpjpeg" or self.progress.bytes_left > len(_SECTOR)

    def _follows_loss(self, packet: Packet[Any]) -> bool:
        if self._avi:
            return self._avi.realign(packet)
        lost = self._loss is not None and self._loss.lost_before(packet)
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


class _LossDetector:
    """Finds the packet loss that FFmpeg's demuxers skip silently: a jump in both the bytes and the timestamps.

    Padding gives only the first, and a variable frame rate only the second.
    """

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
            self._skipped_bytes |= packet.pos - expected > _FRAMING_BYTES[self._format]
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


class _AviAligner:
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


class ReadProgress:
    """How far reading got, and how far the file's index, header and size say that it should have got.

    It takes the packets of every stream. Times are the file's own timestamps.
    """

    def __init__(self, container: InputContainer, video: VideoStream) -> None:
        self._container, self._video = container, video
        self._format = format_of(container)
        self._size = max(1, container.size or 0)
        self._frames = video.frames if video.frames < _UNKNOWN_FRAMES else 0
        self.first_s: float | None = None
        self.last_end_s: float | None = None
        self.starts_with_keyframe = False
        self._packets = self._video_packets = self._furthest_byte = 0
        self._others_end_s = 0.0

    def add(self, packet: Packet[Any]) -> None:
        self._packets += 1
        self._furthest_byte = max(self._furthest_byte, (packet.pos or self._furthest_byte) + packet.size)
        is_video = packet.stream_index == self._video.index
        if is_video:
            if self._video_packets == 0:
                # A damaged keyframe loses its mark, but not its place in the index. A program stream has no real one.
                indexed = any(entry.is_keyframe and entry.pos == packet.pos for entry in self._video.index_entries[:1])
                self.starts_with_keyframe = packet.is_keyframe or (indexed and self._format != "mpeg")
            self._video_packets += 1
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is None or packet.is_discard or packet.time_base is None:  # an edit list discards packets
            return
        tick_s = packet.time_base.numerator / packet.time_base.denominator
        if is_video:
            self.first_s = stamp * tick_s if self.first_s is None else self.first_s
            self.last_end_s = (stamp + (packet.duration or 0)) * tick_s
        else:
            self._others_end_s = max(self._others_end_s, stamp * tick_s)  # one caption may last the whole recording

    @property
    def share_read(self) -> float:
        return min(1.0, self._furthest_byte / self._size)

    @property
    def bytes_left(self) -> int:
        return self._size - self._furthest_byte

    def share_reached(self, path: Path) -> float:
        """Below 1 if much of the file's data follows the last packet: FFmpeg takes some kinds of damage for the end."""
        if self._format == "mov" and self._frames > self._video_packets:  # an edit list leaves the rest out
            return 1
        ends_by = self._furthest_byte + _INDEX_BYTES * (self._packets + self._frames)
        size = self._size
        if size > ends_by + _TRAILER_BYTES:
            size = _without_padding(path, size)
        return self._furthest_byte / size if size > ends_by + max(_TRAILER_BYTES, _TRAILER_SHARE * size) else 1

    def stated_end_s(self) -> float | None:
        """Where the file says that its video ends, if that is after its last packet.

        Headers are often wrong, so only a length that the recorder had to write is believed. A transport stream
        has none: cut short, it is just a shorter recording.
        """
        video, container = self._video, self._container
        tick_s = float(video.time_base or 0)
        stated_s = 0.0
        match self._format:
            case "mov" if self._video_packets < len(video.index_entries):
                stated_s = ((video.start_time or 0) + (video.duration or 0)) * tick_s
            case "avi":
                stated_s = self._frames * tick_s  # FFmpeg scales `duration` down to what is left of the file
            case "matroska" | "flv" if container.duration:
                if self._others_end_s < container.duration / av.time_base - _SLACK_S:  # else the sound runs on
                    stated_s = container.duration / av.time_base
        return stated_s if self.last_end_s is not None and stated_s > self.last_end_s else None


def _without_padding(path: Path, size: int) -> int:
    """A recorder may make its files at full size and fill only their start. Blank disk is all zeros, or all ones."""
    with path.open("rb") as file:
        for start in reversed(range(0, size, _BLOCK_BYTES)):
            file.seek(start)
            if data := file.read(_BLOCK_BYTES).rstrip(b"\0\xff"):
                return start + len(data)
    return 0
