"""Reading a video file: its packets are demuxed, decoded, and placed on one clock as frames and gaps."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from av import Packet, VideoFrame
from av.video.stream import VideoStream

from oddframe.types.errors import VideoError
from oddframe.types.frames import Box, Frame, Gap, Skipped
from oddframe.video.clock import DAMAGED, MISSING, NO_KEYFRAME, Bounds, DecodedFrame, place
from oddframe.video.container import RAW_STREAMS, SIZE_LIMIT, STILL_PICTURE, pixel_aspect
from oddframe.video.decoder import Decoder, nonempty, strict_then_lenient
from oddframe.video.gop import GOP, TimedPacket, split_gops
from oddframe.video.packets import PacketReader
from oddframe.video.source import ASSUMED_FPS, FPS_RANGE, Video
from oddframe.video.still_footage import gops_to_decode, why_not_skip
from oddframe.video.streams import open_stream, split_stream

_COUNTED = "frames lost in a gap cannot be counted in this file, so the times after it may be early"
_LONGEST_AVI_FRAME_S = 10.0
_JPEG = ("mjpeg", "jpeg_pipe", "mpjpeg")
_YEARS = range(2001, 2100)  # a device whose clock was never set says 1904, 1970 or 2000; all ones is 2106

Chooser = Callable[[Iterator[GOP], VideoStream], Iterator[tuple[GOP, bool]]]
"""Gives each GOP with whether to decode it."""


class VideoFile(Video):
    """With `quick`, it skips the GOPs in which nothing changes outside the regions to `ignore`."""

    def __init__(self, path: Path, fps: float | None, *, quick: bool = False, ignore: Sequence[Box] = ()) -> None:
        super().__init__(path, fps)
        self._quick, self._ignore = quick, ignore

    def __iter__(self) -> Iterator[Frame | Gap]:
        def read(strict: bool) -> Iterator[Frame | Gap]:
            self.notes = [] if strict else ["the stream breaks its codec's rules throughout; damage may go unnoticed"]
            return self._read(self._skip_still if self._quick and strict else None, strict=strict)

        if not (items := nonempty(strict_then_lenient(read))):
            raise VideoError(f"no frame could be decoded: the video is empty, damaged, or above {SIZE_LIMIT}")
        yield from _joined(items) if self._quick else items

    def timed_packets(self) -> Iterator[list[TimedPacket]]:
        """Its GOPs from the first keyframe on, with nothing decoded. Their stream is open until this ends.

        Where a file begins in mid-stream, these times may differ from a scan's by a constant.
        """
        passed: deque[GOP] = deque()

        def pass_over(gops: Iterator[GOP], _: VideoStream) -> Iterator[tuple[GOP, bool]]:
            for gop in itertools.dropwhile(lambda gop: not gop.first.is_keyframe, gops):
                passed.append(gop)
                yield gop, False

        spans = ((each.start_s, each.end_s) for each in self._read(pass_over, strict=True) if isinstance(each, Skipped))
        for first in spans:
            while not (gop := passed.popleft()).shown():  # an edit list hides it, but the next may build on it
                yield [TimedPacket(packet, None, lost) for packet, lost in gop.packets]
            shown_s = dict(zip(map(id, gop.shown()), itertools.chain([first], spans), strict=False))
            yield [TimedPacket(packet, shown_s.get(id(packet)), lost) for packet, lost in gop.packets]

    def _skip_still(self, gops: Iterator[GOP], stream: VideoStream) -> Iterator[tuple[GOP, bool]]:
        rest: list[GOP] = []

        def while_skippable() -> Iterator[GOP]:
            for gop in gops:
                if reason := why_not_skip(gop, stream):
                    self.notes.append(f"not all that is still was skipped: {reason}")
                    rest.append(gop)
                    return
                yield gop

        yield from gops_to_decode(while_skippable(), stream, self._ignore)
        yield from ((gop, True) for gop in itertools.chain(rest, gops))

    def _read(self, choose: Chooser | None, *, strict: bool) -> Iterator[Frame | Gap]:
        with open_stream(self.path) as (container, stream, broken, first_start_s):
            self.started_at = _stated_time(container.metadata.get("creation_time", ""))
            packets, bounds = PacketReader(container, stream, broken), Bounds()
            raw = container.format.name in RAW_STREAMS.split(",")
            if raw:
                fps = self._rate_without_timestamps(float(stream.codec_context.framerate or 0))
            elif packets.format == "avi" and (frame_s := _absurd_frame_s(stream)):
                if not self._fps:
                    raise VideoError(f"its header says that a frame lasts {frame_s:.3g} s; give its rate with --fps")
                fps, raw = self._fps, True
            else:
                # A program stream stamps only some of its frames if they are small, which misleads the guess.
                stated = stream.average_rate if container.format.name == "mpeg" else None
                fps = float(stated or stream.guessed_rate or ASSUMED_FPS)
            frames = self._decoded_frames(packets, choose, bounds, 1 / fps, first_start_s, raw=raw, strict=strict)
            yield from place(frames, bounds, 1 / fps)

    def _decoded_frames(
        self,
        packets: PacketReader,
        choose: Chooser | None,
        bounds: Bounds,
        nominal_s: float,
        first_start_s: float | None,
        *,
        raw: bool,
        strict: bool,
    ) -> Iterator[DecodedFrame]:
        stream = packets.stream
        tick_s, aspect = float(stream.time_base or 0), pixel_aspect(stream)
        decoder = Decoder(stream, strict=strict, threads=self.threads)
        # These containers store only the order of decoding, and FFmpeg's guesses at the rest drift.
        by_dts = packets.format in ("avi", "asf") and stream.codec_context.name in ("h264", "hevc")
        count, interrupted = 0, False
        chosen = choose and choose(split_gops(packets, max(1, round(0.9 / nominal_s))), stream)
        for each, lost in self._pictures(packets, chosen, decoder):
            image = each if isinstance(each, VideoFrame) else None
            if raw:
                frame = DecodedFrame(image, (count + lost) * nominal_s, nominal_s, lost, aspect)
            else:
                stamp = each.pts if image is None else image.best_effort_timestamp
                stamp = each.dts if by_dts or (stamp is None and image is None) else stamp
                duration_s = (each.duration or 0) * tick_s
                frame = DecodedFrame(image, None if stamp is None else stamp * tick_s, duration_s, lost, aspect)
            if count == 0:
                bounds.late_s, bounds.why_late = _late_start(packets, frame, nominal_s, first_start_s, raw=raw)
            interrupted |= bool(count and lost)
            count += 1 + lost
            yield frame
        if count == 1 and packets.format in _JPEG and "mjp" not in self.path.suffix.lower():
            raise VideoError(STILL_PICTURE)
        progress = packets.progress
        bounds.lost_at_end = decoder.lost + packets.lost_at_end
        bounds.share_read = progress.share_reached(split_stream(self.path)[0])
        if not raw:
            bounds.last_packet_end_s, bounds.stated_end_s = progress.last_end_s, progress.stated_end_s()
        if interrupted and (raw or (packets.format == "avi" and bounds.stated_end_s)):
            self.notes.append(_COUNTED)

    def _pictures(
        self, packets: PacketReader, chosen: Iterator[tuple[GOP, bool]] | None, decoder: Decoder
    ) -> Iterator[tuple[VideoFrame | Packet[Any], int]]:
        """Each picture, or if it is not decoded its packet, with the number lost just before it."""
        for gop, wanted in chosen or [(None, True)]:
            if gop is None or wanted:
                for packet, after_loss in packets if gop is None else gop.packets:
                    self.done = packets.progress.share_read
                    yield from decoder.decode(packet, after_loss=after_loss)
                continue
            self.done = packets.progress.share_read
            self.on_skip()
            yield from decoder.drain()
            for packet in gop.shown():
                lost, decoder.lost = decoder.lost, 0
                yield packet, lost
        yield from decoder.drain()


def _late_start(
    packets: PacketReader, first: DecodedFrame, nominal_s: float, start_s: float | None, *, raw: bool
) -> tuple[float, str]:
    """How much of the video comes before its first intact picture, and why that cannot be shown."""
    progress, least_s = packets.progress, max(1.0, 4 * nominal_s)
    reason = DAMAGED if progress.starts_with_keyframe else NO_KEYFRAME
    if raw or first.stamp_s is None or progress.first_s is None or first.stamp_s < progress.first_s - least_s:
        return first.lost * nominal_s, reason  # the timestamps are absent, or started again
    late_s = max(0.0, first.stamp_s - progress.first_s)
    late_s = late_s if first.lost or reason == NO_KEYFRAME or late_s > least_s else 0.0
    # The streams of one file share its start time.
    if start_s is not None and progress.first_s - start_s > least_s:
        return first.stamp_s - start_s, reason if late_s else MISSING
    return late_s, reason


def _absurd_frame_s(stream: VideoStream) -> float | None:
    """How long an AVI file's frames last, if no recorder would write that. All its times come from one header field."""
    entries = stream.index_entries
    # A variable rate is written as a high one in which most frames are empty, and those are not indexed.
    ticks = (entries[-1].timestamp - entries[0].timestamp) / (len(entries) - 1) if len(entries) > 1 else None
    tick_s = float(stream.time_base or 0)
    if tick_s > _LONGEST_AVI_FRAME_S or (ticks and ticks * tick_s < 1 / FPS_RANGE[1]):
        return tick_s
    return None


def _stated_time(text: str) -> datetime | None:
    with suppress(ValueError):
        if ":" in text and (time := datetime.fromisoformat(text)).year in _YEARS:  # a date alone would be midnight
            return time
    return None


def _joined(items: Iterator[Frame | Gap]) -> Iterator[Frame | Gap]:
    """With skipped frames that follow each other as one interval."""
    for skipped, run in itertools.groupby(items, lambda item: isinstance(item, Skipped)):
        yield from _as_one(run) if skipped else run  # noqa: B031 - one or the other


def _as_one(run: Iterator[Frame | Gap]) -> list[Frame | Gap]:
    return [functools.reduce(lambda so_far, last: Skipped(so_far.start_s, last.end_s), run)]
