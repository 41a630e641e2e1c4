"""Shipped graphs whose weights are inputs. Filling those in spares a first scan the export, and importing torch."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import safe_open

from oddframe.cache.keys import library_version, weights_digest
from oddframe.runtime.graphs import Graph, first_line, source_stamps, store_graph
from oddframe.runtime.precision import Offer
from oddframe.runtime.rewrites import extractor_examples, optimise_and_store
from oddframe.types.errors import OddframeError
from oddframe.types.features import FeatureSpec, Sampling
from oddframe_registry.bundle import Weights
from oddframe_registry.pretrained import Pretrained

if TYPE_CHECKING:
    from oddframe.interfaces.extractor import Extractor


log = logging.getLogger(__name__)

_HEAD_PREFIX = "scores.head."  # where a head lies in `ScoresAndLogits`, which is what is exported


class Backbone(BaseModel):
    """What a shipped graph of a pretrained network says of itself, under `backbone` in its metadata."""

    pin: Pretrained
    prefix: str
    """Before a tensor's name in the pinned file, this gives its name in the graph."""
    negligible: float
    """The module sets smaller weights to 0."""
    precisions: tuple[Literal["float16", "int8"], ...]
    precisions_on_request: tuple[Literal["float16", "int8"], ...]
    libraries: dict[str, str | None]
    """The versions under which the graph agreed with the module."""

    @property
    def verified(self) -> bool:
        """Whether the module would be built by those same versions."""
        return all(version and library_version(name) == version for name, version in self.libraries.items())

    def fill(self, model: onnx.ModelProto, pinned_file: Path) -> None:
        """In place. A linear layer's weight is stored transposed, as an export with weights has it and int8 needs."""
        graph = model.graph
        names = {each.name for each in graph.input[1:]}
        with safe_open(pinned_file, "numpy") as file:

            def read(name: str) -> NDArray[np.float32]:
                values: NDArray[np.float32] = file.get_tensor(name.removeprefix(self.prefix))
                values[np.abs(values) < self.negligible] = 0
                return values

            for node in [each for each in graph.node if each.op_type == "Transpose" and each.input[0] in names]:
                values = read(node.input[0]).transpose(onnx.helper.get_node_attr_value(node, "perm"))
                graph.initializer.append(onnx.numpy_helper.from_array(values, node.output[0]))
                graph.node.remove(node)
            used = names & {name for node in graph.node for name in node.input}
            add_weights(model, {name: read(name) for name in used})
        del graph.input[1:]


def add_weights(model: onnx.ModelProto, weights: Mapping[str, NDArray[Any]]) -> None:
    """In place, for the inputs of those names. ONNX Runtime folds whatever depends only on them, BatchNorm included."""
    inputs = model.graph.input
    for index in reversed(range(len(inputs))):
        if (name := inputs[index].name) in weights:
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights[name], name))
            del inputs[index]


def metadata_of(model: onnx.ModelProto) -> dict[str, str]:
    return {each.key: each.value for each in model.metadata_props}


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
    store_graph(key, serialised, graph.metadata)
    return graph
