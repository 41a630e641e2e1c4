"""Tiny videos to train on in a test."""

from pathlib import Path

import av
import numpy as np

_SIDE, _SQUARE, _FPS = 64, 20, 10


def write_clip(path: str | Path, *, incident: bool, seed: int = 0, seconds: float = 2) -> Path:
    """A bright square on a plain ground. It drifts, or in an incident it leaps about."""
    path, rng = Path(path), np.random.default_rng(seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    ground, corner = rng.integers(40, 100, 3), rng.integers(0, _SIDE - _SQUARE, 2)
    with av.open(f"file:{path.absolute()}", "w") as container:
        stream = container.add_stream("libx264", rate=_FPS)
        stream.codec_context.width = stream.codec_context.height = _SIDE
        for _ in range(round(seconds * _FPS)):
            jump = 20 if incident else 1
            top, left = corner = (corner + rng.integers(-jump, jump + 1, 2)).clip(0, _SIDE - _SQUARE)
            picture = np.full((_SIDE, _SIDE, 3), ground, np.uint8)
            picture[top : top + _SQUARE, left : left + _SQUARE] = 230
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode(None))
    return path
