"""Writing a clip, from packets as they are or from frames."""

import errno
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av import Packet, VideoFrame
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from av.video.stream import VideoStream

from oddframe.types.errors import VideoError
from oddframe.types.frames import Frame
from oddframe.types.notices import Cut
from oddframe.video.clips.gops import CodedGOP, copy_of, keyframe_of
from oddframe.video.clips.hevc import ParameterSets
from oddframe.video.files import VideoFile
from oddframe.video.gop import TimedPacket
from oddframe_registry.files import partial_path

_MP4_CODECS = ("h264", "hevc", "av1", "vp9", "mpeg4")  # Matroska holds nearly all the rest
_TICKS = 90_000  # in a second
_HEADER_BYTES, _INDEX_BYTES = 4096, 64  # the most that a container adds to a clip, and to each packet
_LONGEST_LEAD_S = 60.0  # with a keyframe further back than this, a copy would be mostly something else
_CHECK_EVERY_S = 0.5  # for a change of size, which takes decoding; in MJPEG every frame is a keyframe
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # the disk's fault, not the footage's
_HIDDEN = ".clip"  # a scan of the folder passes over a clip that is still being written
_BT601 = 6  # FFmpeg's number for the matrix that the scaler uses


class NotCopyableError(Exception):
    """The interval has to be encoded again."""


class _Clip:
    """Takes packets while they fit."""

    def __init__(self, container: OutputContainer, stream: VideoStream, start_s: float, most_bytes: int | None) -> None:
        self._container, self._stream = container, stream
        self.start_s = self.end_s = start_s
        self._bytes_left = (math.inf if most_bytes is None else most_bytes) - _HEADER_BYTES
        stream.time_base = Fraction(1, _TICKS)

    def ticks(self, time_s: float) -> int:
        return round((time_s - self.start_s) * _TICKS)

    def add(self, run: list[tuple[Packet[Any], tuple[float, float], float]]) -> bool:
        """All of these packets, each with when it is shown and when decoded, or none."""
        self._bytes_left -= sum(packet.size + _INDEX_BYTES for packet, _, _ in run)
        if self._bytes_left < 0:
            return False
        for packet, (start_s, end_s), decoded_s in run:
            copy = copy_of(packet, self.ticks(start_s))
            copy.dts, copy.duration = self.ticks(decoded_s), self.ticks(end_s) - self.ticks(start_s)
            copy.stream, copy.time_base = self._stream, Fraction(1, _TICKS)
            self._container.mux(copy)
            self.end_s = max(self.end_s, end_s)
        return True


def copied(gops: Iterator[CodedGOP], start_s: float, end_s: float, stem: Path, most_bytes: int | None) -> Cut:
    """From the keyframe of the first of `gops`."""
    first = next(gops, None)
    picture = first and keyframe_of(first)
    if not first or not picture or not (key_s := first.packets[0].shown_s):
        raise NotCopyableError
    if not start_s - _LONGEST_LEAD_S <= key_s[0] < end_s:
        raise NotCopyableError
    first = CodedGOP(first.parameters, [each for each in first.packets if not _leads(each, first.packets[0])])
    parameters, size = first.parameters, (picture.image.width, picture.image.height)

    def write(container: OutputContainer) -> _Clip:
        stream = parameters.add_to(container)
        stream.codec_context.sample_aspect_ratio = parameters.pixel_aspect
        if size != parameters.size:  # the header is out of date, and the muxer makes another from the keyframe
            stream.codec_context.width, stream.codec_context.height = size
            stream.codec_context.extradata = None
        sets = None
        if parameters.name == "hevc":
            packets = (bytes(each.packet) for each in first.packets)
            sets = ParameterSets(parameters.extradata, next(packets), packets)
            stream.codec_context.codec_tag, stream.codec_context.extradata = "hvc1", sets.header
        clip = _Clip(container, stream, key_s[0], most_bytes)
        for run in _runs(first, gops, size, end_s):
            if sets:
                run = [(copy_of(it, None, data=sets.stripped(bytes(it))), span_s, at_s) for it, span_s, at_s in run]
            if not clip.add(run):
                break
        if clip.end_s <= max(start_s, clip.start_s):
            raise NotCopyableError
        return clip

    try:
        with partial_path(stem.with_name(_HIDDEN)) as partial:
            suffix = ".mp4" if parameters.name in _MP4_CODECS else ".mkv"
            clip = _written(partial, suffix, write)
            if not _begins_with(partial, picture):
                raise NotCopyableError
            return _named(partial, stem, suffix, clip)
    except (av.FFmpegError, ValueError, VideoError) as error:  # the container does not take these packets
        if isinstance(error, av.FFmpegError) and error.errno in _DISK_FULL:
            raise
        raise NotCopyableError from error


def encoded(frames: Iterator[Frame], stem: Path, most_bytes: int | None) -> Cut:
    """As H.264, upright and in square pixels, at the size of the first frame."""
    first = next(frames)
    width, height = (side + side % 2 for side in first.size)

    def write(container: OutputContainer) -> _Clip:
        # With no delay in the encoder, each frame's packet comes at once, and the clip can end after any of them.
        options = {"preset": "veryfast", "tune": "zerolatency", "crf": "20"}
        rate = Fraction(1 / (first.end_s - first.start_s)).limit_denominator(1001)
        stream = container.add_stream("libx264", min(max(rate, Fraction(1)), Fraction(120)), options)
        codec, scaler, converter = stream.codec_context, VideoReformatter(), VideoReformatter()
        codec.width, codec.height, codec.pix_fmt, codec.colorspace = width, height, "yuv420p", _BT601
        clip = _Clip(container, stream, first.start_s, most_bytes)
        for number, frame in enumerate(itertools.chain([first], frames)):
            image = VideoFrame.from_ndarray(frame.to_array((width, height), scaler=scaler))
            image = converter.reformat(
                image, format="yuv420p", dst_colorspace=Colorspace.ITU601, dst_color_range=ColorRange.MPEG
            )
            image.pts = number
            if not clip.add([(each, (frame.start_s, frame.end_s), frame.start_s) for each in stream.encode(image)]):
                break
        if clip.end_s == clip.start_s:
            raise VideoError(f"not even one frame fits in {most_bytes} bytes")
        return clip

    try:
        with partial_path(stem.with_name(_HIDDEN)) as partial:
            return _named(partial, stem, ".mp4", _written(partial, ".mp4", write))
    except av.FFmpegError as error:
        if error.errno in _DISK_FULL:
            raise
        raise VideoError(f"the clip could not be written: {error.strerror}") from error


def _leads(each: TimedPacket, key: TimedPacket) -> bool:
    """Whether it comes before the keyframe of an open GOP, and so builds on the GOP before."""
    if each.shown_s and key.shown_s:
        return each.shown_s < key.shown_s
    return each.packet.pts is not None and key.packet.pts is not None and each.packet.pts < key.packet.pts


def _runs(
    first: CodedGOP, rest: Iterable[CodedGOP], size: tuple[int, int], end_s: float
) -> Iterator[list[tuple[Packet[Any], tuple[float, float], float]]]:
    """Packets in the shortest runs after which a clip can end with no frame missing, up to `end_s`."""
    spans_s = first.spans_s
    ranks = {span_s: rank for rank, span_s in enumerate(spans_s)}
    late = (index - ranks[each.shown_s] for index, each in enumerate(first.packets) if each.shown_s)
    depth, frame_s = max(first.parameters.reorder_depth, *late), spans_s[0][1] - spans_s[0][0]
    # The Nth packet is decoded when picture N - `depth` is shown.
    decoded_s = deque(spans_s[0][0] - back * frame_s for back in range(depth, 0, -1))
    checked = first
    for gop in itertools.chain([first], rest):
        spans_s = gop.spans_s
        if spans_s and spans_s[0][0] >= end_s:
            return
        due = gop.parameters is not checked.parameters or (gop.entry_s or 0) > (checked.entry_s or 0) + _CHECK_EVERY_S
        if due and not _same_header(first, checked := gop, size):
            raise NotCopyableError
        decoded_s.extend(start_s for start_s, _ in spans_s)
        run, latest_s = [], -math.inf
        for index, each in enumerate(gop.packets):
            if each.shown_s is None:
                raise NotCopyableError
            run.append((each.packet, each.shown_s, decoded_s.popleft()))
            latest_s = max(latest_s, each.shown_s[0])
            if latest_s == spans_s[index][0]:
                yield run
                run = []
                if index + 1 < len(spans_s) and spans_s[index + 1][0] >= end_s:
                    return


def _same_header(first: CodedGOP, gop: CodedGOP, size: tuple[int, int]) -> bool:
    """Whether one header serves both. Few players follow a change of size."""
    if (gop.parameters.name, gop.parameters.extradata) != (first.parameters.name, first.parameters.extradata):
        return False
    picture = keyframe_of(gop)
    return picture is None or (picture.image.width, picture.image.height) == size


def _begins_with(path: Path, picture: Frame) -> bool:
    """Muxers take much that they cannot give back, or drop its rotation or its colours."""
    with closing(iter(VideoFile(path, None))) as items:  # type: ignore[type-var]
        found = next(items)
        if not isinstance(found, Frame) or found.size != picture.size:
            return False
        return np.array_equal(found.to_array((64, 64)), picture.to_array((64, 64)))


def _written(path: Path, suffix: str, write: Callable[[OutputContainer], _Clip]) -> _Clip:
    muxer, options = ("mp4", {"movflags": "+faststart"}) if suffix == ".mp4" else ("matroska", {})
    options["fflags"] = "+bitexact"  # the same interval gives the same bytes
    with av.open(f"file:{path.absolute()}", "w", format=muxer, container_options=options) as container:
        return write(container)


def _named(partial: Path, stem: Path, suffix: str, clip: _Clip) -> Cut:
    path = stem.with_name(stem.name + suffix)
    path.touch(exist_ok=False)  # claims the name; a hard link would do it in one step, but not on a memory stick
    partial.replace(path)
    return Cut(path, clip.start_s, clip.end_s)
