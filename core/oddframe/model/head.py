"""A recipe's head, as a torch module and as the fastest thing that computes the same. Neither is made until needed."""

import json
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from oddframe.cache.keys import weights_digest
from oddframe.model.extractor import FrozenExtractor, module_of
from oddframe.model.windows import ScoreFunction
from oddframe.runtime.graphs import Graph, GraphKey
from oddframe.types.labels import Labels
from oddframe.types.recipe import Recipe
from oddframe_registry.bundle import Weights

if TYPE_CHECKING:
    from oddframe.interfaces.head import TemporalHead


class Ready(NamedTuple):
    scorer: ScoreFunction
    reach: int | None
    """The head's receptive field, as `TemporalHead.reach`."""


class Head:
    """`weights` are the trained ones, or None for a head that is yet to be trained."""

    def __init__(self, recipe: Recipe, extractor: FrozenExtractor, labels: Labels, weights: Weights | None) -> None:
        self._recipe, self._extractor, self.labels = recipe, extractor, labels
        self._stored, self._device = weights, extractor.device
        self._scorers: dict[GraphKey, Ready] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy makes its own module and session."""
        return type(self), (self._recipe, self._extractor, self.labels, self._stored)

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
        key = self.graph_key()
        if key not in self._scorers and self._device == "cpu" and (graph := Graph.find(key) or self._filled(key)):
            self._scorers = {key: Ready(graph, json.loads(graph.metadata["reach"]))}
        return self._scorers.get(key)

    def _filled(self, key: GraphKey) -> Graph | None:
        if not ((shipped := self.graph_key(weights=False).shipped) and shipped.exists()):
            return None
        from oddframe.runtime.weightless import fill_head

        return fill_head(shipped, self.weights, key=key.name)

    def scorer(self) -> Ready:
        if scorer := self.cached_scorer():
            return scorer
        from oddframe.runtime.compiler import compile_head
        from oddframe.runtime.eager import Eager, StepScores

        key, module, graph = self.graph_key(), StepScores(self.module, self.labels, boxes=True), None
        if self._device == "cpu":
            name = f'the head "{self._recipe.head.name}"'
            graph = compile_head(module, key=key.name, template=self.graph_key(weights=False), name=name)
        self._scorers = {key: Ready(graph or Eager(module, self._device), self.module.reach)}
        return self._scorers[key]

    def key(self) -> str:
        """Stands for its settings, its weights and all the code that it may run."""
        return self.graph_key().name

    def graph_key(self, *, weights: bool = True) -> GraphKey:
        part, features = self._recipe.head, self._extractor.features
        settings = [part.model_dump(mode="json"), features.model_dump(), vars(self.labels), self._recipe.window.steps]
        return GraphKey.of(module_of("head", part), [*settings, weights and weights_digest(self.weights)])
