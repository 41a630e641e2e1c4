"""The one call to PyTorch's ONNX exporter, and the simplifying of what it gives."""

import math
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr
from typing import Any, TextIO

import onnx
import onnx_ir.passes.common as passes
import torch
from numpy.typing import NDArray
from onnxscript import ir, optimizer, rewriter
from onnxscript import opset18 as op
from onnxscript.rewriter.rules import common as rules
from torch import nn

_OPSET = 18  # from 19, ONNX Runtime's AveragePool takes five times as long
_ONE_AT_A_TIME = threading.Lock()  # the exporter keeps its state in globals

# Not the exporter's default rules. They take `x + 1e-8` for `x + 0`, and so drop what guards a division or a root.
_RULES = [
    rules.cast_constant_of_shape_rule,
    rules.materialize_reshape_shape_rule,
    rules.max_min_rule,
    rules.min_max_rule,
    rules.no_op_cast_rule,
    rules.no_op_expand_rule,
    rules.reshape_reshape_rule,
    rules.transpose_transpose_rule,
    rules.fuse_batchnorm_into_conv_rule,
    rules.remove_optional_bias_from_conv_rule,
]


def to_onnx(
    module: nn.Module, inputs: Sequence[NDArray[Any]], free_axes: int, *, weights: bool = True
) -> onnx.ModelProto:
    """Its inputs are called input0, input1 and so on, and their first `free_axes` take any size.

    Without `weights`, each entry of the module's `state_dict` is a further input, under its own name.
    """
    # AUTO would let the module fix a size, and the graph would then refuse the others.
    free = dict.fromkeys(range(free_axes), torch.export.Dim.DYNAMIC)
    try:
        with (
            _ONE_AT_A_TIME,
            warnings.catch_warnings(action="ignore"),
            redirect_stderr(_OtherThreadsOnly(sys.stderr)),
            torch.no_grad(),
        ):
            program = torch.onnx.export(
                module.eval(),
                tuple(map(torch.from_numpy, inputs)),
                input_names=[f"input{index}" for index in range(len(inputs))],
                dynamic_shapes=[free] * len(inputs),
                opset_version=_OPSET,
                custom_translation_table={torch.ops.aten.gelu.default: _gelu},
                optimize=False,
                verbose=False,
            )
            assert program is not None
            graph = program.model.graph
            for name in [] if weights else module.state_dict():
                if (value := graph.initializers.pop(name, None)) is not None:
                    value.const_value = None
                    graph.inputs.append(value)
            _simplify(program.model)
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error  # whose own message is a page of advice on filing an issue
        while isinstance(cause, torch.onnx.OnnxExporterError) and cause.__cause__:
            cause = cause.__cause__
        raise ValueError(str(cause) or type(cause).__name__) from error
    return program.model_proto


def _gelu(values: Any, approximate: str = "none") -> Any:
    """In the order that ONNX Runtime fuses into one operator. The exporter's own order stays five passes."""

    def constant(value: float) -> Any:
        return op.Constant(value=ir.tensor(value, dtype=values.dtype))  # type: ignore[arg-type]

    if approximate == "tanh":
        inner = op.Add(values, op.Mul(op.Pow(values, constant(3)), constant(0.044715)))
        curve = op.Tanh(op.Mul(inner, constant(math.sqrt(2 / math.pi))))
    else:
        curve = op.Erf(op.Div(values, constant(math.sqrt(2))))
    return op.Mul(op.Mul(values, constant(0.5)), op.Add(curve, constant(1)))


def _simplify(model: ir.Model) -> None:
    """Fold constants and BatchNorm, so that int8 and the 3D convolutions' rewriting find plain weights."""
    passes.InlinePass()(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    rewriter.rewrite(model, _RULES)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.DeduplicateInitializersPass()(model)
    passes.OutputFixPass()(model)
    passes.NameFixPass()(model)
    passes.ClearMetadataAndDocStringPass()(model)  # each node's stack trace, with this machine's paths
    model.graph.metadata_props.clear()
    for value in ir.convenience.create_value_mapping(model.graph).values():
        value.metadata_props.clear()


class _OtherThreadsOnly:
    """Drops what this thread writes: the exporter logs what it skips, and prints half a graph when it fails."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._muted = stream, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._muted else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
