"""Reading a video file."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

from av import Packet, VideoFrame
from av.video.stream import VideoStream

from oddframe.types.errors import VideoError
from oddframe.types.frames import Box, Frame, Gap, Skipped
from oddframe.video.clock import DAMAGED, MISSING, NO_KEYFRAME, Bounds, DecodedFrame, place
from oddframe.video.container import RAW_STREAMS, SIZE_LIMIT, STILL_PICTURE
from oddframe.video.decoder import Decoder
from oddframe.video.gop import GOP, TimedPacket, grouped
from oddframe.video.packets import PacketReader
from oddframe.video.source import ASSUMED_FPS, FPS_RANGE, Video
from oddframe.video.still_footage import skimmed, why_not_skip
from oddframe.video.streams import open_stream, split_stream

_COUNTED = "frames lost in a gap cannot be counted in this file, so the times after it may be early"
_LONGEST_AVI_FRAME_S = 10.0
_JPEG = ("mjpeg", "jpeg_pipe", "mpjpeg")
_YEARS = range(2001, 2100)  # a device whose clock was never set says 1904, 1970 or 2000; all ones is 2106

Chooser = Callable[[Iterator[GOP], VideoStream], Iterator[tuple[GOP, bool]]]
"""Gives each group with whether to decode it."""


class VideoFile(Video):
    """A `quick` one decodes only round the keyframes that differ outside the regions to `ignore`."""

    def __init__(
        self,
        path: Path,
        fps: float | None,
        *,
        quick: bool = False,
        ignore: Sequence[Box] = (),
    ) -> None:
        super().__init__(path, fps)
        self._quick, self._ignore = quick, ignore

    def __iter__(self) -> Iterator[Frame | Gap]:
        # Some cameras break the standard harmlessly in every frame. Strict decoding then gives nothing at all.
        for strict in (True, False):
            self.notes = [] if strict else ["the stream breaks its codec's rules throughout; damage may go unnoticed"]
            items = self._read(self._skim if self._quick and strict else None, strict=strict)
            if first := next(items, None):
                items = itertools.chain([first], items)
                yield from _joined(items) if self._quick else items
                return
        raise VideoError(f"no frame could be decoded: the video is empty, damaged, or above {SIZE_LIMIT}")

    def timed_packets(self) -> Iterator[list[TimedPacket]]:
        """Its groups from the first keyframe on, with nothing decoded. Their stream is open until this ends.

        Where a file begins in mid-stream, these times may differ from a scan's by a constant.
        """
        passed: deque[GOP] = deque()

        def pass_over(groups: Iterator[GOP], _: VideoStream) -> Iterator[tuple[GOP, bool]]:
            for group in itertools.dropwhile(lambda group: not group.first.is_keyframe, groups):
                passed.append(group)
                yield group, False

        spans = ((each.start_s, each.end_s) for each in self._read(pass_over, strict=True) if isinstance(each, Skipped))
        for first in spans:
            while not (group := passed.popleft()).shown():  # an edit list hides it, but the next may build on it
                yield [TimedPacket(packet, None, lost) for packet, lost in group.packets]
            shown_s = dict(zip(map(id, group.shown()), itertools.chain([first], spans), strict=False))
            yield [TimedPacket(packet, shown_s.get(id(packet)), lost) for packet, lost in group.packets]

    def _skim(self, groups: Iterator[GOP], stream: VideoStream) -> Iterator[tuple[GOP, bool]]:
        rest: list[GOP] = []

        def while_skippable() -> Iterator[GOP]:
            for group in groups:
                if reason := why_not_skip(group, stream):
                    self.notes.append(f"not all that is still was skipped: {reason}")
                    rest.append(group)
                    return
                yield group

        yield from skimmed(while_skippable(), stream, self._ignore)
        yield from ((group, True) for group in itertools.chain(rest, groups))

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
            shots = self._shots(packets, choose, bounds, 1 / fps, first_start_s, raw=raw, strict=strict)
            yield from place(shots, bounds, 1 / fps)

    def _shots(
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
        tick_s = float(stream.time_base or 0)
        stated = stream.sample_aspect_ratio or 1
        aspect = Fraction(stated.numerator, stated.denominator)
        decoder = Decoder(stream, strict=strict, threads=self.threads)
        # These containers store only the order of decoding, and FFmpeg's guesses at the rest drift.
        by_dts = packets.format in ("avi", "asf") and stream.codec_context.name in ("h264", "hevc")
        count, interrupted = 0, False
        chosen = choose and choose(grouped(packets, max(1, round(0.9 / nominal_s))), stream)
        for each, lost in self._pictures(packets, chosen, decoder):
            image = each if isinstance(each, VideoFrame) else None
            if raw:
                shot = DecodedFrame(image, (count + lost) * nominal_s, nominal_s, lost, aspect)
            else:
                stamp = each.pts if image is None else image.best_effort_timestamp
                stamp = each.dts if by_dts or (stamp is None and image is None) else stamp
                duration_s = (each.duration or 0) * tick_s
                shot = DecodedFrame(image, None if stamp is None else stamp * tick_s, duration_s, lost, aspect)
            if count == 0:
                bounds.late_s, bounds.why_late = _late_start(packets, shot, nominal_s, first_start_s, raw=raw)
            interrupted |= bool(count and lost)
            count += 1 + lost
            yield shot
        if count == 1 and packets.format in _JPEG and "mjp" not in self.path.suffix.lower():
            raise VideoError(STILL_PICTURE)
        extent = packets.extent
        bounds.lost_at_end = decoder.lost + packets.lost_at_end
        bounds.share_read = extent.share_reached(split_stream(self.path)[0])
        if not raw:
            bounds.last_packet_end_s, bounds.stated_end_s = extent.last_end_s, extent.stated_end_s()
        if interrupted and (raw or (packets.format == "avi" and bounds.stated_end_s)):
            self.notes.append(_COUNTED)

    def _pictures(
        self, packets: PacketReader, chosen: Iterator[tuple[GOP, bool]] | None, decoder: Decoder
    ) -> Iterator[tuple[VideoFrame | Packet[Any], int]]:
        """Each picture, or if it is not decoded its packet, with the number lost just before it."""
        for group, wanted in chosen or [(None, True)]:
            if group is None or wanted:
                for packet, after_loss in packets if group is None else group.packets:
                    self.done = packets.extent.share_read
                    yield from decoder.decode(packet, after_loss=after_loss)
                continue
            self.done = packets.extent.share_read
            self.on_skip()
            yield from decoder.drain()
            for packet in group.shown():
                lost, decoder.lost = decoder.lost, 0
                yield packet, lost
        yield from decoder.drain()


def _late_start(
    packets: PacketReader, first: DecodedFrame, nominal_s: float, start_s: float | None, *, raw: bool
) -> tuple[float, str]:
    """How much of the video comes before its first intact picture, and why that cannot be shown."""
    extent, least_s = packets.extent, max(1.0, 4 * nominal_s)
    reason = DAMAGED if extent.starts_with_keyframe else NO_KEYFRAME
    if raw or first.stamp_s is None or extent.first_s is None or first.stamp_s < extent.first_s - least_s:
        return first.lost * nominal_s, reason  # the timestamps are absent, or started again
    late_s = max(0.0, first.stamp_s - extent.first_s)
    late_s = late_s if first.lost or reason == NO_KEYFRAME or late_s > least_s else 0.0
    # The streams of one file share its start time.
    if start_s is not None and extent.first_s - start_s > least_s:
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
    """With skipped frames that follow each other as one stretch."""
    for skipped, run in itertools.groupby(items, lambda item: isinstance(item, Skipped)):
        yield from _as_one(run) if skipped else run  # noqa: B031 - one or the other


def _as_one(run: Iterator[Frame | Gap]) -> list[Frame | Gap]:
    return [functools.reduce(lambda so_far, last: Skipped(so_far.start_s, last.end_s), run)]
