"""A memory of what each cell of the picture usually does. A step scores by its cell that is least like any of it.

The footage need not be clean. It is divided into eight parts in time, and each is scored by those that are not its
neighbours. That sets the scale of the scores, and shows the steps that stand out, which are forgotten. So a one-off
incident, up to an eighth of the footage long, does not become normal.
"""

import itertools
from collections.abc import Iterator

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from oddframe import core

_PARTS = 8
_USUAL_PEAKS = slice(2, 5)  # of the parts' peaks in rising order; the three highest may be incidents
_STEEPNESS = 6.0  # logits for each e-fold of distance
_PENDING = 4  # times a part's size: how many new cells gather before its memory is chosen again


class Memory(core.NormalHead):
    class Config(core.Config):
        size: int = Field(default=512, ge=8, le=16_384, description="Cells remembered from each part of the footage.")
        weights: tuple[float, ...] = Field(default=(), description="Of each feature in a distance; by default all 1.")
        across: float = Field(default=0.1, ge=0, description="The distance that half the picture's width counts as.")
        down: float = Field(default=0.2, ge=0, description="And half its height, which is more: lower is nearer.")
        margin: float = Field(default=1.3, gt=0, description="A score of 0.5 is this many times a part's usual peak.")
        least: float = Field(default=0.2, gt=0, description="And at least this far from anything remembered.")

    config: Config
    needs_grid = True
    reach = 1
    memory: Tensor
    limit: Tensor
    positions: Tensor
    weights: Tensor

    def __init__(self, config: Config | None, context: core.HeadContext) -> None:
        super().__init__(config, context)
        config, (rows, columns), dim = self.config, context.features.grid, context.features.dim
        if len(config.weights) not in (0, dim):
            raise core.ConfigError(f"head.weights has {len(config.weights)} numbers, and a cell has {dim} features")
        axes = config.down * torch.linspace(-1, 1, rows), config.across * torch.linspace(-1, 1, columns)
        self.register_buffer("positions", torch.cartesian_prod(*axes), persistent=False)
        self.register_buffer("weights", torch.tensor(config.weights or [1.0] * dim), persistent=False)
        self.register_buffer("memory", torch.zeros(_PARTS, config.size, dim + 2))
        self.register_buffer("limit", torch.tensor(config.least))

    def learn(self, footage: core.Footage) -> None:
        if len(footage) < 2 * _PARTS:
            raise core.DataError(
                f"{len(footage)} steps of normal footage are too few; it takes {2 * _PARTS}, or about 5 s"
            )
        parts = [range(*ends) for ends in itertools.pairwise(len(footage) * at // _PARTS for at in range(_PARTS + 1))]

        def points(steps: range) -> Iterator[Tensor]:
            return (each for chunk in footage.chunks(steps) for each in self._points(chunk))

        for part, steps in enumerate(parts):
            self.memory[part] = _spread_out(points(steps), self.config.size)
        scores = []
        for part, steps in enumerate(parts):
            apart = self.memory[[other for other in range(_PARTS) if abs(other - part) > 1]]
            peaks = torch.stack([_distances(each, apart).max() for each in points(steps)])[None]
            scores.append(_lasting(peaks, torch.ones_like(peaks, dtype=torch.bool))[0])
        usual = torch.stack([own.max() for own in scores]).sort().values[_USUAL_PEAKS].mean()
        self.limit.copy_((self.config.margin * usual).clamp(min=self.config.least))

        kept = [functional.max_pool1d(own[None], 3, 1, 1)[0] < self.limit for own in scores]
        whole = max(range(_PARTS), key=lambda part: float(kept[part].float().mean()))
        for part, steps in enumerate(parts):
            if not kept[part].any():
                self.memory[part] = self.memory[whole]
            elif not kept[part].all():
                self.memory[part] = _spread_out(itertools.compress(points(steps), kept[part]), self.config.size)

    def forward(self, features: Tensor, mask: Tensor) -> core.HeadOutput:
        distances = _distances(self._points(features.masked_fill(~mask[..., None, None], 0)), self.memory)
        peaks = _lasting(distances.amax(dim=2), mask)[..., None]
        for_each_label = features.new_full([len(self.context.labels)], _STEEPNESS)
        steps, cells = (torch.log(each / self.limit) * for_each_label for each in (peaks, distances[..., None]))
        return core.HeadOutput(steps.masked_fill(~mask[..., None], -torch.inf).amax(dim=1), steps, cells)

    def _points(self, steps: Tensor) -> Tensor:
        """[..., P, D] to [..., P, D + 2]."""
        return torch.cat([steps * self.weights, torch.zeros_like(steps[..., :1]) + self.positions], dim=-1)


def _distances(points: Tensor, memory: Tensor) -> Tensor:
    """From each point to the nearest that is remembered. A part at a time, so that its distances fit in the cache."""
    lifted = torch.cat([points, torch.ones_like(points[..., :1])], dim=-1)
    nearest = [(lifted @ torch.cat([-2 * part, part.square().sum(1, keepdim=True)], 1).T).amin(-1) for part in memory]
    return (torch.stack(nearest).amin(dim=0) + points.square().sum(dim=-1)).clamp(min=1e-4).sqrt()


def _lasting(values: Tensor, mask: Tensor) -> Tensor:
    """[B, L]: the geometric mean of the lower two among each value and its neighbours. One step is only a glitch."""
    position, last = torch.arange(mask.shape[1], device=mask.device), mask.sum(dim=1, keepdim=True) - 1
    three = torch.stack(
        [values.gather(1, (last - (last - (position + at).abs()).abs()).clamp(min=0)) for at in (-1, 0, 1)]
    ).log()
    return ((three.sum(dim=0) - three.amax(dim=0)) / 2).exp()


def _spread_out(steps: Iterator[Tensor], count: int) -> Tensor:
    """`count` of the steps' points, with none of the others far from them. It holds only a few times that many."""
    kept, radius = _farthest(next(steps), count)
    pending = kept[:0]
    for points in steps:
        pending = torch.cat([pending, points[_distances(points, kept[None]) > radius]])
        if len(pending) > _PENDING * count:
            (kept, radius), pending = _farthest(torch.cat([kept, pending]), count), kept[:0]
    return _farthest(torch.cat([kept, pending]), count)[0]


def _farthest(points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each is the farthest from those before it (Gonzalez 1985). Also how far the next would be."""
    lengths = points.square().sum(dim=1)
    chosen, squares = [], torch.full_like(lengths, torch.inf)
    for _ in range(count):
        chosen.append(at := int(squares.argmax()))
        torch.minimum(squares, torch.addmv(lengths + lengths[at], points, points[at], alpha=-2), out=squares)
    return points[chosen], squares.max().clamp(min=2e-4).sqrt()
