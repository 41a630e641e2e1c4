"""From a torch module to a fused graph that has been checked against it.

The exporter takes seconds to import, so it is imported only when there is something to export.
"""

import json
import logging
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import nn

from oddframe.interfaces.head import TemporalHead
from oddframe.runtime.eager import ScoresAndLogits, StepScores
from oddframe.runtime.graphs import Graph, GraphKey, first_line, is_current, source_stamps, store_graph
from oddframe.runtime.hardware import torch_thread_limit
from oddframe.runtime.precision import Precision
from oddframe.runtime.rewrites import Examples, optimise_and_store
from oddframe.runtime.weightless import add_weights, metadata_of

log = logging.getLogger(__name__)

_TOLERANCE = 1e-3  # of the largest output


@torch_thread_limit()
def compile_module(
    module: nn.Module,
    examples: Examples,
    *,
    key: str,
    name: str,
    metadata: dict[str, str],
    precision: Precision = "float32",
) -> Graph | None:
    """Export `module` for batches of any size and cache the graph, if that agrees with it."""
    from oddframe.runtime.onnx_export import to_onnx

    try:
        model, graph = checked(to_onnx(module, examples[0], free_axes=1), module, examples, metadata | source_stamps())
    except Exception as error:  # a plugin may use anything; the module itself still runs
        log.warning("%s runs in PyTorch, which is slower: %s", name, first_line(error))
        return None
    return optimise_and_store(model, graph, examples, key=key, name=name, precision=precision)


@torch_thread_limit()
def compile_head(scores: StepScores, *, key: str, template: GraphKey, name: str) -> Graph | None:
    """As `compile_module`. The export is also kept without weights, as `template`, for the next training."""
    module, examples, sources = ScoresAndLogits(scores), head_examples(scores.head), source_stamps()
    metadata = {"reach": json.dumps(scores.head.reach)} | sources

    def finished(weightless: onnx.ModelProto) -> Graph:
        add_weights(weightless, {name: values.numpy() for name, values in module.state_dict().items()})
        model, graph = checked(weightless, module, examples, metadata)
        store_graph(key, model, metadata)
        return graph

    for file in template.files():
        with suppress(Exception):  # absent, damaged, or wrong for these weights
            weightless = onnx.load(file, load_external_data=False)
            if is_current(metadata_of(weightless)):
                return finished(weightless)
    from oddframe.runtime.onnx_export import to_onnx

    try:
        weightless = to_onnx(module, examples[0], free_axes=1 if scores.head.reach is None else 2, weights=False)
        onnx.helper.set_model_props(weightless, sources)
        model = weightless.SerializeToString()
        graph = finished(weightless)
    except Exception as error:
        log.warning("%s runs in PyTorch, which is slower: %s", name, first_line(error))
        return None
    store_graph(template.name, model, sources)
    return graph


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


@torch_thread_limit()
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
