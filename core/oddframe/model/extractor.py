"""A recipe's extractor, as a torch module and as the fastest thing that computes the same.

Neither form is made until it is needed, so a scan whose graphs are cached never imports torch.
"""

import copy
import logging
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from oddframe.cache.keys import cache_key, code_digest, dependencies_digest, library_version, weights_digest
from oddframe.discovery.catalog import installed
from oddframe.discovery.hooks import ComponentSpec, Kind
from oddframe.interfaces.dataset import Record
from oddframe.runtime.batching import Encoder, random_steps
from oddframe.runtime.graphs import Graph, GraphKey
from oddframe.runtime.precision import Precision, asked_precision, offer_for, require_near
from oddframe.types.errors import ConfigError
from oddframe.types.features import FeatureSpec, Sampling
from oddframe.types.machine import cores
from oddframe.types.recipe import Part, Recipe
from oddframe.video.inputs import FeatureFiles, Videos
from oddframe_registry.bundle import Weights
from oddframe_registry.manifest import TrainingData

if TYPE_CHECKING:
    from oddframe.interfaces.extractor import Extractor
    from oddframe.runtime.eager import Eager

log = logging.getLogger(__name__)

_GPU_BATCH_BYTES = 32 * 224 * 224 * 3
_CODE_BEFORE_FEATURES = tuple(
    f"oddframe.{name}" for name in ("types", "interfaces", "video", "runtime", "model", "pipeline.analyzers")
)


class FrozenExtractor:
    """`weights` are those that a bundle stored for it, or None to take what its constructor gives.

    `taught_by` is the data that those weights were trained on, if oddframe trained them.
    """

    def __init__(
        self,
        recipe: Recipe,
        weights: Weights | None,
        device: str,
        taught_by: TrainingData | None = None,
        precision: str | None = None,
    ) -> None:
        self._recipe, self._stored, self.device, self.taught_by = recipe, weights, device, taught_by
        self.asked_precision = asked_precision(precision)
        self._offer = offer_for(device, self.asked_precision)

    def __reduce__(self) -> tuple[Any, ...]:
        """Sessions and modules stay behind, and the copy makes its own. What was pinned stays pinned."""
        recipe = self._recipe.model_copy(update={"extractor": self.part}) if "module" in vars(self) else self._recipe
        return type(self), (recipe, self._stored, self.device, self.taught_by, self.asked_precision)

    def on(self, device: str) -> FrozenExtractor:
        """A copy with its options and weights pinned, so that another machine builds the same."""
        recipe = self._recipe.model_copy(update={"extractor": self.part})
        return FrozenExtractor(recipe, self.weights, device, self.taught_by, self.asked_precision)

    @cached_property
    def module(self) -> Extractor:
        from oddframe.model.modules import build_extractor

        return build_extractor(self._recipe, self._stored).to(self.device)

    @cached_property
    def lent(self) -> Extractor:
        """A copy for the program, so that no change to it reaches a cache under the original's key."""
        from oddframe.model.modules import build_extractor

        if self.module.pretrained:
            return copy.deepcopy(self.module)
        return build_extractor(self._recipe, self._stored, frozen=False).to(self.device)

    def to_train(self, recipe: Recipe) -> Extractor:
        """A new module with these weights, or with random ones from the seed of `recipe`.

        What its constructor froze stays as it is in training, BatchNorm's statistics included.
        """
        from oddframe.model.modules import build_extractor, hold_frozen_statistics

        module = build_extractor(recipe, self._stored, frozen=False)
        if (weights := list(module.parameters())) and not any(weight.requires_grad for weight in weights):
            log.warning('the extractor "%s" freezes all its weights, so only the head is trained', self.part.name)
        module.register_forward_pre_hook(hold_frozen_statistics)  # each epoch calls `train` on every layer
        return module

    @cached_property
    def inputs(self) -> Videos | FeatureFiles:
        """The kind of source that it takes."""
        if self.cached_graph:
            return Videos()
        from oddframe.interfaces.extractor import FeatureReader

        return FeatureFiles(self.module) if isinstance(self.module, FeatureReader) else Videos()

    def suited_to(self, records: Sequence[Record], fps: float | None) -> FrozenExtractor:
        """With the options that it leaves to the training data."""
        if (config := self.inputs.config_for(records, fps)) is None:
            return self
        recipe = self._recipe.model_copy(update={"extractor": self.part.as_built(config)})
        return FrozenExtractor(recipe, None, self.device, precision=self.asked_precision)

    @cached_property
    def part(self) -> Part:
        """Its name and options as a bundle records them."""
        if self._stored is not None:
            return self._recipe.extractor
        return self._recipe.extractor.as_built(self.module.config)

    @cached_property
    def weights(self) -> Weights:
        if self._stored is not None:
            return self._stored
        from oddframe.model.modules import weights_of

        return weights_of(self.module) if self.module.stores_weights else {}

    @cached_property
    def key(self) -> str:
        """A digest of what decides a video's features. It covers only the plugin file that defines the extractor, so
        editing a head keeps the cached features. The feature cache's probe catches edits to other files."""
        code = [code_digest(each) for each in (module_of("extractor", self.part), *_CODE_BEFORE_FEATURES)]
        return cache_key(self._settings, self._offer, code, library_version("av"))

    @cached_property
    def _settings(self) -> str:
        return cache_key(self.part.model_dump(), weights_digest(self.weights))

    @cached_property
    def cached_graph(self) -> Graph | None:
        """One that needs no export."""
        if self.device != "cpu":
            return None
        return Graph.find(self.graph_key) or self._filled()

    def _filled(self) -> Graph | None:
        if not ((shipped := self.weightless_key.shipped) and shipped.exists()):
            return None
        from oddframe.runtime.weightless import fill_backbone

        name = f'the extractor "{self.part.name}"'
        return fill_backbone(shipped, lambda: self.module, self._offer, key=self.graph_key.name, name=name)

    @property
    def features(self) -> FeatureSpec:
        return self.encoder.features if self.cached_graph else self.module.features

    @cached_property
    def encoder(self) -> Encoder:
        if not self.inputs.has_frames:
            raise ConfigError(
                "this model reads files of features, so it cannot watch a camera, and has nothing to extract"
            )
        if graph := self.cached_graph or self._compile():
            sampling = Sampling.model_validate_json(graph.metadata["sampling"])
            return Encoder(graph, sampling, FeatureSpec.model_validate_json(graph.metadata["features"]), cores())
        return Encoder(self._eager(), self.module.sampling, self.module.features, batch_bytes=_GPU_BATCH_BYTES)

    @property
    def precision(self) -> Precision:
        """What `encoder` runs in."""
        precision: Precision = getattr(self.inputs.has_frames and self.encoder.run, "precision", "float32")
        return precision

    def _eager(self) -> Eager:
        from oddframe.runtime.eager import Eager, HalfEager

        full = Eager(self.module, self.device)
        if self._offer.taken_by(self.module) == "float16":
            half, steps = HalfEager(self.module, self.device), random_steps(self.module.sampling, 2)
            try:
                require_near(half.unguarded(steps), full(steps), "float16")
            except (RuntimeError, ValueError) as error:
                log.warning('the extractor "%s" runs in float32, which is slower: %s', self.part.name, error)
            else:
                return half
        return full

    @property
    def code(self) -> str:
        """A digest of all the code that it may run."""
        return dependencies_digest(self.package)

    @property
    def package(self) -> str:
        return installed().package("extractor", self.part.name)

    @property
    def graph_key(self) -> GraphKey:
        return GraphKey.of(module_of("extractor", self.part), self._settings, self._offer)

    @property
    def weightless_key(self) -> GraphKey:
        return GraphKey.of(module_of("extractor", self.part), [self._settings, "weightless"])

    def _compile(self) -> Graph | None:
        if self.device != "cpu":
            return None
        from oddframe.runtime.compiler import compile_module
        from oddframe.runtime.rewrites import extractor_examples

        module = self.module
        log.info("compiling %s for this and later runs", module.features.space)
        return compile_module(
            module,
            extractor_examples(module.sampling),
            key=self.graph_key.name,
            name=f'the extractor "{self.part.name}"',
            metadata={"sampling": module.sampling.model_dump_json(), "features": module.features.model_dump_json()},
            precision=self._offer.taken_by(module),
        )


def module_of(kind: Kind, part: Part) -> str:
    """The name of the module that defines a component."""
    spec = installed().find(kind, part.name).spec
    assert isinstance(spec, ComponentSpec)
    return spec.target.partition(":")[0]
