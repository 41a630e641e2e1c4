"""A small convolutional network over a grid of cells, which also sees the steps before and after."""

import torch
from pydantic import Field
from torch import Tensor, nn

from oddframe import core


class GridConv(core.TemporalHead):
    """If a window leaves `config.reach` + 2 steps round those that it owns, scores do not depend on where it falls."""

    class Config(core.Config):
        width: int = Field(default=16, ge=1, le=256, description="Channels of the first layer; the last has 4 times.")
        reach: int = Field(default=3, ge=0, le=64, description="Steps on each side that a logit is averaged over.")
        velocity: bool = Field(default=False, description="The first two features are one: see only how steady it is.")
        dropout: float = Field(default=0.3, ge=0, lt=1)

    config: Config
    needs_grid = True

    def __init__(self, config: Config | None, context: core.HeadContext) -> None:
        super().__init__(config, context)
        width, self.reach = self.config.width, self.config.reach + 1 + self.config.velocity
        self.alone = nn.Sequential(*_layer(context.features.dim, width, stride=2), *_layer(width, 2 * width, stride=2))
        self.together = nn.Sequential(*_layer(4 * width, 2 * width), *_layer(2 * width, 4 * width))
        self.classifier = nn.Sequential(nn.Dropout(self.config.dropout), nn.Linear(8 * width, len(context.labels)))

    def forward(self, features: Tensor, mask: Tensor) -> core.HeadOutput:
        # Training leaves the padding out, which would skew BatchNorm. A graph needs sizes that no value decides.
        kept = mask if self.training else torch.ones_like(mask)
        rows = features[mask] if self.training else features.flatten(0, 1)
        row_of = kept.flatten().long().cumsum(0).view_as(mask) - 1
        position, last = torch.arange(mask.shape[1], device=mask.device), mask.sum(dim=1, keepdim=True) - 1
        own, before, after = (row_of.gather(1, torch.minimum((position + at).clamp(min=0), last)) for at in (0, -1, 1))
        before, after = (each[mask] if self.training else each.flatten() for each in (before, after))

        spec = self.context.features
        if self.config.velocity:  # walkers keep their direction and fighters do not, whichever it is
            now = rows[..., :2]
            steady = (now + now.index_select(0, before) + now.index_select(0, after)) / 3
            rows = torch.cat([_length(steady), _length(2 * (now - steady)), rows[..., 2:]], dim=-1)
        maps = self.alone(rows.reshape(-1, *spec.grid, spec.dim).permute(0, 3, 1, 2))
        around = (maps.index_select(0, before) + maps.index_select(0, after)) / 2
        maps = self.together(torch.cat([maps, around], dim=1)).flatten(2)
        logits = self.classifier(torch.cat([maps.mean(dim=2), 0.3 * maps.max(dim=2).values], dim=1))[own]

        real = mask.to(logits.dtype)[:, None]
        # Near an end the average moves inwards: over fewer steps it would be noisier, and the highest by chance.
        middles = torch.minimum(position.clamp(min=self.config.reach), last - self.config.reach)
        near = ((middles[..., None] - position).abs() <= self.config.reach) * real
        window = (real @ logits)[:, 0] / real.sum(dim=2)
        return core.HeadOutput(window, near @ logits / near.sum(dim=2, keepdim=True).clamp(min=1))


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(dim=-1, keepdim=True) + 1e-8).sqrt()


def _layer(inputs: int, outputs: int, *, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
