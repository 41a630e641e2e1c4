"""What recordings share: from the frames or the packets round a stretch to just that stretch."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oddframe.types.errors import VideoError
from oddframe.types.frames import Frame
from oddframe.types.recording import Cut, Recording
from oddframe.video.clips.coded import CodedGroup, pictures
from oddframe.video.clips.writer import NotCopyableError, copied, encoded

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
    def _groups(self, start_s: float, earlier: int = 0) -> Iterator[CodedGroup]:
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
    def _decoded(groups: Iterator[CodedGroup], end_s: float, *, strict: bool) -> Iterator[Frame]:
        needed = itertools.takewhile(lambda group: not group.spans_s or group.spans_s[0][0] < end_s, groups)
        for image, each, coding in pictures(needed, strict=strict):
            if each.shown_s:
                yield Frame(*each.shown_s, image, coding.pixel_aspect)
