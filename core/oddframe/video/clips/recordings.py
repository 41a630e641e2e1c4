"""What recordings share: from the frames or the packets round a stretch to just that stretch."""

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
from oddframe.types.recording import Cut, Recording
from oddframe.video.clips.gops import PACKET_OVERHEAD, CodedGOP, Coding, pictures, reordered
from oddframe.video.clips.writer import NotCopyableError, copied, encoded
from oddframe.video.container import RAW_STREAMS
from oddframe.video.files import VideoFile
from oddframe.video.finder import pictures_in
from oddframe.video.folders import numbered, read_picture
from oddframe.video.source import ASSUMED_FPS

_INSTANT_S = 1e-6  # two ways to work out one time differ by less


def bounds_s(start_s: float, end_s: float) -> tuple[float, float]:
    """Without the frames that only touch the stretch. A stretch of no length is the frame on show at that moment."""
    return start_s + _INSTANT_S, max(end_s - _INSTANT_S, start_s + 2 * _INSTANT_S)


class FrameRecording(Recording):
    @abstractmethod
    def _frames(self, start_s: float, end_s: float) -> Iterator[Frame]:
        """Those that overlap the stretch, if there are any."""

    def frames(self, start_s: float, end_s: float) -> Iterator[Frame]:
        frames = self._frames(*bounds_s(start_s, end_s))
        if (first := next(frames, None)) is None:
            raise VideoError(f"there is no footage from {start_s:.1f} s to {end_s:.1f} s")
        return itertools.chain([first], frames)

    def cut(self, start_s: float, end_s: float, stem: Path, *, most_bytes: int | None = None) -> Cut:
        return encoded(self.frames(start_s, end_s), stem, most_bytes)


class PacketRecording(FrameRecording):
    @abstractmethod
    def _groups(self, start_s: float, earlier: int = 0) -> Iterator[CodedGOP]:
        """From the last that can be entered by `start_s`, or so many before it; failing that, from the first."""

    def cut(self, start_s: float, end_s: float, stem: Path, *, most_bytes: int | None = None) -> Cut:
        from_s, to_s = bounds_s(start_s, end_s)
        with suppress(NotCopyableError):
            return copied(self._groups(from_s), from_s, to_s, stem, most_bytes)
        return super().cut(start_s, end_s, stem, most_bytes=most_bytes)

    def _frames(self, start_s: float, end_s: float) -> Iterator[Frame]:
        # As in a scan, a stream that breaks its codec's rules throughout is decoded leniently.
        for strict in (True, False):
            frames = self._decoded(self._groups(start_s), end_s, strict=strict)
            first = next(frames, None)
            if first is None or first.start_s > start_s:  # a gradual refresh takes up to a group to give a picture
                frames = self._decoded(self._groups(start_s, earlier=1), end_s, strict=strict)
                first = next(frames, None)
            if first:
                wanted = itertools.takewhile(lambda frame: frame.start_s < end_s, itertools.chain([first], frames))
                return (frame for frame in wanted if frame.end_s > start_s)
        return iter(())

    @staticmethod
    def _decoded(groups: Iterator[CodedGOP], end_s: float, *, strict: bool) -> Iterator[Frame]:
        needed = itertools.takewhile(lambda group: not group.spans_s or group.spans_s[0][0] < end_s, groups)
        for image, each, coding in pictures(needed, strict=strict):
            if each.shown_s:
                yield Frame(*each.shown_s, image, coding.pixel_aspect)


_KEPT_BYTES = 2**26
_NO_SHOWING_TIMES = ("avi", "asf", "mpeg", *RAW_STREAMS.split(","))  # or not for every packet


def recording_of(path: Path, fps: float | None) -> Recording:
    """It opens nothing until it is asked for a stretch. `fps` is the rate of a source that has no timestamps."""
    return _Folder(path, fps) if os.path.isdir(path) else _File(path, fps)  # noqa: PTH112 - never raises


class _Folder(FrameRecording):
    def __init__(self, path: Path, fps: float | None) -> None:
        self._path, self._fps = path, fps or ASSUMED_FPS

    @cached_property
    def _places(self) -> list[tuple[Path, int]]:
        return list(numbered(pictures_in(self._path)).items())

    def _frames(self, start_s: float, end_s: float) -> Iterator[Frame]:
        first = bisect.bisect_right(self._places, start_s, key=lambda each: (each[1] + 1) / self._fps)
        last = bisect.bisect_left(self._places, end_s, key=lambda each: each[1] / self._fps)
        for path, place in self._places[first:last]:
            if image := read_picture(path):
                yield Frame(place / self._fps, (place + 1) / self._fps, image)


class _File(PacketRecording):
    """It never seeks, since a time on the scan's clock depends on all the timestamps before it.

    It reads on, and keeps the latest groups for stretches that overlap. To go further back it starts again.
    """

    def __init__(self, path: Path, fps: float | None) -> None:
        self._path, self._fps = path, fps
        self._reading: Generator[CodedGOP] | None = None
        self._kept: deque[tuple[CodedGOP, int]] = deque()
        self._kept_bytes = self._read = self._known = 0
        self._entries: list[tuple[float, int]] = []  # when each group with a keyframe can be entered, and its number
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

    def _groups(self, start_s: float, earlier: int = 0) -> Iterator[CodedGOP]:
        early_s = self._early_s
        groups = self._on_packet_clock(start_s + early_s, earlier)
        return (group.shifted(-early_s) for group in groups) if early_s else groups

    @cached_property
    def _early_s(self) -> float:
        """How far the packets' times are ahead of a scan's, which they may be in a file that begins in mid-stream."""
        scanned = next(item for item in VideoFile(self._path, self._fps) if isinstance(item, Frame))
        for strict in (True, False):
            for _, each, _ in pictures(self._on_packet_clock(0, 0), strict=strict):
                if each.shown_s:
                    return each.shown_s[0] - scanned.start_s
        return 0.0

    def _on_packet_clock(self, start_s: float, earlier: int) -> Iterator[CodedGOP]:
        while not self._ended and (not self._entries or self._entries[-1][0] <= start_s):
            self._ended = self._group(self._known) is None
        entry = max(0, bisect.bisect_right(self._entries, start_s, key=lambda each: each[0]) - 1 - earlier)
        if not self._entries:
            return iter(())
        if not self._unordered:
            return self._from(self._entries[entry][1])
        # The keyframe of an open group turns out to be later than it seemed, so the one before may be needed.
        groups = reordered(self._from(self._entries[max(0, entry - 1)][1]))
        if entry == 0:
            return groups
        before = list(itertools.islice(groups, self._entries[entry][1] - self._entries[entry - 1][1] + 1))
        return itertools.chain(before[-1:] if (before[-1].entry_s or 0) <= start_s else before, groups)

    def _from(self, number: int) -> Iterator[CodedGOP]:
        while group := self._group(number):
            yield group
            number += 1

    def _group(self, number: int) -> CodedGOP | None:
        if number < self._read - len(self._kept):
            self.close()
        self._reading = self._reading or self._read_groups()
        while number >= self._read:
            try:
                group = next(self._reading, None)
            except BaseException:  # or the next request would take the failure for the file's end
                self.close()
                raise
            if group is None:
                return None
            if self._read == self._known:
                self._known += 1
                entry_s = group.entry_s if self._entries else -math.inf
                self._entries += [] if entry_s is None else [(entry_s, self._read)]
            size = sum(each.packet.size + PACKET_OVERHEAD for each in group.packets)
            self._kept.append((group, size))
            self._read, self._kept_bytes = self._read + 1, self._kept_bytes + size
            while self._kept_bytes > _KEPT_BYTES and len(self._kept) > 3:
                self._kept_bytes -= self._kept.popleft()[1]
        return self._kept[number - self._read][0]

    def _read_groups(self) -> Generator[CodedGOP]:
        coding = None
        for packets in VideoFile(self._path, self._fps).timed_packets():
            first = packets[0].packet
            stream = cast(VideoStream, first.stream)
            if first.has_sidedata("new_extradata"):
                coding = Coding(stream, extradata=bytes(first.get_sidedata("new_extradata")))
            coding = coding or Coding(stream)
            self._unordered = coding.reorder_depth > 0 and stream.container.format.name in _NO_SHOWING_TIMES
            yield CodedGOP(coding, packets)
