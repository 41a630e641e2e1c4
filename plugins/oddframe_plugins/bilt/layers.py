"""The layers of BiLT's second and third stages. Each takes steps [B, L, W] and a mask [B, L] of the real ones."""

import itertools

import torch
from torch import Tensor, nn

from oddframe import core


class SelfAttention(nn.Module):
    """Multi-head attention. With a `reach`, keys carry a learned embedding of their distance (Shaw et al. 2018).

    A head's width is set apart from the model's, so that any number of heads can be tried (Table 6 has 12).
    """

    def __init__(self, width: int, heads: int, head_width: int, reach: int | None = None) -> None:
        super().__init__()
        self.heads, self.head_width, self.reach = heads, head_width, reach or 0
        self.project_in = nn.Linear(width, 3 * heads * head_width)
        self.project_out = nn.Linear(heads * head_width, width)
        self.distances = nn.Embedding(2 * reach + 1, head_width) if reach else None

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        length = steps.shape[1]
        projected = self.project_in(steps).view(-1, length, 3, self.heads, self.head_width)
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind()
        affinity = query @ key.transpose(-1, -2)
        if self.distances is not None:
            position = torch.arange(length, device=steps.device)
            distance = (position[None] - position[:, None]).clamp(-self.reach, self.reach) + self.reach
            affinity = affinity + torch.einsum("bhqd,qkd->bhqk", query, self.distances(distance))
        affinity = (affinity * self.head_width**-0.5).masked_fill(~mask[:, None, None], -torch.inf)
        attended: Tensor = self.project_out((affinity.softmax(-1) @ value).transpose(1, 2).flatten(2))
        return attended


class RecurrentStage(nn.Module):
    """The second stage (section 3.2.2): a BiLSTM, then attention with a residual sum and layer norm."""

    def __init__(self, dim: int, width: int, attention: SelfAttention) -> None:
        super().__init__()
        self.forwards = core.recurrent_layer(nn.LSTM, dim, width // 2)
        self.backwards = core.recurrent_layer(nn.LSTM, dim, width // 2)
        self.attention = attention
        self.norm = nn.LayerNorm(width)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        steps = core.both_ways(self.forwards, self.backwards, steps, mask)
        mixed: Tensor = self.norm(steps + self.attention(steps, mask))
        return mixed


class EncoderBlock(nn.Module):
    """The third stage's modified Transformer encoder (section 3.2.4)."""

    def __init__(self, width: int, dropout: float, attention: SelfAttention) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.attention = attention
        self.first_projection = _dense_layers([width, 2 * width, 2 * width, 2 * width, width], dropout)
        self.projection_norm = nn.LayerNorm(width)
        self.second_projection = _dense_layers([width, width, width], dropout)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        steps = steps + self.attention(self.attention_norm(steps), mask)
        encoded: Tensor = self.second_projection(self.projection_norm(steps + self.first_projection(steps)))
        return encoded


def _dense_layers(widths: list[int], dropout: float) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise(widths):
        layers += [nn.Linear(before, after), nn.GELU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers[:-2])


def absolute_positions(length: int, width: int, device: torch.device) -> Tensor:
    """The sines and cosines of Vaswani et al. 2017, [L, W]."""
    rates = 1e-4 ** (torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(length, device=device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
