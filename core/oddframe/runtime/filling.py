"""A shipped model's graphs from the weightless ones that ship for it, with no export."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import onnx

from oddframe.cache.keys import weights_digest
from oddframe.runtime.graphs import Graph
from oddframe.runtime.optimising import extractor_examples, first_line, optimise_and_store, source_stamps, store
from oddframe.runtime.precision import Offer
from oddframe.runtime.weightless import Backbone, add_weights, metadata_of
from oddframe.types.errors import OddframeError
from oddframe.types.features import FeatureSpec, Sampling
from oddframe_registry.bundle import Weights

if TYPE_CHECKING:
    from oddframe.interfaces.extractor import Extractor

log = logging.getLogger(__name__)

_HEAD_PREFIX = "scores.head."  # where a head lies in `ScoresAndLogits`, which is what is exported


def fill_backbone(shipped: Path, build: Callable[[], Extractor], offer: Offer, *, key: str, name: str) -> Graph | None:
    """Fill it from its pinned file and cache it. None if it is damaged, or is not what the module computes.

    The module is built, and torch imported, only under libraries that the graph has not been checked with.
    """
    try:
        model = onnx.load(shipped, load_external_data=False)
        metadata = metadata_of(model)
        backbone = Backbone.model_validate_json(metadata["backbone"])
        sampling = Sampling.model_validate_json(metadata["sampling"])
        module = None if backbone.verified else build()
        backbone.fill(model, backbone.pin.fetch()[0])
        onnx.helper.set_model_props(model, metadata | source_stamps())
        serialised = model.SerializeToString()
        del model  # as large as the weights
        graph, examples = Graph(serialised), extractor_examples(sampling)
        if module is not None:
            from oddframe.runtime.compiler import require_agreement

            if (module.sampling, module.features) != (sampling, FeatureSpec.model_validate_json(metadata["features"])):
                raise ValueError("the module has other inputs or outputs")
            require_agreement(graph, module, examples)
    except OddframeError:  # such as a failed download, which an export would only repeat
        raise
    except Exception as error:  # ONNX Runtime's errors share no base
        log.info("the shipped graph of %s is not used: %s", name, first_line(error))
        return None
    return optimise_and_store(serialised, graph, examples, key=key, name=name, precision=offer.taken_by(backbone))


def fill_head(shipped: Path, weights: Weights, *, key: str) -> Graph | None:
    """Fill it and cache it, if these are the weights that it was checked with. Others need `compile_head`'s check."""
    try:
        model = onnx.load(shipped, load_external_data=False)
        if (metadata := metadata_of(model)).get("checked_with") != weights_digest(weights):
            return None
        add_weights(model, {_HEAD_PREFIX + name: values for name, values in weights.items()})
        onnx.helper.set_model_props(model, metadata | source_stamps())
        graph = Graph(serialised := model.SerializeToString())
    except Exception as error:
        log.info("the head's shipped graph is not used: %s", first_line(error))
        return None
    store(key, serialised, graph.metadata)
    return graph
