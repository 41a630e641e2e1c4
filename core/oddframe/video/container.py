"""Opening a file with FFmpeg, which must open nothing else, and saying why when that fails.

FFmpeg takes a broken box header in a fragmented MP4 for the end of the file, so those are patched as it reads.
"""

import io
import mmap
import re
import stat
import struct
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from oddframe.types.errors import VideoError, as_video_error

_MAX_SIDE = 8192
MAX_PIXELS, SIZE_LIMIT = _MAX_SIDE**2, f"{_MAX_SIDE}x{_MAX_SIDE} pixels"

# Formats that hold their own data. Playlists and concat scripts name other files or URLs, which FFmpeg would
# open whatever the file is called; `protocol_whitelist` alone does not stop it.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,live_flv,asf,dhav,ifv,ogg,mxf,nut,rm,dv,ivf,yuv4mpegpipe,gif"
RAW_STREAMS = "h264,hevc,vvc,mjpeg,jpeg_pipe,mpjpeg,m4v,mpegvideo,h263,obu,av1"

_OPTIONS = {
    "format_whitelist": f"{CONTAINERS},{RAW_STREAMS}",
    "protocol_whitelist": "file",
    "merge_pmt_versions": "1",  # a transport stream's video may move to another number midway
}
_DECODING = {"max_pixels": str(MAX_PIXELS)}
# A stream states its size and rate at its first keyframe, which FFmpeg looks for only in the first seconds.
_LONG_PROBE = {"analyzeduration": str(120 * av.time_base), "probesize": str(2**27)}

_NOT_FOOTAGE = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image

STILL_PICTURE = "a still picture, not a video; to read pictures as frames, give their folder"

# Only transport streams use that option, and the format is not known until the file is open.
warnings.filterwarnings("ignore", r".*\{'merge_pmt_versions': '1'}", av.error.UnusedOptionWarning)

_FRAGMENT = b"moof\0\0\0\x10mfhd"
_HEADER = struct.Struct(">I4sQ")  # size, type, and the real size if the first is 1

_LISTS = {
    b"#extm3u": "a playlist",
    b"[playlist]": "a playlist",
    b"ffconcat": "a concat script",
    b"file ": "a concat script",
    b"<mpd": "a streaming manifest",
    b"v=0": "a stream description (SDP)",
}


def check_file(path: Path) -> bytes:
    """The first bytes of `path`. Raises unless it is a readable file with something in it: a pipe would block."""
    with as_video_error():
        if not stat.S_ISREG(path.stat().st_mode):
            raise VideoError("not a regular file")
        with path.open("rb") as file:
            start = file.read(512)
    if not start:
        raise VideoError("the file is empty")
    return start


@contextmanager
def open_container(path: Path, *, from_byte: int = 0) -> Iterator[tuple[InputContainer, list[range]]]:
    """The open file, and the ranges of its bytes that are known to be broken and will be skipped."""
    start = check_file(path)
    with as_video_error(), ExitStack() as stack:
        broken = _broken_boxes(path)

        def opened(probing: dict[str, str]) -> InputContainer:
            # With no `file:`, a name like `cam-12:00.ts` would be taken for a protocol.
            file = stack.enter_context(_RepairedFile(path, broken)) if broken else f"file:{path.absolute()}"
            options = _OPTIONS | probing | {"skip_initial_bytes": str(from_byte)}
            try:
                container = av.open(file, "r", container_options=options, options=_DECODING)  # decodes a frame or two
            except av.FFmpegError as error:
                raise VideoError(_why_not_video(start)) from error
            return stack.enter_context(container)

        container = opened({})
        if any(stream.codec_context and not stream.codec_context.width for stream in container.streams.video):
            container = opened(_LONG_PROBE)
        yield container, broken


def _why_not_video(start: bytes) -> str:
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for mark, kind in _LISTS.items():
        if text.startswith(mark) or (text.startswith(b"<?xml") and mark in text):
            return f"{kind}, not a video; give the video files themselves"
    if start.startswith((b"\x89PNG", b"\xff\xd8\xff")):
        return STILL_PICTURE
    if start.startswith(b"\x93NUMPY"):
        return "a file of features, and this model reads video; `mil-npy` is a model for features"
    if start[4:8] == b"ftyp":
        return "an MP4 or MOV file whose index is missing or damaged; the recording may not have been closed"
    return "not a video, or in a format that oddframe does not read"


def format_of(container: InputContainer) -> str:
    """The first of FFmpeg's names for it: `mov` for MP4, `matroska` for WebM."""
    return container.format.name.partition(",")[0]


def video_streams(container: InputContainer) -> list[VideoStream]:
    """Those that are not marked as cover art or thumbnails, largest first. The first can be decoded."""
    streams = [stream for stream in container.streams.video if not stream.disposition & _NOT_FOOTAGE]
    if not streams:
        raise VideoError("the file has no video stream")
    streams.sort(key=_pixels, reverse=True)
    check_decodable(streams[0])
    return streams


def check_decodable(stream: VideoStream) -> None:
    if (codec := stream.codec_context) is None:
        raise VideoError("there is no decoder for the file's video codec")
    if _pixels(stream) > MAX_PIXELS:
        raise VideoError(f"the picture is {codec.width}x{codec.height}; the limit is {SIZE_LIMIT} in all")


def pixel_aspect(stream: VideoStream) -> Fraction:
    stated = stream.sample_aspect_ratio or 1
    return Fraction(stated.numerator, stated.denominator)


def _pixels(stream: VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height if stream.codec_context else -1


def _broken_boxes(path: Path) -> list[range]:
    """In an MP4, the bytes from each broken top-level box to the next intact fragment."""
    broken: list[range] = []
    with path.open("rb") as file:
        if file.read(8)[4:] != b"ftyp":
            return broken
        at, end = 0, path.stat().st_size
        while at + _HEADER.size <= end:
            file.seek(at)
            size, kind, large_size = _HEADER.unpack(file.read(_HEADER.size))
            size = {0: end - at, 1: large_size}.get(size, size)
            if size >= 8 and re.fullmatch(rb"[a-z0-9 ]{4}", kind, re.IGNORECASE):
                at += size
                continue
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                found = content.find(_FRAGMENT, at + _HEADER.size + 4)
            if found < 0:
                break
            broken.append(range(at, found - 4))
            at = found - 4
    return broken


class _RepairedFile(io.FileIO):
    """Reads as the file does, except that each broken range appears to be a box of padding."""

    def __init__(self, path: Path, broken: list[range]) -> None:
        super().__init__(path)
        self._headers = {box.start: _HEADER.pack(1, b"free", len(box)) for box in broken}

    def read(self, size: int | None = -1, /) -> bytes:
        start, data = self.tell(), bytearray(super().read(size))
        for at, header in self._headers.items():
            first, last = max(at, start), min(at + len(header), start + len(data))
            if first < last:
                data[first - start : last - start] = header[first - at : last - at]
        return bytes(data)
