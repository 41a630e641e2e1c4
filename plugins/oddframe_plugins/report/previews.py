"""Which intervals of a video get a preview, and writing each as a small video and a thumbnail."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from oddframe import core

_MARGIN_S = 1.5
_NEAR_MISS_S = 6.0
_NEAR = 0.5  # of the threshold

_MOST_FPS = 10
_THUMBNAIL_SIZE = 240
_TICK_S = Fraction(1, 1000)
_ENCODING = {"preset": "ultrafast", "crf": "28", "g": str(5 * _MOST_FPS), "colorspace": "smpte170m"}


@dataclass(frozen=True)
class Excerpt:
    """An interval to preview, and the moment in it that the thumbnail shows."""

    start_s: float
    end_s: float
    peak_s: float


def event_excerpts(
    source: core.Source, timeline: core.Timeline, alarms: NDArray[np.float32], most_s: float
) -> list[Excerpt]:
    """Each event with a margin, or of a longer one the `most_s` round its highest score. `alarms` are [N, C]."""
    excerpts = []
    for event in timeline.events:
        first, last = np.searchsorted(timeline.times_s[:, 0], [event.start_s, event.end_s])
        peak_s = timeline.times_s[first + alarms[first:last, source.labels.names.index(event.label)].argmax()].mean()
        margin_s = min(_MARGIN_S, max(0, (most_s - (event.end_s - event.start_s)) / 2))
        excerpts.append(_around(peak_s, most_s, event.start_s - margin_s, event.end_s + margin_s, timeline))
    return sorted(set(excerpts), key=lambda excerpt: (excerpt.start_s, excerpt.end_s, excerpt.peak_s))


def near_misses(
    source: core.Source, timeline: core.Timeline, alarms: NDArray[np.float32], shown: Sequence[Excerpt]
) -> Iterator[tuple[float, Excerpt]]:
    """The highest scores that no other excerpt shows, from the highest down, each as a share of its threshold."""
    thresholds = np.array([source.thresholds[label] for label in source.labels.names])
    nearness, middles_s = (alarms / thresholds.clip(min=1e-6)).max(axis=1), timeline.times_s.mean(axis=1)

    def cover(excerpt: Excerpt) -> None:
        nearness[np.searchsorted(middles_s, excerpt.start_s) : np.searchsorted(middles_s, excerpt.end_s, "right")] = 0

    for excerpt in shown:
        cover(excerpt)
    for event in timeline.events:  # the rest of a long one
        cover(Excerpt(event.start_s, event.end_s, event.start_s))
    while nearness[step := nearness.argmax()] >= _NEAR:
        excerpt = _around(middles_s[step], _NEAR_MISS_S, 0, np.inf, timeline)
        yield float(nearness[step]), excerpt
        cover(excerpt)


def _around(peak_s: float, most_s: float, first_s: float, last_s: float, timeline: core.Timeline) -> Excerpt:
    first_s, last_s = max(0.0, first_s), min(last_s, timeline.duration_s or 0)
    start_s = max(first_s, min(peak_s - most_s / 2, last_s - most_s))
    return Excerpt(float(start_s), float(min(last_s, start_s + most_s)), float(peak_s))


def write_preview(recording: core.Recording, excerpt: Excerpt, stem: Path, size: int) -> Excerpt:
    """Write `stem`.mp4, at most `size` pixels on a side, and `stem`.jpg. Gives the interval that could be shown."""
    frames = _thinned(recording.frames(excerpt.start_s, excerpt.end_s))
    if (first := next(frames, None)) is None:
        raise core.VideoError("there are no frames at that time")
    start_s, thumbnail, tick = max(excerpt.start_s, first.start_s), first, -1
    shrinker, converter = VideoReformatter(), VideoReformatter()
    with core.replacing(stem.with_suffix(".mp4")) as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=_MOST_FPS, options=_ENCODING)
        stream.codec_context.width, stream.codec_context.height = shape = _fitted(first.size, size)
        stream.codec_context.time_base, stream.codec_context.thread_count = _TICK_S, 1

        def add(image: av.VideoFrame, time_s: float) -> None:
            nonlocal tick
            tick = max(tick + 1, round((time_s - start_s) / _TICK_S))
            image.pts, image.time_base = tick, _TICK_S
            container.mux(stream.encode(image))

        for frame in itertools.chain([first], frames):
            image = converter.reformat(_shown(frame, shape, shrinker), format="yuv420p", threads=1)
            add(image, frame.start_s)
            if frame.start_s <= excerpt.peak_s:
                thumbnail = frame
        end_s = min(excerpt.end_s, frame.end_s)
        add(image, end_s - 1 / _MOST_FPS)  # or a player would drop the time for which the last frame is on show
        container.mux(stream.encode(None))
    _write_thumbnail(thumbnail, stem.with_suffix(".jpg"))
    return Excerpt(start_s, end_s, excerpt.peak_s)


def _thinned(frames: Iterable[core.Frame]) -> Iterator[core.Frame]:
    """Evenly spaced frames, and the last."""
    due_s, passed_over = 0.0, None
    for frame in frames:
        if (frame.start_s + frame.end_s) / 2 < due_s:
            passed_over = frame
        else:
            due_s, passed_over = frame.start_s + 1.01 / _MOST_FPS, None
            yield frame
    if passed_over:
        yield passed_over


def _fitted(shape: tuple[int, int], size: int) -> tuple[int, int]:
    """Never larger, and even, as 4:2:0 needs."""
    scale = min(1, size / max(shape))
    return 2 * max(1, round(shape[0] * scale / 2)), 2 * max(1, round(shape[1] * scale / 2))


def _shown(frame: core.Frame, shape: tuple[int, int], scaler: VideoReformatter | None = None) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(frame.to_array(shape, scaler=scaler), format="rgb24")


def _write_thumbnail(frame: core.Frame, path: Path) -> None:
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height = shape = _fitted(frame.size, _THUMBNAIL_SIZE)
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = "yuvj420p", _TICK_S, 1
    encoder.options = {"qmin": "5", "qmax": "5"}
    image = _shown(frame, shape).reformat(format="yuvj420p", threads=1)
    path.write_bytes(b"".join(map(bytes, [*encoder.encode(image), *encoder.encode(None)])))
