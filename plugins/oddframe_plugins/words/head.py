"""Scores a step by how much better a label's words describe it than those of any ordinary scene do.

A step has the score of its best cell or view, and a window the mean of its steps'.
"""

from collections.abc import Callable, Sequence

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from oddframe import core
from oddframe_plugins.words.prompts import ORDINARY, TEMPLATES, phrases_for

_SAME = 0.97  # the cosine from which a prompt and an ordinary scene say the same


class Prompts(core.TextHead):
    class Config(core.Config):
        ordinary: tuple[str, ...] = Field(default=ORDINARY, min_length=2, max_length=256, description="Normal scenes.")
        scale: float = Field(default=100.0, gt=0, description="Logits for each unit of cosine similarity.")
        margin: float = Field(default=2.0, description="Logits by which a label must beat them to score 0.5.")

    config: Config
    wanted: Tensor
    ordinary: Tensor
    excused: Tensor

    def __init__(self, config: Config | None, context: core.HeadContext) -> None:
        super().__init__(config, context)
        self.register_buffer("wanted", torch.zeros(len(context.labels), context.features.dim))
        self.register_buffer("ordinary", torch.zeros(len(self.config.ordinary), context.features.dim))
        self.register_buffer("excused", torch.zeros(len(context.labels), len(self.config.ordinary)))

    def read(self, embed: Callable[[Sequence[str]], Tensor]) -> None:
        sets = [*map(phrases_for, self.context.labels), *((scene,) for scene in self.config.ordinary)]
        texts = [[template.format(phrase) for phrase in phrases for template in TEMPLATES] for phrases in sets]
        embedded = embed([text for own in texts for text in own]).split(list(map(len, texts)))
        means = functional.normalize(torch.stack([own.mean(dim=0) for own in embedded]), dim=1)
        self.wanted.copy_(means[: len(self.wanted)])
        self.ordinary.copy_(means[len(self.wanted) :])
        # Someone may be looking for "people walking", which could never beat itself.
        self.excused.copy_(-1e4 * (self.wanted @ self.ordinary.T > _SAME))

    def forward(self, features: Tensor, mask: Tensor) -> core.HeadOutput:
        steps = self.config.scale * functional.normalize(features.masked_fill(~mask[..., None, None], 0), dim=-1)
        rivals = ((steps @ self.ordinary.T)[..., None, :] + self.excused).logsumexp(dim=-1)
        logits = (steps @ self.wanted.T - rivals).amax(dim=2) - self.config.margin
        return core.HeadOutput((logits * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True))
