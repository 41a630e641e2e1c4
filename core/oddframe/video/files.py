"""Reading a video file."""

from collections.abc import Iterator
from fractions import Fraction

from av import VideoFrame
from av.container import InputContainer
from av.video.stream import VideoStream

from oddframe.errors import VideoError
from oddframe.video.clock import Bounds, Shot, place
from oddframe.video.container import RAW_STREAMS, open_container, video_streams
from oddframe.video.decoder import Decoder
from oddframe.video.frames import Frame, Gap
from oddframe.video.packets import PacketReader
from oddframe.video.video import ASSUMED_FPS, Video

_COUNTED = "frames lost in a gap cannot be counted in this file, so the times after it may be early"


class VideoFile(Video):
    def __iter__(self) -> Iterator[Frame | Gap]:
        # Some cameras break the standard harmlessly in every frame. Strict decoding then gives nothing at all.
        for strict in (True, False):
            self.notes = [] if strict else ["the stream breaks its codec's rules throughout; damage may go unnoticed"]
            items = self._read(strict=strict)
            if first := next(items, None):
                yield first
                yield from items
                return
        raise VideoError("no frame could be decoded: the video is empty, damaged, or above 8192x8192 pixels")

    def _read(self, *, strict: bool) -> Iterator[Frame | Gap]:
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
            yield from place(self._shots(container, stream, bounds, 1 / fps, raw=raw, strict=strict), bounds, 1 / fps)

    def _shots(
        self,
        container: InputContainer,
        stream: VideoStream,
        bounds: Bounds,
        nominal_s: float,
        *,
        raw: bool,
        strict: bool,
    ) -> Iterator[Shot]:
        tick_s = float(stream.time_base or 0)
        aspect = Fraction(stream.sample_aspect_ratio or 1)
        packets = PacketReader(container, stream)
        decoder = Decoder(stream, strict=strict)
        count = 0
        for image, lost in self._images(packets, decoder, max(1, container.size or 0)):
            if raw:
                shot = Shot(image, (count + lost) * nominal_s, nominal_s, lost, aspect)
            else:
                stamp = image.best_effort_timestamp
                shot = Shot(image, None if stamp is None else stamp * tick_s, image.duration * tick_s, lost, aspect)
            if count == 0:
                first_s = 0.0 if raw else packets.extent.first_s
                late_s = 0.0 if first_s is None or shot.stamp_s is None else shot.stamp_s - first_s
                if not packets.extent.starts_with_keyframe and late_s > 0:
                    # No player shows these frames either, so the clock starts after them.
                    self.notes.append("the recording starts between keyframes; times count from the first keyframe")
                elif lost or late_s > max(1.0, 4 * nominal_s):
                    bounds.first_s = first_s
            elif lost and (raw or packets.times_are_counted) and _COUNTED not in self.notes:
                self.notes.append(_COUNTED)
            count += 1 + lost
            yield shot
        bounds.lost_at_end = decoder.lost + packets.lost_at_end
        bounds.promised_end_s = None if raw else packets.extent.promised_end_s()

    def _images(self, packets: PacketReader, decoder: Decoder, size: int) -> Iterator[tuple[VideoFrame, int]]:
        for packet, after_loss in packets:
            self.done = max(self.done, (packet.pos or 0) / size)
            yield from decoder.decode(packet, after_loss=after_loss)
        yield from decoder.drain()
