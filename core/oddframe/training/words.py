"""Making a model from words, in place of training."""

from collections.abc import Sequence

import torch

from oddframe import __version__
from oddframe.discovery.catalog import installed
from oddframe.interfaces.head import TextHead
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.modules import build_head, packages_of, weights_of
from oddframe.types.errors import ConfigError
from oddframe.types.labels import NORMAL
from oddframe.types.recipe import Recipe
from oddframe_registry.bundle import Weights
from oddframe_registry.manifest import Manifest, TrainingData

_MOST_PROMPTS = 100
_LIMITS = "It was not trained or measured on any footage: it compares single frames with the words of its labels."


def described(recipe: Recipe, extractor: FrozenExtractor, prompts: Sequence[str]) -> tuple[Manifest, Weights]:
    """The manifest and the head's weights. Each prompt is a label."""
    labels = tuple(dict.fromkeys(" ".join(prompt.split()) for prompt in prompts))
    if not 1 <= len(labels) <= _MOST_PROMPTS:
        raise ConfigError(f"there are {len(labels)} prompts; give from 1 to {_MOST_PROMPTS}")
    for label in labels:
        if label.lower() == NORMAL or not any(map(str.isalnum, label)):
            raise ConfigError(f'"{label}" describes no incident; write something like "a car crash"')
    if not issubclass(installed().component("head", recipe.head.name), TextHead):
        raise ConfigError(f'the head "{recipe.head.name}" does not read words; the model siglip-find does')
    head = build_head(recipe, extractor.features, labels, None)
    assert isinstance(head, TextHead)
    with torch.no_grad():
        head.read(lambda texts: extractor.module.embed_text(texts).cpu())
    recipe = recipe.model_copy(update={"extractor": extractor.part, "head": recipe.head.as_built(head.config)})
    manifest = Manifest(
        oddframe_version=__version__,
        recipe=recipe.model_dump(mode="json"),
        packages=packages_of(recipe),
        labels=list(labels),
        thresholds=dict.fromkeys(labels, 0.5),
        data=TrainingData(name="Words alone", clips={}, groups=0, fingerprints=[]),
        metrics={},
        limits=_LIMITS,
    )
    return manifest, weights_of(head)
