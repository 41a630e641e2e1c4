"""The `Recording` of a video file or a folder of frames, and the base classes that a camera's shares.

A `PacketRecording` makes a clip by copying packets. Where that fails, it encodes frames, as a `FrameRecording` does.
"""

import bisect
import itertools
import math
import os
from abc import abstractmethod
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import cast

from av.video.stream import VideoStream

from oddframe.types.errors import VideoError
from oddframe.types.frames import Frame
from oddframe.types.notices import Cut, Recording
from oddframe.video.clips.gops import PACKET_OVERHEAD, CodecParameters, CodedGOP, decode_gops, reordered
from oddframe.video.clips.writer import NotCopyableError, copied, encoded
from oddframe.video.container import RAW_STREAMS
from oddframe.video.decoder import nonempty, strict_then_lenient
from oddframe.video.files import VideoFile
from oddframe.video.finder import pictures_in
from oddframe.video.folders import numbered, read_picture
from oddframe.video.source import ASSUMED_FPS

_INSTANT_S = 1e-6  # two ways to work out one time differ by less
_NO_PTS = ("avi", "asf", "mpeg", *RAW_STREAMS.split(","))  # or not for every packet


def recording_of(path: Path, fps: float | None, *, kept_bytes: int = 2**26) -> Recording:
    """It opens nothing until it is asked for an interval.

    `fps` is the rate of a source that has no timestamps. The last `kept_bytes` of a file's packets stay in memory.
    """
    return _Folder(path, fps) if os.path.isdir(path) else _File(path, fps, kept_bytes)  # noqa: PTH112 - never raises


def _bounds_s(start_s: float, end_s: float) -> tuple[float, float]:
    """Without the frames that only touch the interval. An interval of no length is the frame on show at that moment."""
    return start_s + _INSTANT_S, max(end_s - _INSTANT_S, start_s + 2 * _INSTANT_S)


class FrameRecording(Recording):
    @abstractmethod
    def _frames(self, start_s: float, end_s: float) -> Iterator[Frame]:
        """Those that overlap the interval, if there are any."""

    def frames(self, start_s: float, end_s: float) -> Iterator[Frame]:
        if not (frames := nonempty(self._frames(*_bounds_s(start_s, end_s)))):
            raise VideoError(f"there is no footage from {start_s:.1f} s to {end_s:.1f} s")
        return frames

    def cut(self, start_s: float, end_s: float, stem: Path, *, most_bytes: int | None = None) -> Cut:
        return encoded(self.frames(start_s, end_s), stem, most_bytes)


class PacketRecording(FrameRecording):
    @abstractmethod
    def _gops(self, start_s: float, earlier: int = 0) -> Iterator[CodedGOP]:
        """From the last GOP whose keyframe is shown by `start_s`, or `earlier` GOPs before it; else from the first."""

    def cut(self, start_s: float, end_s: float, stem: Path, *, most_bytes: int | None = None) -> Cut:
        from_s, to_s = _bounds_s(start_s, end_s)
        with suppress(NotCopyableError):
            return copied(self._gops(from_s), from_s, to_s, stem, most_bytes)
        return super().cut(start_s, end_s, stem, most_bytes=most_bytes)

    def _frames(self, start_s: float, end_s: float) -> Iterator[Frame]:
        def decode(strict: bool) -> Iterator[Frame]:
            frames = self._decoded(self._gops(start_s), end_s, strict=strict)
            if (first := next(frames, None)) and first.start_s <= start_s:
                return itertools.chain([first], frames)
            # A gradual refresh takes up to a GOP to give a picture.
            return self._decoded(self._gops(start_s, earlier=1), end_s, strict=strict)

        frames = itertools.takewhile(lambda frame: frame.start_s < end_s, strict_then_lenient(decode))
        return (frame for frame in frames if frame.end_s > start_s)

    @staticmethod
    def _decoded(gops: Iterator[CodedGOP], end_s: float, *, strict: bool) -> Iterator[Frame]:
        needed = itertools.takewhile(lambda gop: not gop.spans_s or gop.spans_s[0][0] < end_s, gops)
        for image, each, parameters in decode_gops(needed, strict=strict):
            if each.shown_s:
                yield Frame(*each.shown_s, image, parameters.pixel_aspect)


class _Folder(FrameRecording):
    def __init__(self, path: Path, fps: float | None) -> None:
        self._path, self._fps = path, fps or ASSUMED_FPS

    @cached_property
    def _positions(self) -> list[tuple[Path, int]]:
        return list(numbered(pictures_in(self._path)).items())

    def _frames(self, start_s: float, end_s: float) -> Iterator[Frame]:
        first = bisect.bisect_right(self._positions, start_s, key=lambda each: (each[1] + 1) / self._fps)
        last = bisect.bisect_left(self._positions, end_s, key=lambda each: each[1] / self._fps)
        for path, position in self._positions[first:last]:
            if image := read_picture(path):
                yield Frame(position / self._fps, (position + 1) / self._fps, image)


class _File(PacketRecording):
    """It never seeks, since a time on the scan's clock depends on all the timestamps before it.

    It reads on, and keeps the latest GOPs for intervals that overlap. To go further back it starts again.
    """

    def __init__(self, path: Path, fps: float | None, most_bytes: int) -> None:
        self._path, self._fps, self._most_bytes = path, fps, most_bytes
        self._reading: Generator[CodedGOP] | None = None
        self._kept: deque[tuple[CodedGOP, int]] = deque()
        self._kept_bytes = self._read = self._known = 0
        self._entries: list[tuple[float, int]] = []  # when each GOP with a keyframe can be entered, and its number
        self._ended = self._unordered = False

    def close(self) -> None:
        if self._reading:
            self._reading.close()
        self._reading, self._kept_bytes, self._read = None, 0, 0
        self._kept.clear()

    def _frames(self, start_s: float, end_s: float) -> Iterator[Frame]:
        frames = super()._frames(start_s, end_s)
        if self._entries:
            return frames
        # No packet is marked as a keyframe, so the only way in is the scan's own.
        items = itertools.takewhile(lambda item: item.start_s < end_s, VideoFile(self._path, self._fps))
        return (item for item in items if isinstance(item, Frame) and item.end_s > start_s)

    def _gops(self, start_s: float, earlier: int = 0) -> Iterator[CodedGOP]:
        early_s = self._early_s
        gops = self._on_packet_clock(start_s + early_s, earlier)
        return (gop.shifted(-early_s) for gop in gops) if early_s else gops

    @cached_property
    def _early_s(self) -> float:
        """How far the packets' times are ahead of a scan's, which they may be in a file that begins in mid-stream."""
        scanned = next(item for item in VideoFile(self._path, self._fps) if isinstance(item, Frame))

        def starts_s(strict: bool) -> Iterator[float]:
            decoded = decode_gops(self._on_packet_clock(0, 0), strict=strict)
            return (each.shown_s[0] for _, each, _ in decoded if each.shown_s)

        return next(strict_then_lenient(starts_s), scanned.start_s) - scanned.start_s

    def _on_packet_clock(self, start_s: float, earlier: int) -> Iterator[CodedGOP]:
        while not self._ended and (not self._entries or self._entries[-1][0] <= start_s):
            self._ended = self._gop(self._known) is None
        entry = max(0, bisect.bisect_right(self._entries, start_s, key=lambda each: each[0]) - 1 - earlier)
        if not self._entries:
            return iter(())
        if not self._unordered:
            return self._from(self._entries[entry][1])
        # The keyframe of an open GOP turns out to be later than it seemed, so the one before may be needed.
        gops = reordered(self._from(self._entries[max(0, entry - 1)][1]))
        if entry == 0:
            return gops
        before = list(itertools.islice(gops, self._entries[entry][1] - self._entries[entry - 1][1] + 1))
        return itertools.chain(before[-1:] if (before[-1].entry_s or 0) <= start_s else before, gops)

    def _from(self, number: int) -> Iterator[CodedGOP]:
        while gop := self._gop(number):
            yield gop
            number += 1

    def _gop(self, number: int) -> CodedGOP | None:
        if number < self._read - len(self._kept):
            self.close()
        self._reading = self._reading or self._read_gops()
        while number >= self._read:
            try:
                gop = next(self._reading, None)
            except BaseException:  # or the next request would take the failure for the file's end
                self.close()
                raise
            if gop is None:
                return None
            if self._read == self._known:
                self._known += 1
                entry_s = gop.entry_s if self._entries else -math.inf
                self._entries += [] if entry_s is None else [(entry_s, self._read)]
            size = sum(each.packet.size + PACKET_OVERHEAD for each in gop.packets)
            self._kept.append((gop, size))
            self._read, self._kept_bytes = self._read + 1, self._kept_bytes + size
            while self._kept_bytes > self._most_bytes and len(self._kept) > 3:
                self._kept_bytes -= self._kept.popleft()[1]
        return self._kept[number - self._read][0]

    def _read_gops(self) -> Generator[CodedGOP]:
        parameters = None
        for packets in VideoFile(self._path, self._fps).timed_packets():
            first = packets[0].packet
            stream = cast(VideoStream, first.stream)
            if first.has_sidedata("new_extradata"):
                parameters = CodecParameters(stream, extradata=bytes(first.get_sidedata("new_extradata")))
            parameters = parameters or CodecParameters(stream)
            self._unordered = parameters.reorder_depth > 0 and stream.container.format.name in _NO_PTS
            yield CodedGOP(parameters, packets)
