"""Reading a video file."""

from collections.abc import Iterator
from fractions import Fraction

import av
from av import VideoFrame
from av.container import InputContainer
from av.video.stream import VideoStream

from oddframe.errors import VideoError
from oddframe.video.clock import Bounds, Shot, place
from oddframe.video.container import RAW_STREAMS, open_container, video_streams
from oddframe.video.decoder import Decoder
from oddframe.video.extent import Extent
from oddframe.video.frames import Frame, Gap
from oddframe.video.video import ASSUMED_FPS, Video

_MAX_FAILED_READS = 1000  # in a row: a reader that cannot get past damage fails for ever


class VideoFile(Video):
    def __iter__(self) -> Iterator[Frame | Gap]:
        with open_container(self.path) as container:
            stream, *others = video_streams(container)
            if others:
                self.notes.append(f"only the largest of {1 + len(others)} video streams was examined")
            raw = container.format.name in RAW_STREAMS.split(",")
            if raw:
                fps = self._rate_without_timestamps(float(stream.codec_context.framerate or 0))
            else:
                fps = float(stream.guessed_rate or ASSUMED_FPS)
            bounds = Bounds()
            yield from place(self._shots(container, stream, bounds, 1 / fps, raw), bounds, 1 / fps)

    def _shots(
        self, container: InputContainer, stream: VideoStream, bounds: Bounds, nominal_s: float, raw: bool
    ) -> Iterator[Shot]:
        tick_s = float(stream.time_base or 0)
        aspect = Fraction(stream.sample_aspect_ratio or 1)
        decoder, extent = Decoder(stream), Extent(container, stream)
        count = 0
        for image, lost in self._images(container, stream, decoder, extent):
            if raw:
                shot = Shot(image, (count + lost) * nominal_s, nominal_s, lost, aspect)
            else:
                stamp = image.best_effort_timestamp
                shot = Shot(image, None if stamp is None else stamp * tick_s, image.duration * tick_s, lost, aspect)
            if count == 0:
                first_s = 0.0 if raw else extent.first_s
                late_s = 0.0 if first_s is None or shot.stamp_s is None else shot.stamp_s - first_s
                if not extent.starts_with_keyframe and late_s > 0:
                    # No player shows these frames either, so the clock starts after them.
                    self.notes.append("the recording starts between keyframes; times count from the first keyframe")
                elif lost or late_s > max(1.0, 4 * nominal_s):
                    bounds.first_s = first_s
            count += 1 + lost
            yield shot
        if count == 0:
            raise VideoError("no frame could be decoded: the video is empty, damaged, or above 8192x8192 pixels")
        bounds.lost_at_end = decoder.lost
        bounds.promised_end_s = None if raw else extent.promised_end_s()

    def _images(
        self, container: InputContainer, stream: VideoStream, decoder: Decoder, extent: Extent
    ) -> Iterator[tuple[VideoFrame, int]]:
        size, failures = max(1, container.size or 0), 0
        while failures < _MAX_FAILED_READS:
            try:
                for packet in container.demux():
                    if not packet.size:  # the decoder would take it for the end
                        continue
                    failures = 0
                    extent.see(packet)
                    if packet.stream_index == stream.index:
                        self.done = max(self.done, (packet.pos or 0) / size)
                        yield from decoder.decode(packet)
                break
            except av.FFmpegError:
                failures += 1
                if failures == 1:
                    decoder.note_damage()
        yield from decoder.decode(None)
