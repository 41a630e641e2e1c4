"""Small videos for the tests, made with real encoders."""

import itertools
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from oddframe import core

WIDTH, HEIGHT = 96, 64
COLOURS = {"normal": (40, 160, 60), "alarm": (220, 40, 40), "flood": (40, 60, 220)}


def plain(colour, *, width=WIDTH, height=HEIGHT):
    return np.full((height, width, 3), colour, np.uint8)


def textured(count, *, width=320, height=240):
    """A drifting pattern that takes enough bytes for damage to land inside a frame."""
    rng = np.random.default_rng(0)
    pattern = np.kron(rng.integers(0, 256, (height // 8, width // 8, 3)), np.ones((8, 8, 1))).astype(np.uint8)
    return (np.roll(pattern, (index, 3 * index), (0, 1)) for index in range(count))


def scene(*parts, fps=10, seed=0):
    """Noisy frames in the colour of each (label, seconds)."""
    rng = np.random.default_rng(seed)
    for label, seconds in parts:
        for _ in range(round(seconds * fps)):
            yield plain(np.array(COLOURS[label]) + rng.integers(-20, 21, 3))


def write_video(
    path,
    pictures,
    *,
    fps=10,
    codec="libx264",
    times_s=None,
    pix_fmt="yuv420p",
    muxer=None,
    prepare=None,
    without=(),
    **options,
):
    """Encode `pictures`; `options` go to the encoder, and `prepare` may change the stream first.

    The packets whose numbers are in `without` are not written.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if codec == "libx265":
        options["x265-params"] = "log-level=none:scenecut=0:" + options.get("x265-params", "")
    with av.open(f"file:{path.absolute()}", "w", options=muxer) as container:
        stream = container.add_stream(codec, rate=fps, options={name: str(value) for name, value in options.items()})
        stream.codec_context.pix_fmt = pix_fmt
        stream.codec_context.thread_count = 1  # the same bytes on every machine
        if times_s is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        numbers = itertools.count()
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
                if prepare:
                    prepare(stream)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts = index if times_s is None else round(times_s[index] * 1000)
            frame.time_base = Fraction(1, fps) if times_s is None else Fraction(1, 1000)
            container.mux([packet for packet in stream.encode(frame) if next(numbers) not in without])
        container.mux([packet for packet in stream.encode(None) if next(numbers) not in without])
    return path


def write_streams(path, videos, *, prepare=None):
    """One file with the video streams of several. `prepare` may change the list of its streams first."""
    with ExitStack() as stack:
        inputs = [stack.enter_context(av.open(str(video))) for video in videos]
        container = stack.enter_context(av.open(str(path), "w"))
        streams = [container.add_stream_from_template(each.streams.video[0], opaque=True) for each in inputs]
        if prepare:
            prepare(streams)
        for each, stream in zip(inputs, streams, strict=True):
            for packet in each.demux(video=0):
                if packet.size:
                    packet.stream = stream
                    container.mux(packet)
    return path


def packets_of(path):
    """The position, size and time of each video packet, in the file's order."""
    with av.open(str(path)) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size]
        return [(packet.pos, packet.size, float((packet.pts or 0) * packet.time_base)) for packet in packets]


def zero_bytes(path, start, end):
    data = bytearray(path.read_bytes())
    data[start:end] = bytes(end - start)
    path.write_bytes(data)


def read_all(path, **options):
    """The frames and the gaps, checked to follow each other from zero with no hole or overlap."""
    items = list(core.read_video(path, **options))
    assert [item.start_s for item in items] == [0, *(item.end_s for item in items[:-1])]
    assert all(item.end_s > item.start_s for item in items)
    return [item for item in items if isinstance(item, core.Frame)], [
        item for item in items if isinstance(item, core.Gap)
    ]
