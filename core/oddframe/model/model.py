"""A model at one moment: a recipe, its extractor, its head, and the stored weights that still fit them."""

import json
import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from oddframe.cache.keys import cache_key, weights_digest
from oddframe.discovery.catalog import installed
from oddframe.model.extractor import FrozenExtractor, module_of
from oddframe.model.windows import ScoreFunction
from oddframe.runtime.graphs import Graph, GraphKey
from oddframe.types.errors import ConfigError, NotTrainedError
from oddframe.types.labels import Labels
from oddframe.types.recipe import LearnsFrom, Recipe
from oddframe_registry.bundle import Bundle, Weights
from oddframe_registry.manifest import Manifest

if TYPE_CHECKING:
    from oddframe.interfaces.head import TemporalHead


log = logging.getLogger(__name__)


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


Metrics = dict[str, dict[str, float | None]]

_DEFAULT_THRESHOLD = 0.5  # a logit of 0
_EDITED = "Its weights were changed after it learned from the data above, and its accuracy has not been measured since."


@dataclass(frozen=True, eq=False)
class Model:
    """Fitting and calibrating each make a new one, so a step that fails changes nothing."""

    name: str
    recipe: Recipe
    extractor: FrozenExtractor
    head: Head
    stored: Bundle | None
    """The head that was last trained, and how. If its options have changed since, it serves only to fine-tune."""
    trained: bool

    @classmethod
    def of(cls, name: str, recipe: Recipe, bundle: Bundle | None, device: str, precision: str | None = None) -> Self:
        weights, taught_by, stored, trained = None, None, None, False
        if bundle:
            manifest, before = bundle.manifest, Recipe.parse(bundle.manifest.recipe)
            same_extractor = before.extractor.name == recipe.extractor.name
            # What an extractor has learned still holds at another rate or size.
            taught_by = manifest.data if manifest.extractor_trained and same_extractor else None
            if taught_by or before.extractor == recipe.extractor:
                weights = _under("extractor.", bundle.weights)
            if same_extractor and before.head.name == recipe.head.name:
                metrics = _metrics_under(recipe, manifest.metrics, before)
                stored = Bundle(manifest.model_copy(update={"metrics": metrics}), _under("head.", bundle.weights))
            trained = _trained_for(before) == _trained_for(recipe)
        extractor = FrozenExtractor(recipe, weights, device, taught_by, precision)
        return cls(name, recipe, extractor, _head(recipe, extractor, stored if trained else None), stored, trained)

    @property
    def manifest(self) -> Manifest:
        """Raises `NotTrainedError` if it has none."""
        if not (self.trained and self.stored):
            raise NotTrainedError(what_it_needs(self.name, self.recipe))
        return self.stored.manifest

    @property
    def thresholds(self) -> dict[str, float]:
        return {label: self.manifest.thresholds[label] for label in self.manifest.labels}

    def thresholds_with(self, threshold: float | None) -> dict[str, float]:
        """Its own, or this one for every label."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise ConfigError(f"the threshold is {threshold:g}; it must be between 0 and 1")
        return {label: own if threshold is None else threshold for label, own in self.thresholds.items()}

    @cached_property
    def id(self) -> str:
        """Its part in the ids of its events. It is the same in any folder, on any machine and in any release."""
        return cache_key(Path(self.name).name, self.head.labels.names, weights_digest(self.head.weights))

    @property
    def packages(self) -> list[str]:
        """Those whose code it runs."""
        return [self.extractor.package, installed().package("head", self.recipe.head.name)]

    def with_extractor(self, extractor: FrozenExtractor) -> Self:
        """The same head, on that extractor's device."""
        return replace(self, extractor=extractor, head=_head(self.recipe, extractor, self.stored))

    def with_head(self, manifest: Manifest, weights: Weights, extractor: FrozenExtractor | None = None) -> Self:
        recipe, extractor, stored = (
            Recipe.parse(manifest.recipe),
            extractor or self.extractor,
            Bundle(manifest, weights),
        )
        return type(self)(self.name, recipe, extractor, _head(recipe, extractor, stored), stored, trained=True)

    def with_manifest(self, manifest: Manifest) -> Self:
        """The same head, with other thresholds, metrics or credits."""
        return replace(self, stored=Bundle(manifest, self.head.weights))

    def with_edited_head(self, weights: Weights) -> Self:
        """Nothing that was measured or chosen for the old weights holds for these. The data's credit is still owed."""
        thresholds = dict.fromkeys(self.manifest.labels, _DEFAULT_THRESHOLD)
        manifest = self.manifest.model_copy(update={"thresholds": thresholds, "metrics": {}, "limits": _EDITED})
        stored = Bundle(manifest, weights)
        return replace(self, head=_head(self.recipe, self.extractor, stored), stored=stored)

    def start(self) -> Bundle | None:
        """The trained head to fine-tune, if the recipe asks for that."""
        if not self.recipe.training.fine_tune:
            return None
        if self.stored is None:
            log.warning("there is no trained head to fine-tune, so training starts from random weights")
        return Bundle(self.manifest, self.head.weights) if self.trained else self.stored

    def bundle(self) -> Bundle:
        # The loss and the training settings stay those that the weights came from.
        recipe = self.manifest.recipe | self.recipe.model_dump(mode="json", include={"window", "events"})
        weights = {f"extractor.{name}": values for name, values in self.extractor.weights.items()}
        weights |= {f"head.{name}": values for name, values in self.head.weights.items()}
        return Bundle(self.manifest.model_copy(update={"recipe": recipe}), weights)

    def check(self) -> None:
        """Raise if it cannot be built. With cached graphs it has been built before, so torch is not imported."""
        if not (self.trained and self.extractor.cached_graph and self.head.cached_scorer()):
            from oddframe.model.modules import configured

            configured("head", self.recipe.head)  # before the extractor, which may be a long download
            if not self.trained and self.recipe.loss:
                configured("loss", self.recipe.loss)
            _ = self.head.module


def threshold_free(metrics: Metrics) -> Metrics:
    """The metrics that follow from the scores alone, whatever turns those into events."""
    kept = {
        how: {name: value for name, value in measured.items() if "auc" in name or "average_precision" in name}
        for how, measured in metrics.items()
    }
    return {how: measured for how, measured in kept.items() if measured}


def _metrics_under(recipe: Recipe, metrics: Metrics, measured_with: Recipe) -> Metrics:
    """Those that still hold under `recipe`."""
    if recipe.window != measured_with.window:
        return {}
    return metrics if recipe.events == measured_with.events else threshold_free(metrics)


def _head(recipe: Recipe, extractor: FrozenExtractor, trained: Bundle | None) -> Head:
    if trained is None:
        return Head(recipe, extractor, Labels(("incident",), recipe.labels.exclusive), None)
    labels = Labels(tuple(trained.manifest.labels), recipe.labels.exclusive, trained.manifest.has_normal)
    return Head(recipe, extractor, labels, trained.weights)


def _trained_for(recipe: Recipe) -> tuple[object, ...]:
    """The settings that a head's weights depend on."""
    return recipe.extractor, recipe.head, recipe.labels, recipe.window.steps


def _under(prefix: str, weights: Weights) -> Weights:
    return {name.removeprefix(prefix): values for name, values in weights.items() if name.startswith(prefix)}


def learns_from(recipe: Recipe) -> LearnsFrom:
    """What its head declares. Asking imports torch."""
    declared: LearnsFrom = installed().component("head", recipe.head.name).learns_from
    return declared


def what_it_needs(name: str, recipe: Recipe) -> str:
    """Why an untrained model gives no scores, and what to do about it."""
    train, needs = f"`oddframe train {name} DATA --out DIR`", learns_from(recipe)
    if needs == "words":
        return f'"{name}" needs words: `--find TEXT`, or `detector.find(TEXTS)` in Python.'
    if needs == "normal footage":
        return f'"{name}" needs normal footage: `--normal PATH`, {train}, or `detector.fit_normal(PATHS)` in Python.'
    return (
        f'"{name}" has no trained head, so it gives no scores. Train one with {train}, '
        "or with `detector.fit(DATA)` in Python."
    )
