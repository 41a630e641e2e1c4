"""BiLT's head, from "Three-Stage Deep Learning Framework for Video Surveillance" (Applied Sciences 14(1):408).

The paper gives the order of the layers but no widths, dropout rates or form of the relative embedding. Those, the
layer norm on the input and the `changes` option are ours; docs/papers.md lists each choice.
"""

from functools import partial
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from oddframe import core
from oddframe_plugins.bilt.layers import EncoderBlock, RecurrentStage, SelfAttention, absolute_positions


class BiLT(core.TemporalHead):
    class Config(core.Config):
        width: int = Field(default=128, ge=2, le=4096, multiple_of=2, description="Of the BiLSTM's output, and after.")
        heads: int = Field(default=8, ge=1, le=64, description="Attention heads, in both stages.")
        head_width: int = Field(default=16, ge=1, le=256)
        dropout: float = Field(default=0.2, ge=0, lt=1)
        positions: Literal["relative", "absolute"] = "relative"
        reach: int = Field(default=16, ge=1, le=4096, description="Steps further apart share one relative embedding.")
        changes: bool = Field(default=False, description="Add each feature's change since the last step (ours).")
        bilstm: bool = Field(default=True, description="Keep the second stage.")
        encoder: bool = Field(default=True, description="Keep the third stage.")
        reverse_padding: bool = Field(default=True, description="Fill a short window by playing it backwards.")

    config: Config

    def __init__(self, config: Config | None, context: core.HeadContext) -> None:
        super().__init__(config, context)
        config = self.config
        dim = context.features.dim * (2 if config.changes else 1)
        attention = partial(SelfAttention, config.width, config.heads, config.head_width)
        reach = config.reach if config.positions == "relative" else None
        self.norm = nn.LayerNorm(context.features.dim, elementwise_affine=False)
        self.recurrent = RecurrentStage(dim, config.width, attention()) if config.bilstm else None
        self.narrow = nn.Identity() if config.bilstm else nn.Linear(dim, config.width)
        self.encoder = EncoderBlock(config.width, config.dropout, attention(reach)) if config.encoder else None
        self.dropout = nn.Dropout(config.dropout)
        self.classifier = nn.Linear(config.width, len(context.labels))

    def forward(self, features: Tensor, mask: Tensor) -> core.HeadOutput:
        steps = features.mean(dim=2).masked_fill(~mask[..., None], 0)
        if self.config.reverse_padding:
            steps, mask = reverse_pad(steps, mask, self.context.window_steps)
        steps = self.norm(steps)
        if self.config.changes:
            steps = torch.cat([steps, changes(steps, mask)], dim=-1)
        steps = self.narrow(self.dropout(steps))
        if self.recurrent is not None:
            steps = self.recurrent(steps, mask)
        if self.encoder is not None:
            if self.config.positions == "absolute":
                steps = steps + absolute_positions(steps.shape[1], self.config.width, steps.device)
            steps = self.encoder(steps, mask)
        pooled = steps.masked_fill(~mask[..., None], -torch.inf).amax(dim=1)
        return core.HeadOutput(self.classifier(self.dropout(pooled)))


def changes(steps: Tensor, mask: Tensor) -> Tensor:
    """How far each normalised feature moved from the step before; the first step is compared with the second.

    A few hundred clips do not teach an LSTM to take differences, and it learns the scenes instead.
    """
    position = torch.arange(steps.shape[1], device=steps.device)
    neighbours = core.take_steps(steps, torch.minimum((position - 1).abs(), mask.sum(1, keepdim=True) - 1))
    return 4 * (steps - neighbours).abs() - 1  # about the mean and the spread of the features themselves


def reverse_pad(steps: Tensor, mask: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Extend each short window to `length` as section 4.1 does: 0 1 2 becomes 0 1 2 2 1 0 0 1.

    The length is the model's, not the batch's, so a window's score does not depend on its neighbours.
    """
    real = mask.sum(1, keepdim=True)
    position = torch.arange(max(length, int(steps.shape[1])), device=steps.device)
    phase = position % (2 * real)
    return core.take_steps(steps, torch.minimum(phase, 2 * real - 1 - phase)), position < real.clamp(min=length)
