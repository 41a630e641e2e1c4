"""Graphs whose weights are inputs, and filling those in. Imports no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import safe_open

from oddframe.cache.keys import library_version
from oddframe_registry.pretrained import Pretrained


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
