"""What the checks share: assertions, recipes, and tiny videos to train on."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import av
import numpy as np
import safetensors.numpy
import torch
from torch import Tensor, nn

from oddframe.model.modules import seeded, weights_of
from oddframe.types.config import Component
from oddframe.types.recipe import Part, Recipe
from oddframe_registry.bundle import Weights

Options = Mapping[str, Any] | None


def require(holds: object, promise: str) -> None:
    if not holds:
        raise AssertionError(promise)


def require_same(got: Tensor, expected: Tensor, promise: str) -> None:
    """But for rounding, which a batch's size may change."""
    require(got.shape == expected.shape and (got - expected).abs().max() <= 1e-3 * expected.abs().max(), promise)


def recipe_with(kind: str, name: str, options: Options) -> Recipe:
    """Its other parts are never built."""
    parts = {other: {"name": ""} for other in ("extractor", "head")}
    return Recipe.parse(parts | {kind: {"name": name, **(options or {})}})


def as_stored(recipe: Recipe, kind: str, component: Component) -> Recipe:
    """As a bundle gives it back, but with another seed, so that whatever is random and not stored shows."""
    part = Part.model_validate_json(getattr(recipe, kind).as_built(component.config).model_dump_json())
    return recipe.model_copy(update={kind: part}).changed({"training.seed": recipe.training.seed + 1})


def stored_weights(module: nn.Module) -> Weights:
    return safetensors.numpy.load(safetensors.numpy.save(weights_of(module)))


def disturb(module: nn.Module) -> None:
    """As training would. A layer that starts at zero hides every fault before it."""
    with seeded(0), torch.no_grad():
        for weight in module.parameters():
            weight.add_(torch.randn_like(weight), alpha=0.2 * (weight[0].numel() ** -0.5 if weight.dim() > 1 else 1))


def require_gradients(output: Tensor, leaves: Iterable[tuple[str, Tensor]]) -> None:
    named = {name: leaf for name, leaf in leaves if leaf.requires_grad}
    require(output.requires_grad, "its output must have a gradient")
    with seeded(0):
        gradients = torch.autograd.grad(output, list(named.values()), torch.randn_like(output), allow_unused=True)
    for name, gradient in zip(named, gradients, strict=True):
        require(gradient is not None, f"no gradient reaches {name}")
        require(gradient.isfinite().all(), f"the gradient of {name} is not finite")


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
