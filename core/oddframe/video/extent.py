"""Where a file's video should begin and end, judged from its packets, its index, its header and its size."""

from pathlib import Path
from typing import Any

import av
from av import Packet
from av.container import InputContainer
from av.video.stream import VideoStream

from oddframe.video.container import format_of

_SLACK_S = 0.5
_UNKNOWN_FRAMES = 2**30  # what an AVI header says when it was written to a pipe

# What may follow the last packet of an intact file: an index, with so much for each packet, and a trailer.
_INDEX_BYTES, _TRAILER_BYTES, _TRAILER_SHARE = 32, 32 * 1024, 0.02

_BLOCK_BYTES = 2**20


class Extent:
    """Watches the packets of all streams go by. Times are the file's own timestamps."""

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

    def see(self, packet: Packet[Any]) -> None:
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
