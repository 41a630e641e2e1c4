"""A recipe's head, as a torch module and as the fastest thing that computes the same. Neither is made until needed."""

import json
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oddframe import __version__
from oddframe.detection.windows import Scorer, pad
from oddframe.discovery.catalog import installed
from oddframe.interfaces.labels import Labels
from oddframe.model.extractor import FrozenExtractor
from oddframe.recipe import Recipe
from oddframe.runtime.cache import cache_key
from oddframe.runtime.fingerprints import code_digest, weights_digest
from oddframe.runtime.graphs import Graph
from oddframe_registry.bundle import Weights

if TYPE_CHECKING:
    from oddframe.interfaces.head import TemporalHead


class Ready(NamedTuple):
    scorer: Scorer
    reach: int | None
    """The module's."""


class Head:
    """`weights` are the trained ones, or None for a head that is yet to be trained."""

    def __init__(self, recipe: Recipe, extractor: FrozenExtractor, labels: Labels, weights: Weights | None) -> None:
        self._recipe, self._extractor, self.labels = recipe, extractor, labels
        self._stored, self._device = weights, extractor.device
        self._scorers: dict[str, Ready] = {}

    @cached_property
    def module(self) -> TemporalHead:
        from oddframe.model.modules import build_head

        return build_head(self._recipe, self._extractor.features, self.labels.names, self._stored).to(self._device)

    @property
    def weights(self) -> Weights:
        """As they are now: a program may have changed the module since it was built."""
        if self._stored is not None and "module" not in vars(self):
            return self._stored
        from oddframe.model.modules import weights_of

        return weights_of(self.module)

    def cached_scorer(self) -> Ready | None:
        key = self.key()
        if key not in self._scorers and self._device == "cpu" and (graph := Graph.cached(key)):
            self._scorers = {key: Ready(graph, json.loads(graph.metadata["reach"]))}
        return self._scorers.get(key)

    def scorer(self) -> Ready:
        if scorer := self.cached_scorer():
            return scorer
        from oddframe.runtime.compiler import compile_module
        from oddframe.runtime.eager import Eager, StepScores

        key, module, graph = self.key(), StepScores(self.module, self.labels, boxes=True), None
        reach = self.module.reach
        if self._device == "cpu":
            name = f'the head "{self._recipe.head.name}"'
            metadata, axes = {"reach": json.dumps(reach)}, 1 if reach is None else 2
            graph = compile_module(module, self._examples(), key=key, name=name, metadata=metadata, free_axes=axes)
        self._scorers = {key: Ready(graph or Eager(module, self._device), reach)}
        return self._scorers[key]

    def key(self) -> str:
        part = self._recipe.head
        return cache_key(
            __version__,
            part.model_dump(mode="json"),
            code_digest(installed().package("head", part.name)),
            weights_digest(self.weights),
            self._extractor.features.model_dump(),
            vars(self.labels),
            self._recipe.window.steps,
        )

    def _examples(self) -> list[Any]:
        rng, steps, shape = np.random.default_rng(0), self._recipe.window.steps, self._extractor.features.shape
        batches = [[steps, 1], [(steps + 1) // 2, 1, steps], [steps]]
        batches += [] if self.module.reach is None else [[1], [2 * steps + 3, 2]]
        return [
            pad([rng.standard_normal((length, *shape), np.float32) for length in lengths], None) for lengths in batches
        ]
