"""Real footage, changed as cameras and recorders change it. Pictures are grey, [N, H, W] from 0 to 255, 30 a second."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oddframe import core

FPS, SIZE = 30, (192, 144)


def pictures_of(path: Path, *, most_s: float = np.inf, size: tuple[int, int] = SIZE) -> Tensor:
    """The frame on show at each thirtieth of a second."""
    pictures: list[Tensor] = []
    for frame in core.read_video(path):
        if isinstance(frame, core.Gap) or frame.start_s >= most_s:
            break
        count = int(np.ceil(frame.end_s * FPS - 0.02)) - len(pictures)
        pictures += [torch.from_numpy(frame.to_array(size, grey=True)[..., 0])] * count if count else []
    return torch.stack(pictures)


def write(path: Path, pictures: Tensor, *, fps: int = FPS, quality: int = 20, height: int | None = None) -> Path:
    """As H.264, at `fps`, and scaled to `height` at 16:9 if that is given."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=fps, options={"preset": "veryfast", "crf": str(quality)})
        codec = stream.codec_context
        codec.width, codec.height = (height * 16 // 9, height) if height else (pictures.shape[2], pictures.shape[1])
        codec.thread_count = 1  # the same bytes on every machine
        for index, picture in enumerate(pictures[:: FPS // fps].float().round().clamp(0, 255).byte()):
            frame = av.VideoFrame.from_ndarray(picture.numpy(), format="gray")
            frame.pts, frame.time_base = index, Fraction(1, fps)
            container.mux(stream.encode(frame.reformat(codec.width, codec.height, "yuv420p", dst_color_range="MPEG")))
        container.mux(stream.encode(None))
    return path


def viewed(pictures: Tensor, reach: Tensor, centres: Tensor) -> Tensor:
    """Through a window that takes in `reach` [2] of the picture, round `centres` [N or 1, 2], both from -1 to 1.

    Past the picture's edge is its first frame, mirrored and still.
    """
    pictures = pictures.float()[:, None]
    transforms = torch.cat([reach.diag().expand(len(pictures), 2, 2), centres.expand(len(pictures), 2)[..., None]], 2)
    grid = functional.affine_grid(transforms.float(), list(pictures.shape), align_corners=False)
    still = functional.grid_sample(
        pictures[:1].expand_as(pictures), grid, padding_mode="reflection", align_corners=False
    )
    return (still + functional.grid_sample(pictures - pictures[:1], grid, align_corners=False))[:, 0]


def _from_the_middle(pictures: Tensor, rng: np.random.Generator, seconds: float) -> Tensor:
    """[N, 1, 1]: 0, then rising to 1 over about so long, from somewhere near the middle."""
    start = len(pictures) * rng.uniform(0.3, 0.6)
    return ((torch.arange(len(pictures)) - start) / max(1e-3, seconds * FPS)).clamp(0, 1)[:, None, None]


def _cut(pictures: Tensor, other: Tensor, rng: np.random.Generator) -> Tensor:
    return torch.cat([pictures[: len(pictures) // 2], other[: len(pictures) // 2]])


def _join(pictures: Tensor, other: Tensor, rng: np.random.Generator) -> Tensor:
    """The same camera, at another time."""
    return pictures.roll(len(pictures) // 2, dims=0)


def _frozen(pictures: Tensor, other: Tensor, rng: np.random.Generator) -> Tensor:
    order, first = torch.arange(len(pictures)), int(len(pictures) * rng.uniform(0.2, 0.4))
    order[first : first + len(pictures) // 3] = first
    return pictures[order]


def _lighting(pictures: Tensor, other: Tensor, rng: np.random.Generator) -> Tensor:
    """A lamp on one side goes on or off, at once or over a second."""
    side = torch.linspace(-1, 1, pictures.shape[2]) * rng.uniform(-0.5, 0.5) + rng.choice([-0.8, 0.6])
    return pictures * torch.exp(side * _from_the_middle(pictures, rng, rng.choice([0, 0.3, 1])))


def _night(pictures: Tensor, other: Tensor, rng: np.random.Generator) -> Tensor:
    """An infrared lamp lights the middle, tones change, and the sensor gets noisy."""
    down, across = (torch.linspace(-1, 1, size) for size in pictures.shape[1:])
    dark = 200 * (pictures / 255) ** 1.8 * (1 - 0.35 * (down[:, None] ** 2 + across**2)) + 15
    noise = torch.from_numpy(rng.standard_normal(pictures.shape, np.float32)) * rng.uniform(3, 7)
    return pictures.float().lerp(dark + noise, _from_the_middle(pictures, rng, 0))


def _pan(pictures: Tensor, other: Tensor, rng: np.random.Generator) -> Tensor:
    """Across half a view, in half a second to three."""
    done = _from_the_middle(pictures, rng, rng.uniform(0.5, 3))[:, 0]
    way = torch.tensor([rng.choice([-0.3, 0.3]), rng.uniform(-0.15, 0.15)])
    return viewed(pictures, torch.tensor([0.7, 0.7]), way * (2 * done - 1))


MISHAPS: dict[str, Callable[[Tensor, Tensor, np.random.Generator], Tensor]] = {
    "scene cut": _cut,
    "join between files": _join,
    "frozen picture": _frozen,
    "lighting change": _lighting,
    "day to night": _night,
    "pan": _pan,
}
"""What is no incident. Each takes some pictures, and another camera's."""


def varied(pictures: Tensor, rng: np.random.Generator) -> Tensor:
    """As another camera might have filmed much the same thing, for at most two and a bit seconds."""
    times = np.arange(rng.uniform(0, 3), len(pictures) - 1, np.exp(rng.uniform(-0.25, 0.2)))
    times = times[rng.integers(max(1, len(times) - 65)) :][:66:3]  # only the ten a second that are kept
    if rng.random() < 0.15:  # a recorder that keeps five to nine frames a second
        times -= times % (FPS / rng.uniform(5, 9))
    chosen = pictures[np.ascontiguousarray(times[:: rng.choice([1, -1], p=[0.7, 0.3])]).astype(int)].float()

    # A closer view keeps to where the most is happening.
    change = functional.adaptive_avg_pool2d(chosen.diff(dim=0).abs().mean(dim=0)[None], 16)[0] ** 3 + 1e-9
    busiest = torch.stack([change.sum(dim=axis) @ torch.linspace(-1, 1, 16) for axis in (0, 1)]) / change.sum()
    reach = torch.tensor(np.exp(rng.uniform(-0.45, 0.5) + rng.uniform(-0.17, 0.17) * np.array([1, -1])))
    room = (1 - reach).abs()
    centres = torch.where(reach < 1, busiest.clamp(-room, room), room * torch.tensor(rng.uniform(-1, 1, 2)))[None]
    if rng.random() < 0.25:  # a camera in someone's hand
        centres = centres + torch.tensor(rng.normal(rng.normal(0, [0.008, 0.003]), 0.004, (len(chosen), 2))).cumsum(0)
    seen = viewed(chosen, reach * torch.tensor([rng.choice([-1, 1]), 1]), centres).clamp(0, 255)
    noise = torch.from_numpy(rng.standard_normal(seen.shape[1:], np.float32)) * int(rng.choice([0, 0, 2, 5]))
    noises = torch.stack([noise.roll(tuple(rng.integers(0, 99, 2).tolist()), (0, 1)) for _ in seen])
    toned: Tensor = 255 * (seen / 255) ** np.exp(rng.uniform(-0.4, 0.4)) + noises
    return toned.clamp(0, 255).repeat_interleave(3, dim=0)
