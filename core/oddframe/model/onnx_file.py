"""A whole model as one ONNX graph, for programs that have no oddframe."""

import copy
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from oddframe import __version__
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.model import Head
from oddframe.model.windows import owning_window
from oddframe.runtime.compiler import checked
from oddframe.runtime.eager import ScoresAndLogits, StepScores
from oddframe.runtime.onnx_export import to_onnx
from oddframe.runtime.rewrites import Examples, extractor_examples
from oddframe.types.errors import BundleError, PluginError
from oddframe.types.recipe import Recipe, WindowConfig
from oddframe_registry.files import replacing


class Windowed(nn.Module):
    """Scores a whole clip by the windows that a scan uses: features [N, P, D] to scores and logits, both [N, C]."""

    def __init__(self, scores: ScoresAndLogits, window: WindowConfig) -> None:
        super().__init__()
        self.scores, self.window = scores, window

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        length, hop, steps = self.window.steps, self.window.hop, torch.arange(features.shape[0])
        last_start = (steps[-1] + 1 - length).clamp(min=0)
        # For the export, the number of windows must follow from the shape alone.
        windows = torch.arange((torch.sym_max(features.shape[0] - length, 0) + hop - 1) // hop + 1)
        starts = torch.minimum(windows * hop, last_start)
        taken = starts[:, None] + torch.arange(length)
        mask = taken <= steps[-1]
        outputs = self.scores(features[torch.minimum(taken, steps[-1])] * mask[..., None, None], mask)
        owners = torch.minimum(owning_window(steps, self.window), windows[-1])
        return tuple(each.flatten(0, 1)[owners * length + steps - starts[owners]] for each in outputs)


def export(
    recipe: Recipe,
    extractor: FrozenExtractor,
    head: Head,
    thresholds: Mapping[str, float],
    path: Path,
    *,
    overwrite: bool,
) -> None:
    """The graph is written only if it agrees with the modules, on clips of several lengths."""
    if os.path.lexists(path) and not (overwrite and path.suffix.lower() == ".onnx" and path.is_file()):
        raise BundleError(f"{path} exists; --overwrite (overwrite=True in Python) replaces an earlier .onnx file")
    windowed = Windowed(ScoresAndLogits(StepScores(copy.deepcopy(head.module).cpu(), head.labels)), recipe.window)
    described: dict[str, Any] = {"oddframe_version": __version__, "labels": head.labels.names, "thresholds": thresholds}
    described |= recipe.model_dump(include={"window", "events"}) | {"exclusive": head.labels.exclusive}
    steps, hop, rng = recipe.window.steps, recipe.window.hop, np.random.default_rng(0)
    features = [
        [rng.standard_normal((n, *extractor.features.shape), np.float32)] for n in (steps + 2 * hop + 1, 1, steps)
    ]
    features.append([np.zeros((steps, *extractor.features.shape), np.float32)])
    try:
        # Checked separately: noise gives a pretrained network much the same features at every step.
        parts = {"head/": _exported(windowed, features)}
        if extractor.inputs.has_frames:
            module = copy.deepcopy(extractor.module).cpu()
            parts = {"extractor/": _exported(module, extractor_examples(module.sampling)), **parts}
            described["sampling"] = module.sampling.model_dump()
    except Exception as error:  # a plugin may use anything
        raise PluginError(f"the model cannot be exported: {str(error).splitlines()[0]}") from error
    model = _chained(parts, len(head.labels.names))
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in described.items()})
    with replacing(path) as file:
        file.write(model.SerializeToString())


def _exported(module: nn.Module, examples: Examples) -> onnx.ModelProto:
    """With only its first output."""
    model = to_onnx(module, examples[0], free_axes=1)
    checked(model, module, examples, {})
    del model.graph.output[1:]
    return model


def _chained(parts: Mapping[str, onnx.ModelProto], labels: int) -> onnx.ModelProto:
    """One after another, from an input called `steps` to an output called `scores`."""
    model, *later = (onnx.compose.add_prefix(part, prefix) for prefix, part in parts.items())
    for part in later:
        model = onnx.compose.merge_models(model, part, [(model.graph.output[0].name, part.graph.input[0].name)])
    graph = model.graph
    graph.node.insert(0, onnx.helper.make_node("Identity", ["steps"], [graph.input[0].name]))
    graph.node.append(onnx.helper.make_node("Identity", [graph.output[0].name], ["scores"]))
    graph.input[0].name, graph.input[0].type.tensor_type.shape.dim[0].dim_param = "steps", "N"
    graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["N", labels]))
    return model
