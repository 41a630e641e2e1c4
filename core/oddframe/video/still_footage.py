"""Saving work on still footage, in two ways. Both compare pictures as a `CellGrid`, which averages out their noise.

- `RepeatMarker` marks the steps that show nothing new, so that they reuse the last feature. Everything is decoded.
- `gops_to_decode`, for a quick scan, compares keyframes alone, so that GOPs with no change are never decoded.
"""

import functools
import itertools
import math
import operator
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, cast

import av
import numpy as np
from av import VideoCodecContext
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from oddframe.types.frames import Box, Frame
from oddframe.types.machine import cores
from oddframe.video.container import MAX_PIXELS, RAW_STREAMS
from oddframe.video.gop import GOP
from oddframe.video.regions import blanked

if TYPE_CHECKING:
    from oddframe.video.sampling import Step


_CELLS_ACROSS = 48  # pictures are averaged down to between this and twice it, which evens out their noise
_MOST_NOISE, _LEAST_NOISE = 4.0, 2.0  # grey levels, in one cell
_SHARE_OF_CONTRAST = 0.15  # so that what moves in a dark or foggy picture still counts
_TICK_CELLS = 8  # the most that change when a clock in the picture ticks

# Steps this near a change reuse nothing. A head compares each step with those round it, so even their noise could
# decide whether a brief event reaches its threshold.
_MARGIN_S = 1.6

_KEYFRAME_SIZE = 128, 72  # which gives 64 by 36 cells
_KEYFRAME_NOISES = 2  # keyframes are coded apart, so they differ more than neighbouring frames do
_DRIFT_NOISES = 4  # between a keyframe and the first one since the last change

_SECONDS_ROWS, _SECONDS_COLUMNS = 3, 4  # the cells that a clock's seconds fit in
_MINUTES_COLUMNS = 5  # how far to their left the slower digits reach
_EDGE_ROWS = 7  # how near a clock is to the top or the bottom
_REMEMBERED, _TICKS = 6, 4  # a clock shows in 4 of the last 6 comparisons; two digits may look alike at this size


class CellGrid:
    """Pictures [..., H, W, C] averaged down to `cells`, and how much a cell may differ by `noise` alone."""

    def __init__(self, pictures: NDArray[np.uint8]) -> None:
        if (side := min(pictures.shape[-2] // _CELLS_ACROSS, pictures.shape[-3])) > 1:
            height, width = (length - length % side for length in pictures.shape[-3:-1])
            rows = pictures[..., :height:side, :, :].astype(np.float32)
            for at in range(1, side):
                rows += pictures[..., at:height:side, :, :]
            cells = functools.reduce(np.add, [rows[..., at:width:side, :] for at in range(side)]) / side**2
        else:
            cells = pictures.astype(np.float32)
        self.cells = cells
        sample = cells[..., ::3, ::3, 0]
        contrast = float(np.abs(sample - sample.mean()).mean())
        self.noise = min(max(_SHARE_OF_CONTRAST * contrast, _LEAST_NOISE), _MOST_NOISE)

    def changes(self, later: CellGrid, *, noises: float = 1) -> NDArray[np.bool_]:
        """The cells that differ by more than that many times what noise would explain."""
        return np.asarray(np.abs(later.cells - self.cells) > noises * self.noise)


class RepeatMarker:
    """Sets each step's `repeats`. Push steps; flush at a gap or the end.

    A step with the very same frames as the one before always repeats. With `alike`, so does one that differs only by
    noise, unless a change larger than a clock's tick is near. It waits until that is known; a change never waits.
    """

    def __init__(self, *, alike: bool) -> None:
        self._alike = alike
        self._held: deque[tuple[Step, bool]] = deque()  # each with whether it is only alike
        self._before: list[NDArray[np.uint8]] = []
        self._computed: CellGrid | None = None  # not the step before, so that a slow change adds up
        self._near_until_s = -math.inf

    def push(self, step: Step) -> Iterator[Step]:
        same = bool(self._before) and all(map(operator.is_, step.pictures, self._before, strict=False))
        alike, self._before = self._alike and not same and self._is_alike(step), step.pictures
        step.repeats = same or alike
        self._held.append((step, alike))
        if step.start_s < self._near_until_s:
            for held, only_alike in self._held:
                held.repeats &= not only_alike
                yield held
            self._held.clear()
        while self._held and (not self._held[0][1] or self._held[0][0].start_s + _MARGIN_S < step.end_s):
            yield self._held.popleft()[0]

    def flush(self) -> Iterator[Step]:
        while self._held:
            yield self._held.popleft()[0]
        self._before, self._computed = [], None

    def _is_alike(self, step: Step) -> bool:
        grid = step.grid
        cells = None if self._computed is None else int(self._computed.changes(grid).any(axis=(0, -1)).sum())
        if cells is not None and cells > _TICK_CELLS:
            self._near_until_s = step.start_s + _MARGIN_S
        if cells == 0 and step.start_s >= self._near_until_s:
            return True
        self._computed = grid
        return False


def why_not_skip(gop: GOP, stream: VideoStream) -> str | None:
    """Why nothing can be skipped in a stream that has this GOP, or None if something can."""
    if not stream.codec_context.has_b_frames:
        return None
    stamps = [packet.pts for packet, _ in gop.packets if packet.pts is not None]
    if len(stamps) < len(gop.packets) or stream.container.format.name in ["avi", "asf", *RAW_STREAMS.split(",")]:
        return "with B-frames and no timestamps, that would shift the times"
    if stream.codec_context.name == "h264" and gop.first.is_keyframe and min(stamps) < stamps[0]:
        return "in H.264 with open groups of pictures, starting again looks like damage"
    return None


def gops_to_decode(gops: Iterable[GOP], stream: VideoStream, ignore: Sequence[Box]) -> Iterator[tuple[GOP, bool]]:
    """Each GOP, and whether to decode it: it or a neighbour has a change."""
    before, held = True, None
    for gop, changed in _with_changes(_Keyframes(stream, ignore).of(gops)):
        if held:
            yield held[0], before or held[1] or changed
            before = held[1]
        held = gop, changed
    if held:
        yield held[0], True


def _with_changes(gops: Iterator[tuple[GOP, CellGrid | None]]) -> Iterator[tuple[GOP, bool]]:
    """Each GOP, and whether its keyframe differs from the next one, or cannot be compared with it."""
    clock = _ClockOverlay()
    settled: CellGrid | None = None  # how it looked after the last change, so that a slow one adds up
    for (gop, grid), (_, later) in itertools.pairwise(itertools.chain(gops, [(GOP(), None)])):
        changed = (
            grid is None or later is None or not clock.explains(grid.changes(later, noises=_KEYFRAME_NOISES)[..., 0])
        )
        if later and settled and not changed:
            changed = not clock.covers(settled.changes(later, noises=_DRIFT_NOISES)[..., 0])
        settled = later if changed else settled or grid
        yield gop, changed


class _ClockOverlay:
    """The time that a camera draws in: a small patch near the top or the bottom that changes between most keyframes."""

    def __init__(self) -> None:
        self._recent: deque[NDArray[np.intp]] = deque(maxlen=_REMEMBERED)

    def explains(self, changes: NDArray[np.bool_]) -> bool:
        """Whether only the clock changed. It learns where that is, so call it for each pair of keyframes in turn."""
        if np.count_nonzero(changes) <= _TICK_CELLS:
            self._recent.append(np.argwhere(changes))
        return self.covers(changes)

    def covers(self, changes: NDArray[np.bool_]) -> bool:
        """Whether these cells are all where the clock has been seen to tick."""
        cells, ticks = np.argwhere(changes), [each for each in self._recent if len(each)]
        if not len(cells) or len(ticks) < _TICKS:
            return not len(cells)
        middle = np.median([each.mean(axis=0) for each in ticks], axis=0)
        half = np.array([_SECONDS_ROWS, _SECONDS_COLUMNS]) / 2
        if _EDGE_ROWS <= middle[0] < len(changes) - _EDGE_ROWS:
            return False
        if sum((np.abs(each - middle) <= half).all() for each in ticks) < _TICKS:
            return False
        return bool(((middle - half - (0, _MINUTES_COLUMNS) <= cells) & (cells <= middle + half)).all())


class _Keyframes:
    """Decodes GOPs' keyframes alone, several at once. Each thread has its own decoder."""

    def __init__(self, stream: VideoStream, ignore: Sequence[Box]) -> None:
        self._like, self._ignore, self._own = stream.codec_context, ignore, threading.local()
        self._first_size = self._like.width, self._like.height

    def of(self, gops: Iterable[GOP]) -> Iterator[tuple[GOP, CellGrid | None]]:
        waiting: deque[tuple[GOP, Future[CellGrid | None]]] = deque()
        with ThreadPoolExecutor(workers := min(cores(), 8), thread_name_prefix="oddframe-keyframes") as pool:
            for gop in gops:
                waiting.append((gop, pool.submit(self._grid, gop)))
                if len(waiting) > 2 * workers:
                    gop, grid = waiting.popleft()
                    yield gop, grid.result()
            yield from ((gop, grid.result()) for gop, grid in waiting)

    def _grid(self, gop: GOP) -> CellGrid | None:
        if not gop.intact:
            return None
        try:
            if not hasattr(self._own, "codec"):
                self._own.codec, self._own.scaler = self._decoder(), VideoReformatter()
            images = [*self._own.codec.decode(gop.first), *self._own.codec.decode(None)]
            self._own.codec.flush_buffers()
            if not images or images[0].is_corrupt:
                return None
            size = images[0].width, images[0].height
            before, self._own.size = getattr(self._own, "size", self._first_size), size
            if size != before or gop.first.has_sidedata("new_extradata"):
                return None  # the stream's own decoder must see new parameters, which may never be sent again
            picture = Frame(0, 0, images[0]).to_array(_KEYFRAME_SIZE, grey=True, scaler=self._own.scaler)
        except av.FFmpegError:
            vars(self._own).clear()
            return None
        return CellGrid(blanked(picture, self._ignore))

    def _decoder(self) -> VideoCodecContext:
        codec = cast(VideoCodecContext, av.CodecContext.create(self._like.name, "r"))
        codec.extradata, codec.width, codec.height = self._like.extradata, self._like.width, self._like.height
        codec.thread_count = 1
        codec.options = {"max_pixels": str(MAX_PIXELS), "skip_loop_filter": "all"}  # blocks vanish in the scaling
        return codec
