"""Footage to time scans on: 25 frames a second at a constant bitrate, no B-frames, and a keyframe every two seconds."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from oddframe.video.decoder import padded_packet

FPS = 25

Picture = NDArray[np.uint8]

_ENCODERS = {"h264": "libx264", "hevc": "libx265", "mjpeg": "mjpeg"}
_BITS_AT_1080P = {"h264": 4e6, "hevc": 2e6, "mjpeg": 3e7}  # a second; other sizes have as many for each pixel
_NOISE = 3.0  # the standard deviation of the sensor's, in grey levels


@dataclass(frozen=True)
class Footage:
    """In a `still` scene, things move for ten seconds of every hundred."""

    height: int
    seconds: int
    codec: str = "h264"
    still: bool = False

    def file(self, folder: Path) -> Path:
        """Made unless it is there: a short loop is encoded, and its packets are repeated."""
        kind, loop_s = f"{self.height}-{self.codec}-{'still' if self.still else 'busy'}", 100 if self.still else 10
        loop, path = folder / f"{kind}.mp4", folder / f"{kind}-{self.seconds}.mp4"
        partial = folder / "partial.mp4"
        folder.mkdir(parents=True, exist_ok=True)
        if not loop.exists():
            moving = range(51 * FPS, 61 * FPS) if self.still else range(loop_s * FPS)
            pictures = as_filmed(scene(self.height * 16 // 18 * 2, self.height, moving))
            encode(partial, itertools.islice(pictures, loop_s * FPS), self.codec)
            partial.rename(loop)
        if not path.exists():
            repeat(loop, partial, self.seconds)
            partial.rename(path)
        return path


def scene(width: int, height: int, moving: range) -> Iterator[Picture]:
    """A fixed textured background, and in the frames `moving` a dozen textured things that cross it."""
    rng = np.random.default_rng(0)
    coarse = av.VideoFrame.from_ndarray(rng.integers(40, 200, (54, 96, 3), dtype=np.uint8), format="rgb24")
    background = coarse.reformat(width, height, interpolation="BICUBIC").to_ndarray().astype(np.uint8)
    tall, wide = height // 4, width // 16
    places, speeds = rng.uniform(0, 1, (12, 2)), rng.uniform(-0.005, 0.005, (12, 2))
    for index in itertools.count():
        picture = background.copy()
        corners = ((places + index * speeds) % 1 * (height - tall, width - wide)).astype(int)
        for number, (y, x) in enumerate(corners if index in moving else []):
            picture[y : y + tall, x : x + wide] = 220 - background[:tall, number * wide : (number + 1) * wide]
        yield picture


def as_filmed(pictures: Iterable[Picture]) -> Iterator[Picture]:
    """With sensor noise, and a clock that ticks in the corner."""
    rng, noise, text = np.random.default_rng(0), np.empty(0, np.int16), np.empty((0, 0), np.bool_)
    for index, picture in enumerate(pictures):
        height, width = picture.shape[:2]
        if index == 0:
            noise = rng.normal(0, _NOISE, (height + 64, width, 1)).round().astype(np.int16).repeat(3, axis=2)
        if index % FPS == 0:
            minutes, seconds = divmod(index // FPS, 60)
            canvas, font = Image.new("1", (width // 2, height // 12)), ImageFont.load_default(height / 24)
            ImageDraw.Draw(canvas).text((8, height // 48), f"2026-03-14 09:{minutes:02}:{seconds:02}", 1, font)
            text = np.array(canvas)
        filmed = (picture + noise[rng.integers(64) :][:height]).clip(0, 255).astype(np.uint8)
        filmed[: text.shape[0], : text.shape[1]][text] = 255
        yield filmed


def encode(path: Path, pictures: Iterable[Picture], codec: str = "h264") -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream(_ENCODERS[codec], rate=FPS)
        assert isinstance(stream, av.VideoStream)
        for index, picture in enumerate(pictures):
            if index == 0:
                context, (height, width) = stream.codec_context, picture.shape[:2]
                bits = round(_BITS_AT_1080P[codec] * width * height / (1920 * 1080))
                context.width, context.height, context.bit_rate = width, height, bits
                context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
                context.options.update(_options(codec, bits))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode(None))


def _options(codec: str, bits: int) -> dict[str, str]:
    shared = {"preset": "veryfast", "g": str(2 * FPS), "maxrate": str(bits), "bufsize": str(bits)}
    return {
        "h264": shared | {"bf": "0", "sc_threshold": "0"},
        "hevc": shared | {"x265-params": "log-level=none:scenecut=0:bframes=0:open-gop=0"},
        "mjpeg": {},
    }[codec]


def repeat(loop: Path, path: Path, seconds: int, title: str = "") -> None:
    """Copy the loop's packets until there are `seconds` of them. Files with different titles are not copies."""
    with av.open(loop) as source, av.open(path, "w") as container:
        container.metadata["title"] = title
        stream = container.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        for index, original in zip(range(seconds * FPS), itertools.cycle(packets)):
            packet = padded_packet(bytes(original))
            packet.stream, packet.time_base, packet.is_keyframe = stream, original.time_base, original.is_keyframe
            packet.duration = original.duration
            packet.pts = packet.dts = index * (original.duration or 1)
            container.mux(packet)
