"""Decoding a stream's packets into the pictures that can be trusted."""

from collections.abc import Iterator
from typing import Any

import av
from av import Packet, VideoFrame
from av.video.stream import VideoStream

from oddframe.runtime.hardware import cores
from oddframe.video.container import MAX_PIXELS


class Decoder:
    """Withholds every picture from a damaged one up to the next keyframe, since those build on the damage."""

    def __init__(self, stream: VideoStream) -> None:
        self._codec = stream.codec_context
        self._codec.thread_type = "AUTO"  # the default is by slice, which most files cannot use
        self._codec.thread_count = min(cores(), 16)
        self._codec.options = {"max_pixels": str(MAX_PIXELS)}
        if self._codec.name != "h264":
            # Other decoders hide or skip errors without marking the picture.
            self._codec.options["err_detect"] = "explode"
        self.lost = 0
        """Frames lost since the last picture that was given out."""
        self._started = self._giving = False
        self._held_back = 0
        self._suspect_pts: int | None = None

    def decode(self, packet: "Packet[Any] | None") -> Iterator[tuple[VideoFrame, int]]:
        """Intact pictures, each with the number lost just before it. None drains the decoder."""
        if packet is not None and not (self._started or self.lost or packet.is_keyframe):
            self.lost = 1  # joined between keyframes: some decoders would paint over grey
        if packet is not None and packet.is_corrupt:
            if packet.pts is None:
                self.note_damage()
            elif self._suspect_pts is None:
                self._suspect_pts = packet.pts
        images = []
        try:
            images = self._codec.decode(packet)
        except av.FFmpegError:
            self.note_damage()
        self._started = True
        for image in images:
            suspect = self._suspect_pts is not None and (image.pts is None or image.pts >= self._suspect_pts)
            if suspect:
                self._suspect_pts = None
            recovers = image.key_frame and self._held_back == 0
            self._held_back = max(0, self._held_back - 1)
            if suspect or image.is_corrupt or (self.lost and not recovers):
                self.lost += 1
            else:
                lost, self.lost, self._giving = self.lost, 0, True
                yield image, lost
        if packet is None and self._suspect_pts is not None:
            self.lost += 1

    def note_damage(self) -> None:
        if self._giving and not self.lost:
            # A keyframe that is still waiting to be put in order came before the damage, and mends nothing.
            self._held_back = self._codec.reorder_depth
        self.lost += 1
