"""One connection to a camera, read on a thread of its own so that a stalled camera blocks nothing else."""

import errno
import ssl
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

from oddframe.errors import VideoError
from oddframe.live.cameras import Camera
from oddframe.video.container import MAX_PIXELS, video_streams

ENDED = "the stream ended"

_OPEN_S = 15.0
_MOST_WAITING_BYTES, _PACKET_OVERHEAD = 64 * 2**20, 1024

# Formats that hold their own data: a playlist would have FFmpeg open whatever it names.
WITHOUT_TIMESTAMPS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")
_OVER_HTTP = ",".join([*WITHOUT_TIMESTAMPS, "mpegts", "flv", "live_flv", "matroska", "mov", "asf"])

# Which of these are used depends on how far the connection gets.
warnings.filterwarnings("ignore", r".*'(max_redirects|tls_verify|ca_file|http_proxy)'", av.error.UnusedOptionWarning)

_CAUSES: list[tuple[type[Exception] | tuple[type[Exception], ...], str]] = [
    ((av.HTTPUnauthorizedError, av.HTTPForbiddenError), "the camera refused the user name or password"),
    (av.HTTPNotFoundError, "the camera has no stream at this address"),
    ((av.ExitError, TimeoutError), "the camera does not answer"),
    (EOFError, ENDED),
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

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._waiting: deque[Arrival] = deque()
        self._bytes, self._overflowed = 0, False
        self.failure: str | None = None
        """Why no more packets will come."""
        threading.Thread(target=self._run, name="oddframe-connection", daemon=True).start()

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

    def _run(self) -> None:
        container = None
        try:
            container = _opened(self._camera)
            self.stream = video_streams(container)[0]
            for packet in container.demux():
                if self._closed.is_set():
                    break
                if packet.size and packet.stream_index == self.stream.index:
                    self._keep(packet)
            self.interrupt(ENDED)
        except Exception as error:  # an uncaught one would be printed, and FFmpeg's hold the address
            self.interrupt(cause(error, self._camera, opening=container is None))
        self._closed.wait()
        if container:
            container.close()

    def _keep(self, packet: Packet[Any]) -> None:
        with self._changed:
            if self._bytes > _MOST_WAITING_BYTES:
                self._overflowed = True
                return
            self._waiting.append(Arrival(packet, time.monotonic(), self._overflowed))
            self._bytes, self._overflowed = self._bytes + packet.size + _PACKET_OVERHEAD, False
            self._changed.notify_all()


def cause(error: Exception, camera: Camera, *, opening: bool = False) -> str:
    """In words that hold no secret."""
    if known := next((words for kind, words in _CAUSES if isinstance(error, kind)), None):
        return known
    if isinstance(error, VideoError):
        return str(error).replace("the file", "the stream")
    detail = camera.url.scrubbed(str(error.strerror).lower() if isinstance(error, av.FFmpegError) else repr(error))
    hung_up = isinstance(error, OSError) and error.errno == errno.EIO
    if not opening:
        return ENDED if hung_up else f"the stream broke off ({detail})"
    if isinstance(error, av.InvalidDataError | av.ArgumentError):
        return "the camera gave no video in a format that oddframe reads"
    if hung_up and camera.url.scheme in ("rtsps", "https") and camera.verify:
        detail += "; if the camera signed its own certificate, give that as ca_file"
    elif hung_up:
        return "the camera hung up before it sent any video"
    return f"cannot connect ({detail})"


def _opened(camera: Camera) -> InputContainer:
    scheme, address, format_name = camera.url.scheme, camera.url.secret, None
    # Opening otherwise holds frames back to study their times. `nobuffer` would throw the first keyframe away.
    options = {"fpsprobesize": "0", "max_ts_probe": "0", "fflags": "-genpts"}
    if scheme in ("", "webcam"):
        format_name, address, more = _webcam(address.split("://")[-1])
        options |= more
    else:
        address = scheme + address[len(scheme) :]
        options |= _tls(camera) if scheme.endswith("s") else {}
    if scheme.startswith("rtsp"):
        format_name, over_udp = "rtsp", camera.transport == "udp"
        options |= {"rtsp_transport": camera.transport, "allowed_media_types": "video"}
        options["protocol_whitelist"] = "tcp,tls" + ",udp,rtp" * over_udp
    elif scheme.startswith("http"):
        # Neither a redirect nor a proxy in the environment may take the request, and its password, elsewhere.
        options |= {"max_redirects": "0", "http_proxy": "none"}
        options |= {"protocol_whitelist": f"{scheme},tcp,tls", "format_whitelist": _OVER_HTTP}
        # FLV and bare JPEGs never tell the probe that it has seen enough.
        options |= {"analyzeduration": "1000000", "formatprobesize": "32768"}
    return av.open(
        address,
        "r",
        format=format_name,
        container_options=options,
        options={"max_pixels": str(MAX_PIXELS)},
        timeout=(max(_OPEN_S, camera.timeout_s), camera.timeout_s + 1),
    )


def _tls(camera: Camera) -> dict[str, str]:
    # The TLS library that comes with PyAV looks for authorities only where its builder's system kept them.
    authorities = camera.ca_file or ssl.get_default_verify_paths().cafile
    return {"tls_verify": str(int(camera.verify)), **({"ca_file": str(authorities)} if authorities else {})}


def _webcam(device: str) -> tuple[str, str, dict[str, str]]:
    """FFmpeg's format, its name for the device, and options."""
    formats = {
        "darwin": ("avfoundation", f"{device}:none", {"framerate": "30"}),  # few cameras offer its default, 29.97
        "win32": ("dshow", f"video={device}", {}),
    }
    return formats.get(sys.platform, ("v4l2", f"/dev/video{device}" if device.isdigit() else device, {}))
