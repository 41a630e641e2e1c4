"""SigLIP-base, from "Sigmoid Loss for Language Image Pre-Training" (Zhai et al. 2023).

It sees two views of each step: the whole picture, and a closer one of where the most is moving. At its 224 pixels the
people in a camera's whole picture are often too small to make out.
"""

import re
from collections.abc import Sequence
from typing import Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from oddframe import core

WEIGHTS = core.Pretrained(
    repo="google/siglip-base-patch16-224",
    commit="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    sha256="2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
)
_SIDE = 224
_TOKENS, _PADDING = 64, 1  # it was trained on texts padded to this length, with the end mark


class Siglip(core.Extractor):
    class Config(core.Config):
        fps: float = Field(default=1.0, gt=0, le=60, description="Steps in each second of video.")

    stores_weights = False
    precisions = ("float16",)
    precisions_on_request = ("int8",)

    def __init__(self, config: Config | None = None) -> None:
        super().__init__(config)
        self.network = _both_towers().vision_model
        self.sampling = core.Sampling(
            width=2 * _SIDE, height=2 * _SIDE, stride_s=1 / self.config.fps, frames=2, spacing_s=0.4
        )
        self.features = core.FeatureSpec(dim=768, space=WEIGHTS.repo, grid=(1, 2), text_aligned=True)

    def forward(self, steps: Tensor) -> Tensor:
        first, second = (steps[:, at].permute(0, 3, 1, 2).float() / 127.5 - 1 for at in (0, 1))
        with torch.autocast(steps.device.type, enabled=False):  # fourth powers of small changes vanish in float16
            views = torch.stack([functional.avg_pool2d(first, 2), _closer(first, second)], dim=1).flatten(0, 1)
        pooled = self.network(pixel_values=views).pooler_output.float()
        return functional.normalize(pooled, dim=1).reshape(-1, 2, self.features.dim)

    def embed_text(self, texts: Sequence[str]) -> Tensor:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(WEIGHTS.beside("tokenizer.json")))
        tokens = [encoded.ids for encoded in tokenizer.encode_batch(list(texts))]
        for text, ids in zip(texts, tokens, strict=True):
            if len(ids) > _TOKENS or not re.search("[A-Za-z]", text):
                raise core.ConfigError(f'SigLIP cannot read "{text}"; describe it in English, in at most 40 words')
        padded, tower = (
            torch.tensor([ids + [_PADDING] * (_TOKENS - len(ids)) for ids in tokens]),
            _both_towers().text_model,
        )
        with torch.no_grad():
            return functional.normalize(
                torch.cat([tower(input_ids=some).pooler_output for some in padded.split(32)]), dim=1
            )


def _closer(first: Tensor, second: Tensor) -> Tensor:
    """The half of `second`, each way, that is centred on the most change; the middle if there is none."""
    change = functional.avg_pool2d((second - first).abs().mean(dim=1, keepdim=True), 16)
    weight = functional.avg_pool2d(change, 5, 1, 2)[:, 0] ** 4 + 1e-12
    cells, pixels = (torch.linspace(-1, 1, count, device=first.device) for count in (2 * _SIDE // 16, _SIDE))
    centres = (weight.sum(dim=axis) @ cells / weight.sum(dim=(1, 2)) for axis in (1, 2))
    across, down = (centre.clamp(-0.5, 0.5)[:, None] + pixels / 2 for centre in centres)
    grid = torch.stack([across[:, None].expand(-1, _SIDE, -1), down[:, :, None].expand(-1, -1, _SIDE)], dim=-1)
    return functional.grid_sample(second, grid, align_corners=True)


def _both_towers() -> Any:
    """The file is mapped, so the tower that is not used costs nothing."""
    try:
        from transformers import SiglipConfig, SiglipModel
        from transformers.utils import logging
    except ImportError as error:
        raise core.PluginError(f"SigLIP needs oddframe's extra `find`, as in pip install '.[find]': {error}") from error
    logging.disable_progress_bar()
    config = SiglipConfig(text_config={"bos_token_id": None, "eos_token_id": None})  # the defaults are CLIP's
    return SiglipModel.from_pretrained(WEIGHTS.fetch()[0].parent, config=config, use_safetensors=True).eval()
