"""From a float32 graph that is known to be right to the fastest one near it, in the cache. Imports no torch."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from oddframe.cache.keys import editable_sources
from oddframe.runtime.batching import random_steps
from oddframe.runtime.conv3d import to_conv2d
from oddframe.runtime.graphs import Graph, store_graph
from oddframe.runtime.int8 import to_int8
from oddframe.runtime.precision import Precision, require_near
from oddframe.types.features import Sampling

log = logging.getLogger(__name__)

Examples = Sequence[Sequence[NDArray[Any]]]
"""Inputs that differ in size and content, since an export freezes whatever Python decided. The first is exported."""

Edit = Callable[[onnx.ModelProto], int]
"""Changes a model in place, and says how many nodes it changed."""


def extractor_examples(sampling: Sampling) -> Examples:
    """The last is a black picture, on which a lost epsilon shows."""
    black = np.zeros((1, *sampling.step_shape), np.uint8)
    return [[random_steps(sampling, 2)], [random_steps(sampling, 1)], [black]]


def optimise_and_store(
    model: bytes, graph: Graph, examples: Examples, *, key: str, name: str, precision: Precision
) -> Graph:
    """It stays in float32 if it has nothing to reduce, or strays too far in `precision` on the first two examples."""
    edits: dict[Precision, Edit] = {"float32": to_conv2d}
    if precision == "int8":
        edits["int8"] = to_int8
    for reached, edit in edits.items():
        try:
            model, graph = _edited(model, graph, examples[:2], edit, reached)
        except Exception as error:  # ONNX Runtime's errors share no base
            log.warning("%s runs as a plain float32 graph, which is slower: %s", name, first_line(error))
    store(key, model, graph.metadata)
    return graph


def _edited(model: bytes, right: Graph, examples: Examples, edit: Edit, precision: Precision) -> tuple[bytes, Graph]:
    """Raises unless the new graph is near `right`, which agrees with the module."""
    edited = onnx.load_from_string(model)
    if not edit(edited):
        return model, right
    onnx.helper.set_model_props(edited, right.metadata | {"precision": precision})
    graph = Graph(model := edited.SerializeToString())
    for inputs in examples:
        require_near(graph(*inputs), right(*inputs), precision)
    return model, graph


def source_stamps() -> dict[str, str]:
    return {"sources": json.dumps(editable_sources())}


def store(key: str, model: bytes, metadata: Mapping[str, str]) -> None:
    if json.loads(metadata["sources"]) is not None:
        store_graph(key, model)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
