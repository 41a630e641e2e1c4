"""Replacing nodes of an exported graph by others."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper


class Editor:
    """Changes a model in place. Tensors go by their names."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self._added: list[onnx.NodeProto] = []
        self._names: Any = iter(())

    def weight(self, name: str) -> NDArray[Any] | None:
        """None for a tensor that is computed."""
        return numpy_helper.to_array(self._weights[name]) if name in self._weights else None

    def add(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """A new node's output. An input that is not a name is a constant."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output: str = next(self._names)
        self._added.append(node := helper.make_node(operator, names, [output], output, **attributes))
        if node.domain and all(known.domain != node.domain for known in self._model.opset_import):
            self._model.opset_import.append(helper.make_opsetid(node.domain, 1))
        return output

    def replace(self, operator: str, build: Callable[[onnx.NodeProto, dict[str, Any]], str | None]) -> int:
        """`build` gets each such node and its attributes, and adds what stands for it or gives None. How many did."""
        graph, count = self._model.graph, 0
        self._added = []
        for node in list(graph.node):
            self._names = (f"{node.output[0]}/{index}" for index in itertools.count())
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            if node.op_type == operator and (output := build(node, attributes)):
                self._added.append(helper.make_node("Identity", [output], node.output))
                count += 1
            else:
                self._added.append(node)
        graph.ClearField("node")
        graph.node.extend(self._added)
        self._drop_unused_weights()
        return count

    def _constant(self, values: ArrayLike) -> str:
        name: str = next(self._names)
        self._model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def _drop_unused_weights(self) -> None:
        graph = self._model.graph
        if any(each.HasField("g") for node in graph.node for each in node.attribute):
            return  # a branch or a loop may read any of them
        used = {name for node in graph.node for name in node.input} | {output.name for output in graph.output}
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in used:
                del graph.initializer[index]
