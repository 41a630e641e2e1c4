"""One connection to a camera, read on a thread of its own so that a stalled camera blocks nothing else."""

import errno
import re
import sys
import threading
import time
import warnings
from collections import deque
from dataclasses import dataclass
from typing import Any

import av
from av import Packet
from av.container import InputContainer
from av.video.stream import VideoStream

from oddframe.pipeline.live import tls
from oddframe.pipeline.live.cameras import Camera
from oddframe.pipeline.live.logins import Login
from oddframe.types.errors import VideoError
from oddframe.video.container import MAX_PIXELS, video_streams

ENDED = "the stream ended"

_MOST_WAITING_BYTES, _PACKET_OVERHEAD = 64 * 2**20, 1024

# Formats that hold their own data: a playlist would have FFmpeg open whatever it names.
WITHOUT_TIMESTAMPS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")
_OVER_HTTP = ",".join([*WITHOUT_TIMESTAMPS, "mpegts", "flv", "live_flv", "matroska", "mov", "asf"])

# Which of these are used depends on how far the connection gets.
warnings.filterwarnings(
    "ignore", r".*'(max_redirects|tls_verify|ca_file|http_proxy|auth_type|headers)'", av.error.UnusedOptionWarning
)

_CAUSES: list[tuple[type[Exception] | tuple[type[Exception], ...], str]] = [
    (av.HTTPNotFoundError, "the camera has no stream at this address"),
    (av.HTTPTooManyRequestsError, "the camera has too many requests (429)"),
    (av.HTTPServerError, "the camera reports an error of its own (5xx); some do when they have too many viewers"),
    ((av.ExitError, TimeoutError), "the camera does not answer"),
]


@dataclass(frozen=True)
class Arrival:
    packet: Packet[Any]
    at_s: float
    """By `time.monotonic`."""
    after_overflow: bool


class Connection:
    """Packets wait here with the time at which they came. `stream` is open until `close`, which never blocks."""

    stream: VideoStream
    """There once a packet is."""
    other_streams = 0
    """The video streams beside it, which are not read."""

    def __init__(self, camera: Camera, login: Login, open_s: float, *, bare_jpegs: bool) -> None:
        self._camera, self._login, self._open_s = camera, login, max(open_s, camera.timeout_s)
        self.bare_jpegs = False
        """Whether the next connection should look for JPEGs in the stream, and pay no heed to its parts' headers."""
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._waiting: deque[Arrival] = deque()
        self._bytes, self._overflowed, self._received = 0, False, False
        self.failure: str | None = None
        """Why no more packets will come."""
        threading.Thread(target=self._run, args=[bare_jpegs], name="oddframe-connection", daemon=True).start()

    def take(self, timeout_s: float) -> Arrival | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._waiting or self.failure, timeout_s) or not self._waiting:
                return None
            self._bytes -= self._waiting[0].packet.size + _PACKET_OVERHEAD
            return self._waiting.popleft()

    def interrupt(self, reason: str) -> None:
        with self._changed:
            self.failure = self.failure or reason
            self._changed.notify_all()

    def close(self) -> None:
        self._closed.set()

    def _run(self, bare_jpegs: bool) -> None:
        container = None
        try:
            with self._login.attempt(self._closed):
                container = _opened(self._camera, self._open_s, bare_jpegs=bare_jpegs)
            self.stream, *others = video_streams(container)
            self.other_streams = len(others)
            for packet in container.demux():
                if self._closed.is_set():
                    break
                if packet.size and packet.stream_index == self.stream.index:
                    self.bare_jpegs = bare_jpegs
                    self._keep(packet)
            self.interrupt(ENDED)
        except Exception as error:  # an uncaught one would be printed, and FFmpeg's hold the address
            # FFmpeg's reader of MJPEG stops at any part that is not typed exactly image/jpeg.
            if container and container.format.name == "mpjpeg" and isinstance(error, av.InvalidDataError):
                if not self._received:
                    container.close()
                    return self._run(bare_jpegs=True)
                self.bare_jpegs = True
            self.interrupt(cause(error, self._camera, opening=container is None))
        self._closed.wait()
        if container:
            container.close()
        return None

    def _keep(self, packet: Packet[Any]) -> None:
        with self._changed:
            if self._bytes > _MOST_WAITING_BYTES:
                self._overflowed = True
                return
            self._waiting.append(Arrival(packet, time.monotonic(), self._overflowed))
            self._bytes, self._overflowed = self._bytes + packet.size + _PACKET_OVERHEAD, False
            self._received = True
            self._changed.notify_all()


def cause(error: Exception, camera: Camera, *, opening: bool = False) -> str:
    """In words that hold no secret."""
    if known := next((words for kind, words in _CAUSES if isinstance(error, kind)), None):
        return known
    if isinstance(error, VideoError):
        return str(error).replace("the file", "the stream")
    detail = camera.url.scrubbed(str(getattr(error, "strerror", None) or repr(error))).lower()
    rtsp = camera.url.scheme.startswith("rtsp")
    if not opening:
        return ENDED if _hung_up(error) else f"the stream broke off ({detail})"
    if rtsp and getattr(error, "errno", None) == errno.EPROTONOSUPPORT:
        if camera.url.scheme == "rtsps":
            return "the camera will not send video over the encrypted connection (RTSP 461)"
        used, other = ("UDP", "tcp") if camera.transport == "udp" else ("TCP", "udp")
        return f'the camera will not send video over {used} (RTSP 461); set transport = "{other}" in a list of cameras'
    if rtsp and isinstance(error, av.HTTPOtherClientError):  # FFmpeg has one error for all the rest of 4xx
        return (
            "the camera turned the request down, most likely for too many viewers or not enough bandwidth (RTSP 453); "
            "close another viewer, or use a smaller stream"
        )
    if isinstance(error, av.InvalidDataError | av.ArgumentError):
        other_causes = "hung up, does not speak RTSP, or " if rtsp else ""
        return f"the camera {other_causes}gave no video in a format that oddframe reads"
    if _hung_up(error):
        return "the camera hung up before it sent any video" + ", or redirected to another address" * (not rtsp)
    return f"cannot connect ({detail})"


def _hung_up(error: Exception) -> bool:
    """FFmpeg says the same when TLS fails."""
    return isinstance(error, EOFError) or getattr(error, "errno", None) in (errno.EIO, errno.ECONNRESET)


def _opened(camera: Camera, limit_s: float, *, bare_jpegs: bool) -> InputContainer:
    scheme, rest = camera.url.scheme, camera.url.secret.split("://", 1)[-1]
    if scheme in ("", "webcam"):
        return _open(camera, limit_s, *_webcam(rest))
    format_name = "rtsp" if scheme.startswith("rtsp") else "mjpeg" if bare_jpegs else None
    options = _rtsp_options(camera) if format_name == "rtsp" else _http_options(camera)
    if not scheme.endswith("s"):
        return _open(camera, limit_s, format_name, f"{scheme}://{rest}", options)
    try:
        return _open(camera, limit_s, format_name, f"{scheme}://{rest}", options | tls.ffmpeg_options(camera))
    except av.FFmpegError as error:
        if not _hung_up(error) or not (certificate := tls.pinned_certificate(camera)):
            raise
    login, place, path = re.split(r"([^/?#@]+)(?=[/?#]|$)", rest, maxsplit=1)
    options |= {} if format_name == "rtsp" else {"headers": f"Host: {place}\r\n"}
    with tls.tunnel(camera, certificate) as entrance:
        return _open(camera, limit_s, format_name, f"{scheme[:-1]}://{login}{entrance}{path}", options)


def _open(
    camera: Camera, limit_s: float, format_name: str | None, address: str, options: dict[str, str]
) -> InputContainer:
    began_s = time.monotonic()
    # Opening otherwise holds frames back to study their times. `nobuffer` would throw the first keyframe away.
    options = {"fpsprobesize": "0", "max_ts_probe": "0", "fflags": "-genpts"} | options
    try:
        return av.open(
            address,
            "r",
            format=format_name,
            container_options=options,
            options={"max_pixels": str(MAX_PIXELS)},
            timeout=(limit_s, camera.timeout_s + 1),
        )
    except av.InvalidDataError, OSError:
        if time.monotonic() > began_s + limit_s:  # which RTSP and TLS report as other errors
            raise TimeoutError from None
        raise


def _rtsp_options(camera: Camera) -> dict[str, str]:
    over_udp = camera.transport == "udp" and camera.url.scheme == "rtsp"  # which would not be encrypted
    return {
        "rtsp_transport": "udp" if over_udp else "tcp",
        "allowed_media_types": "video",
        "protocol_whitelist": "tcp,tls" + ",udp,rtp" * over_udp,
    }


def _http_options(camera: Camera) -> dict[str, str]:
    # Neither a redirect nor a proxy in the environment may take the request, and its password, elsewhere.
    options = {"max_redirects": "0", "http_proxy": "none"}
    options |= {"protocol_whitelist": "http,https,tcp,tls", "format_whitelist": _OVER_HTTP}
    # FLV and bare JPEGs never tell the probe that it has seen enough.
    options |= {"analyzeduration": "1000000", "formatprobesize": "32768"}
    # With no login to answer a challenge with, FFmpeg would repeat the request, and any wrong password in it.
    return options if re.match(r"\w+://[^/?#]*@", camera.url.secret) else options | {"auth_type": "basic"}


def _webcam(device: str) -> tuple[str, str, dict[str, str]]:
    """FFmpeg's format, its name for the device, and options."""
    formats = {
        "darwin": ("avfoundation", f"{device}:none", {"framerate": "30"}),  # few cameras offer its default, 29.97
        "win32": ("dshow", f"video={device}", {}),
    }
    return formats.get(sys.platform, ("v4l2", f"/dev/video{device}" if device.isdigit() else device, {}))
