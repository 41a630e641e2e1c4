"""From a torch module to a fused graph that has been checked against it.

The exporter takes seconds to import, so it is imported only when there is something to export.
"""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import nn

from oddframe.interfaces.features import Sampling
from oddframe.interfaces.head import TemporalHead
from oddframe.runtime.conv3d import to_conv2d
from oddframe.runtime.eager import StepScores
from oddframe.runtime.encoding import random_steps
from oddframe.runtime.fingerprints import editable_sources
from oddframe.runtime.graphs import Graph, GraphKey, is_current, store_graph
from oddframe.runtime.head_outputs import ScoresAndLogits
from oddframe.runtime.int8 import to_int8
from oddframe.runtime.precision import Precision, require_near

log = logging.getLogger(__name__)

_TOLERANCE = 1e-3  # of the largest output

Examples = Sequence[Sequence[NDArray[Any]]]
"""Inputs that differ in size and content, since an export freezes whatever Python decided. The first is exported."""

Edit = Callable[[onnx.ModelProto], int]
"""Changes a model in place, and says how many nodes it changed."""


def compile_module(
    module: nn.Module,
    examples: Examples,
    *,
    key: str,
    name: str,
    metadata: dict[str, str],
    precision: Precision = "float32",
) -> Graph | None:
    """Export `module` for batches of any size and cache the graph, if that agrees with it.

    It stays in float32 if it has nothing to reduce, or strays too far in `precision` on the first two examples.
    """
    from oddframe.runtime.onnx_export import to_onnx

    try:
        model, graph = checked(to_onnx(module, examples[0], free_axes=1), module, examples, metadata | _sources())
    except Exception as error:  # a plugin may use anything; the module itself still runs
        log.warning("%s runs in PyTorch, which is slower: %s", name, _first_line(error))
        return None
    edits: dict[Precision, Edit] = {"float32": to_conv2d}
    if precision == "int8":
        edits["int8"] = to_int8
    for reached, edit in edits.items():
        try:
            model, graph = _edited(model, graph, examples[:2], edit, reached)
        except Exception as error:  # ONNX Runtime's errors share no base
            log.warning("%s runs as a plain float32 graph, which is slower: %s", name, _first_line(error))
    _store(key, model, graph.metadata)
    return graph


def compile_head(scores: StepScores, *, key: str, template: GraphKey, name: str) -> Graph | None:
    """Likewise. The export is also kept without its weights, as `template`, for when the head is trained again."""
    module, examples, sources = ScoresAndLogits(scores), head_examples(scores.head), _sources()
    metadata = {"reach": json.dumps(scores.head.reach)} | sources

    def finished(weightless: onnx.ModelProto) -> Graph:
        model, graph = checked(_with_weights(weightless, module), module, examples, metadata)
        _store(key, model, metadata)
        return graph

    for file in template.files():
        with suppress(Exception):  # absent, damaged, or wrong for these weights
            weightless = onnx.load(file, load_external_data=False)
            if is_current({each.key: each.value for each in weightless.metadata_props}):
                return finished(weightless)
    from oddframe.runtime.onnx_export import to_onnx

    try:
        weightless = to_onnx(module, examples[0], free_axes=1 if scores.head.reach is None else 2, weights=False)
        onnx.helper.set_model_props(weightless, sources)
        model = weightless.SerializeToString()
        graph = finished(weightless)
    except Exception as error:
        log.warning("%s runs in PyTorch, which is slower: %s", name, _first_line(error))
        return None
    _store(template.name, model, sources)
    return graph


def extractor_examples(sampling: Sampling) -> Examples:
    """The last is a black picture, on which a lost epsilon shows."""
    black = np.zeros((1, *sampling.step_shape), np.uint8)
    return [[random_steps(sampling, 2)], [random_steps(sampling, 1)], [black]]


def head_examples(head: TemporalHead) -> Examples:
    """Windows of noise with their masks, and then one of zeros."""
    rng, steps, shape = np.random.default_rng(0), head.context.window_steps, head.context.features.shape
    batches = [[steps, 1], [(steps + 1) // 2, 1, steps], [steps]]
    if head.reach is not None:
        batches = [[2 * steps + 3, 2], [1], *batches]
    masks = [np.arange(max(lengths)) < np.array(lengths)[:, None] for lengths in batches]
    noise = [[rng.standard_normal((*mask.shape, *shape), np.float32) * mask[..., None, None], mask] for mask in masks]
    return [*noise, [np.zeros((1, steps, *shape), np.float32), masks[-1]]]


def checked(
    model: onnx.ModelProto, module: nn.Module, examples: Examples, metadata: dict[str, str]
) -> tuple[bytes, Graph]:
    """The model with its metadata, and its graph. Raises unless that agrees with `module`."""
    onnx.helper.set_model_props(model, metadata)
    graph = Graph(serialised := model.SerializeToString())
    require_agreement(graph, module, examples)
    return serialised, graph


def require_agreement(graph: Graph, module: nn.Module, examples: Examples) -> None:
    pairs: list[tuple[NDArray[Any], NDArray[Any]]] = []
    for inputs in examples:
        with torch.inference_mode():
            output = module.eval()(*map(torch.from_numpy, inputs))
        expected = [each.float().numpy() for each in (output if isinstance(output, tuple) else [output])]
        pairs += zip(graph.outputs(*inputs), expected, strict=True)
    most = _TOLERANCE * max(np.abs(values).max(initial=0, where=np.isfinite(values)) for _, values in pairs)
    for got, values in pairs:
        if got.shape != values.shape or not np.allclose(got, values, rtol=0, atol=most, equal_nan=True):
            raise ValueError("its graph gives other values than the module")


def _with_weights(weightless: onnx.ModelProto, module: nn.Module) -> onnx.ModelProto:
    """In place. ONNX Runtime folds whatever depends only on them, BatchNorm included."""
    weights, inputs = module.state_dict(), weightless.graph.input
    for given in [each for each in inputs if each.name in weights]:
        weightless.graph.initializer.append(onnx.numpy_helper.from_array(weights[given.name].numpy(), given.name))
        inputs.remove(given)
    return weightless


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


def _sources() -> dict[str, str]:
    return {"sources": json.dumps(editable_sources())}


def _store(key: str, model: bytes, metadata: Mapping[str, str]) -> None:
    if json.loads(metadata["sources"]) is not None:
        store_graph(key, model)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
