"""From a torch module to a fused graph that has been checked against it."""

import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from torch import nn

from oddframe.runtime.conv3d import to_conv2d
from oddframe.runtime.eager import Eager
from oddframe.runtime.fingerprints import editable_sources
from oddframe.runtime.graphs import Graph, store_graph
from oddframe.runtime.int8 import to_int8
from oddframe.runtime.onnx_export import to_onnx
from oddframe.runtime.precision import Precision, require_near

log = logging.getLogger(__name__)

_TOLERANCE = 1e-3  # of the largest output

Inputs = Sequence[NDArray[Any]]
Edit = Callable[[onnx.ModelProto], int]
"""Changes a model in place, and says how many nodes it changed."""


def compile_module(
    module: nn.Module,
    examples: Sequence[Inputs],
    *,
    key: str,
    name: str,
    metadata: dict[str, str],
    free_axes: int = 1,
    precision: Precision = "float32",
) -> Graph | None:
    """Trace `module` and cache the graph, if that agrees with it. Its inputs' first `free_axes` take any size.

    It stays in float32 if it has nothing to reduce, or strays too far in `precision`.
    """
    sources = editable_sources()
    try:
        metadata = metadata | {"sources": json.dumps(sources)}
        model, graph = traced(module, examples, Eager(module, "cpu"), metadata, free_axes)
    except Exception as error:  # a plugin may use anything; the module itself still runs
        log.warning("%s runs in PyTorch, which is slower: %s", name, str(error).partition("\n")[0])
        return None
    edits: dict[Precision, Edit] = {"float32": to_conv2d}
    if precision == "int8":
        edits["int8"] = to_int8
    for reached, edit in edits.items():
        try:
            model, graph = _edited(model, graph, examples, edit, reached)
        except Exception as error:  # ONNX Runtime's errors share no base
            log.warning("%s runs as a plain float32 graph, which is slower: %s", name, str(error).partition("\n")[0])
    if sources is not None:
        store_graph(key, model)
    return graph


def traced(
    module: nn.Module,
    examples: Sequence[Inputs],
    reference: Callable[..., NDArray[Any]],
    metadata: dict[str, str],
    free_axes: int = 1,
) -> tuple[bytes, Graph]:
    """The ONNX model from the first example, and its graph. Raises unless that agrees with `reference` on them all.

    The examples should differ in batch size and content, since a trace freezes whatever Python decided.
    """
    exported = to_onnx(module, examples[0], free_axes)
    onnx.helper.set_model_props(exported, metadata)
    graph = Graph(model := exported.SerializeToString())
    for inputs in examples:
        expected, got = reference(*inputs), graph(*inputs)
        if got.shape != expected.shape or not np.abs(got - expected).max() <= _TOLERANCE * np.abs(expected).max():
            raise ValueError("its graph gives other values than the module")
    return model, graph


def _edited(
    model: bytes, checked: Graph, examples: Sequence[Inputs], edit: Edit, precision: Precision
) -> tuple[bytes, Graph]:
    """Raises unless the new graph is near `checked`, which agrees with the module."""
    edited = onnx.load_from_string(model)
    if not edit(edited):
        return model, checked
    onnx.helper.set_model_props(edited, checked.metadata | {"precision": precision})
    graph = Graph(model := edited.SerializeToString())
    for inputs in examples:
        require_near(graph(*inputs), checked(*inputs), precision)
    return model, graph
