"""Choosing, from keyframes alone, the groups of packets that a quick scan decodes."""

import itertools
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import cast

import av
from av import VideoCodecContext
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from oddframe.runtime.hardware import cores
from oddframe.video.container import MAX_PIXELS, RAW_STREAMS
from oddframe.video.drawn_clock import DrawnClock
from oddframe.video.frames import Frame
from oddframe.video.groups import Group
from oddframe.video.regions import Box, blanked
from oddframe.video.stillness import Look

_SIZE = 128, 72
_NOISES = 2  # keyframes are coded apart, so they differ more than neighbouring frames do
_DRIFT_NOISES = 4


def why_not_skip(group: Group, stream: VideoStream) -> str | None:
    """Why a stream that has such a group must be decoded whole, if it must."""
    if not stream.codec_context.has_b_frames:
        return None
    stamps = [packet.pts for packet, _ in group.packets if packet.pts is not None]
    if len(stamps) < len(group.packets) or stream.container.format.name in ["avi", "asf", *RAW_STREAMS.split(",")]:
        return "with B-frames and no timestamps, that would shift the times"
    if stream.codec_context.name == "h264" and group.first.is_keyframe and min(stamps) < stamps[0]:
        return "in H.264 with open groups of pictures, starting again looks like damage"
    return None


def skimmed(groups: Iterable[Group], stream: VideoStream, ignore: Sequence[Box]) -> Iterator[tuple[Group, bool]]:
    """Each group, and whether to decode it: it or a neighbour differs from the next keyframe, or cannot be compared."""
    before, held = True, None
    for group, changed in _compared(_Keyframes(stream, ignore).of(groups)):
        if held:
            yield held[0], before or held[1] or changed
            before = held[1]
        held = group, changed
    if held:
        yield held[0], True


def _compared(groups: Iterator[tuple[Group, Look | None]]) -> Iterator[tuple[Group, bool]]:
    clock = DrawnClock()
    settled: Look | None = None  # how it looked after the last change, so that a slow one adds up
    for (group, look), (_, later) in itertools.pairwise(itertools.chain(groups, [(Group(), None)])):
        changed = look is None or later is None or not clock.explains(look.changes(later, noises=_NOISES)[..., 0])
        if later and settled and not changed:
            changed = not clock.covers(settled.changes(later, noises=_DRIFT_NOISES)[..., 0])
        settled = later if changed else settled or look
        yield group, changed


class _Keyframes:
    """Decodes several at once, each on one thread with a decoder of its own."""

    def __init__(self, stream: VideoStream, ignore: Sequence[Box]) -> None:
        self._like, self._ignore, self._own = stream.codec_context, ignore, threading.local()
        self._first_size = self._like.width, self._like.height

    def of(self, groups: Iterable[Group]) -> Iterator[tuple[Group, Look | None]]:
        waiting: deque[tuple[Group, Future[Look | None]]] = deque()
        with ThreadPoolExecutor(workers := min(cores(), 8), thread_name_prefix="oddframe-keyframes") as pool:
            for group in groups:
                waiting.append((group, pool.submit(self._look, group)))
                if len(waiting) > 2 * workers:
                    group, look = waiting.popleft()
                    yield group, look.result()
            yield from ((group, look.result()) for group, look in waiting)

    def _look(self, group: Group) -> Look | None:
        if not group.intact:
            return None
        try:
            if not hasattr(self._own, "codec"):
                self._own.codec, self._own.scaler = self._decoder(), VideoReformatter()
            images = [*self._own.codec.decode(group.first), *self._own.codec.decode(None)]
            self._own.codec.flush_buffers()
            if not images or images[0].is_corrupt:
                return None
            size = images[0].width, images[0].height
            before, self._own.size = getattr(self._own, "size", self._first_size), size
            if size != before or group.first.has_sidedata("new_extradata"):
                return None  # the stream's own decoder must see new parameters, which may never be sent again
            picture = Frame(0, 0, images[0]).to_array(_SIZE, grey=True, scaler=self._own.scaler)
        except av.FFmpegError:
            vars(self._own).clear()
            return None
        return Look(blanked(picture, self._ignore))

    def _decoder(self) -> VideoCodecContext:
        codec = cast(VideoCodecContext, av.CodecContext.create(self._like.name, "r"))
        codec.extradata, codec.width, codec.height = self._like.extradata, self._like.width, self._like.height
        codec.thread_count = 1
        codec.options = {"max_pixels": str(MAX_PIXELS), "skip_loop_filter": "all"}  # blocks vanish in the scaling
        return codec
