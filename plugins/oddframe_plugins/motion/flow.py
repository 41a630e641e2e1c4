"""Optical flow between pairs of small grey pictures [N, 1, H, W], by Lucas and Kanade's method on a pyramid.

It is plain tensor arithmetic, so it traces into the same graph as a network would. Shifts are in pixels, x first.
"""

import torch
from torch import Tensor
from torch.nn import functional

# Each level's shrinking, and its iterations.
_CAMERA_LEVELS = ((8, 3), (4, 2), (2, 2))
_FLOW_LEVELS = ((4, 3), (2, 2), (1, 1))
_DAMPING = 2e-4  # the squared gradient below which a pixel has too little texture to move
_PATCH = 5


def levelled(pictures: Tensor) -> Tensor:
    """From 0..255 to about -0.5..0.5, whatever the exposure. A nearly blank picture is not blown up into noise."""
    centred = pictures - pictures.mean(dim=(2, 3), keepdim=True)
    return centred * (0.2 / (centred.abs().mean(dim=(2, 3), keepdim=True) + 8))


def gradients(maps: Tensor) -> tuple[Tensor, Tensor]:
    padded = functional.pad(maps, (1, 1, 1, 1), mode="replicate") / 2
    return padded[:, :, 1:-1, 2:] - padded[:, :, 1:-1, :-2], padded[:, :, 2:, 1:-1] - padded[:, :, :-2, 1:-1]


def blurred(maps: Tensor, side: int) -> Tensor:
    """The mean of each square, with zeros outside."""
    channels = int(maps.shape[1])
    kernel = torch.full((channels, 1, side, side), 1 / side**2, device=maps.device)
    return functional.conv2d(maps, kernel, padding=side // 2, groups=channels)


def warped(maps: Tensor, shifts: Tensor) -> Tensor:
    """What is `shifts` [N, 2, H, W] away from each pixel. Past an edge, that is the edge.

    It equals `grid_sample`, which takes twice as long in a graph.
    """
    channels, height, width = map(int, maps.shape[1:])
    across, down = _targets(maps, shifts)
    across, down = across.clamp(0, width - 1), down.clamp(0, height - 1)
    left, top = across.floor().clamp(max=width - 2), down.floor().clamp(max=height - 2)
    corner = (top * width + left).long().reshape(-1, 1, height * width).expand(-1, channels, -1)
    flat = maps.flatten(2)
    first, second, third, fourth = (
        flat[..., at:].gather(2, corner).reshape(-1, channels, height, width) for at in (0, 1, width, width + 1)
    )
    across, down = across - left, down - top
    upper, lower = first + across * (second - first), third + across * (fourth - third)
    return upper + down * (lower - upper)


def shifted(maps: Tensor, shift: Tensor) -> Tensor:
    """`warped` for one shift [N, 2, 1, 1] of the whole picture, which makes it two matrix products."""
    height, width = map(int, maps.shape[2:])
    across, down = _targets(maps, shift)
    columns = across.clamp(0, width - 1) - torch.arange(width, device=maps.device)[:, None]
    rows = down.clamp(0, height - 1) - torch.arange(height, device=maps.device)
    return (1 - rows.abs()).relu() @ maps @ (1 - columns.abs()).relu()


def _targets(maps: Tensor, shifts: Tensor) -> tuple[Tensor, Tensor]:
    """The column and the row that each pixel goes to. Apart, since arithmetic on pairs does not vectorise."""
    across, down = (torch.arange(int(size), device=maps.device) for size in (maps.shape[3], maps.shape[2]))
    return across + shifts[:, :1], down[:, None] + shifts[:, 1:]


def steadied(before: Tensor, after: Tensor) -> Tensor:
    """`after`, without the camera's pan, shake or change of exposure. What came into view is as it was `before`."""
    shift = _camera_shift(before, after)
    across, down = _targets(before, shift)
    height, width = map(int, before.shape[2:])
    seen = ((across - (width - 1) / 2).abs() < width / 2) & ((down - (height - 1) / 2).abs() < height / 2)
    moved = torch.where(seen, _exposed_like(before, shifted(after, shift)), before)
    after = _exposed_like(before, after)
    # A fixed camera is left alone: interpolating blurs, and a crowd can pass for a pan.
    misfit, own_misfit = (_mean((each - before).abs().clamp(max=0.05)) for each in (moved, after))
    return torch.where(misfit < 0.9 * own_misfit, moved, after)


def _exposed_like(before: Tensor, after: Tensor) -> Tensor:
    """`after`, with the mean and the contrast of `before` over the pixels where the two agree."""
    first, second = _shrunk(before, 2), _shrunk(after, 2)
    gain, offset = torch.ones_like(first[:, :, :1, :1]), torch.zeros_like(first[:, :, :1, :1])
    for _ in range(3):
        weight = _agreement(gain * second + offset - first)
        weight = weight / _mean(weight)
        means = _mean(weight * first), _mean(weight * second)
        spreads = (
            _mean(weight * (each - mean).abs()) + 1e-3 for each, mean in zip((first, second), means, strict=True)
        )
        gain = torch.div(*spreads)
        offset = means[0] - gain * means[1]
    return gain * after + offset


def _agreement(error: Tensor) -> Tensor:
    """From 1 down towards 0, as a pixel's error outgrows the picture's."""
    return 1 / (1 + (error / (_mean(error.abs()) + 0.002)).square())


def _camera_shift(before: Tensor, after: Tensor) -> Tensor:
    """The one shift that fits most of the picture. Pixels that fit it badly, or have strong edges, weigh less."""
    shift = torch.zeros_like(before[:, :, :1, :1]).repeat(1, 2, 1, 1)
    for shrink, iterations in _CAMERA_LEVELS:
        first, second = _shrunk(before, shrink), _shrunk(after, shrink)
        across, down = gradients(first)
        evenly = 1 / (across * across + down * down + 0.002)
        for _ in range(iterations):
            error = shifted(second, shift / shrink) - first
            error = error - _mean(error)
            weight = evenly * _agreement(error)
            by_x, by_y = weight * across, weight * down
            tensor = _mean(by_x * across) + 1e-3, _mean(by_x * down), _mean(by_y * down) + 1e-3
            shift = shift - shrink * _solved(*tensor, _mean(by_x * error), _mean(by_y * error))
    return shift


def flow(before: Tensor, after: Tensor) -> Tensor:
    """[N, 2, H, W]: where each pixel of `before` is in `after`."""
    shifts = torch.zeros_like(_shrunk(before, 2 * _FLOW_LEVELS[0][0])).repeat(1, 2, 1, 1)
    for shrink, iterations in _FLOW_LEVELS:
        first, second = _shrunk(before, shrink), _shrunk(after, shrink)
        shifts = 2 * functional.interpolate(shifts, scale_factor=2.0, mode="bilinear")
        across, down = gradients(first)
        xx, xy, yy = blurred(torch.cat([across * across, across * down, down * down], dim=1), _PATCH).split(1, dim=1)
        xx, yy = xx + _DAMPING, yy + _DAMPING
        for _ in range(iterations):
            explained = across * shifts[:, :1] + down * shifts[:, 1:] - (warped(second, shifts) - first)
            pull = blurred(torch.cat([across * explained, down * explained], dim=1), _PATCH)
            shifts = _solved(xx, xy, yy, *(pull + 0.7 * _DAMPING * shifts).split(1, dim=1))
    return shifts


def likeness(before: Tensor, after: Tensor) -> Tensor:
    """[N, 1, 1, 1]: the correlation of two pictures' edges, which is about 0 across a cut."""
    first, second = (torch.cat(gradients(_shrunk(each, 2)), dim=1) for each in (before, after))
    return _mean(first * second) * (_mean(first * first) * _mean(second * second) + 1e-12).rsqrt()


def _solved(xx: Tensor, xy: Tensor, yy: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return torch.cat([yy * x - xy * y, xx * y - xy * x], dim=1) / (xx * yy - xy * xy)


def _shrunk(maps: Tensor, times: int) -> Tensor:
    return maps if times == 1 else functional.avg_pool2d(maps, times)


def _mean(maps: Tensor) -> Tensor:
    return maps.mean(dim=(1, 2, 3), keepdim=True)
