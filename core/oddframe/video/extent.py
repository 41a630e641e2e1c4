"""Where a file's video should begin and end, judged from its packets, its index and its header."""

from typing import Any

import av
from av import Packet
from av.container import InputContainer
from av.video.stream import VideoStream

_SLACK_S = 0.5


class Extent:
    """Watches the packets of all streams go by. Times are the file's own timestamps."""

    def __init__(self, container: InputContainer, video: VideoStream) -> None:
        self._container, self._video = container, video
        self.first_s: float | None = None
        self.starts_with_keyframe = False
        self._video_packets = 0
        self._video_end_s: float | None = None
        self._others_end_s = 0.0

    def see(self, packet: "Packet[Any]") -> None:
        stamp = packet.dts if packet.pts is None else packet.pts
        is_video = packet.stream_index == self._video.index
        if is_video:
            if self._video_packets == 0:
                # A damaged keyframe loses its mark, but not its place in the index.
                indexed = any(entry.is_keyframe and entry.pos == packet.pos for entry in self._video.index_entries[:1])
                self.starts_with_keyframe = packet.is_keyframe or indexed
            self._video_packets += 1
        if stamp is None or packet.is_discard or packet.time_base is None:  # an edit list discards packets
            return
        tick_s = packet.time_base.numerator / packet.time_base.denominator
        end_s = (stamp + (packet.duration or 0)) * tick_s
        if not is_video:
            self._others_end_s = max(self._others_end_s, end_s)
            return
        if self.first_s is None:
            self.first_s = stamp * tick_s
        self._video_end_s = end_s

    def promised_end_s(self) -> float | None:
        """The end of the last video packet, or a later one if the file says that more should have followed.

        Headers are often wrong, so only a length that the recorder had to write is believed. A transport stream
        has none: cut short, it is just a shorter recording.
        """
        video, container = self._video, self._container
        tick_s = float(video.time_base or 0)
        stated_s = None
        match container.format.name.partition(",")[0]:
            case "mov" if self._video_packets < len(video.index_entries):
                stated_s = ((video.start_time or 0) + (video.duration or 0)) * tick_s
            case "avi" if video.frames:
                stated_s = video.frames * tick_s  # FFmpeg scales `duration` down to what is left of the file
            case "matroska" | "flv" if container.duration:
                if self._others_end_s < container.duration / av.time_base - _SLACK_S:  # else the sound runs on
                    stated_s = container.duration / av.time_base
        return max((end_s for end_s in (stated_s, self._video_end_s) if end_s is not None), default=None)
