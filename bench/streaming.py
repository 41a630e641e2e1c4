"""Cameras on loopback, for the benchmark and the tests: a MediaMTX server, and files published to it."""

import itertools
import json
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import av
from av.video.stream import VideoStream

from oddframe.video.decoder import padded_packet

_OTHER_SERVERS = ("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class MediaMtx:
    """Serves RTSP over TCP and nothing else. Anyone may publish; reading takes `password`, if there is one."""

    def __init__(self, folder: Path, *, password: str = "", settings: Mapping[str, Any] | None = None) -> None:
        self.port, self._file = free_port(), folder / "mediamtx.yml"
        reader = {"user": "admin", "pass": password} if password else {"user": "any"}
        users = [
            {"user": "any", "permissions": [{"action": "publish"}]},
            reader | {"permissions": [{"action": "read"}]},
        ]
        own = {"logLevel": "error", "rtspAddress": f"127.0.0.1:{self.port}", "rtspTransports": ["tcp"]}
        others = dict.fromkeys(_OTHER_SERVERS, False)
        config = own | others | {"authInternalUsers": users, "paths": {"all_others": {}}, **(settings or {})}
        self._file.write_text(json.dumps(config))

    def url(self, path: str, login: str = "") -> str:
        return f"rtsp://{login and login + '@'}127.0.0.1:{self.port}/{path}"

    def start(self) -> None:
        self.process = subprocess.Popen(["mediamtx", self._file], cwd=self._file.parent, stdout=2)
        while self.process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        raise RuntimeError("MediaMTX did not start")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def paced(path: Path, to: VideoStream, *, speed: float, from_s: float = 0.0) -> Iterator[av.Packet[Any]]:
    """The file's packets round and round, each when it is due. They are stamped from `from_s` seconds ago."""
    began_s = time.monotonic()
    with av.open(path) as source:
        originals = [packet for packet in source.demux(video=0) if packet.size]
        length = sum(packet.duration or 0 for packet in originals)
        for lap in itertools.count():
            for original in originals:
                stamp = (original.dts or 0) + lap * length
                packet = padded_packet(bytes(original))
                packet.stream, packet.time_base, packet.is_keyframe = to, original.time_base, original.is_keyframe
                packet.dts, packet.pts = stamp, (original.pts or 0) + lap * length
                packet.duration = original.duration
                if (due_s := float(stamp * original.time_base)) >= from_s or not from_s:
                    time.sleep(max(0.0, began_s + (due_s - from_s) / speed - time.monotonic()))
                    yield packet


class Publisher:
    """Copies a file's packets to an RTSP server in a loop, from `from_s` in, and connects again whenever it must.

    Nothing is sent until `playing` is set. `zero_time` is the `time.time` that the file's start stands for.
    """

    def __init__(self, path: Path, url: str, *, speed: float = 1.0, from_s: float = 0.0, playing: bool = True) -> None:
        self._path, self._url, self._speed, self._from_s = path, url, speed, from_s
        self.announced, self.playing, self._stopped = threading.Event(), threading.Event(), threading.Event()
        if playing:
            self.playing.set()
        self.zero_time = 0.0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while not self._stopped.wait(0.05):
            with (
                suppress(av.FFmpegError),
                av.open(self._url, "w", "rtsp", container_options={"rtsp_transport": "tcp"}, timeout=2) as output,
            ):
                with av.open(self._path) as source:
                    stream = output.add_stream_from_template(source.streams.video[0])
                output.start_encoding()
                self.announced.set()
                self.playing.wait()
                self.zero_time = time.time() - self._from_s
                for packet in paced(self._path, stream, speed=self._speed, from_s=self._from_s):
                    if self._stopped.is_set():
                        return
                    output.mux(packet)

    def __enter__(self) -> Self:
        self.announced.wait(60)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self.playing.set()
        self._thread.join()
