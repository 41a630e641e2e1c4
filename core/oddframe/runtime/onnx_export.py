"""The one call to PyTorch's ONNX exporter."""

import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr
from typing import Any, TextIO

import onnx
import torch
from numpy.typing import NDArray
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

_OPSET = 18  # the one that the exporter's operators are written in
_ONE_AT_A_TIME = threading.Lock()  # the exporter keeps its state in globals


def to_onnx(module: nn.Module, inputs: Sequence[NDArray[Any]], free_axes: int) -> onnx.ModelProto:
    """Its inputs are called input0, input1 and so on, and their first `free_axes` take any size."""
    # AUTO would let the module fix a size, and the graph would then refuse the others.
    free = dict.fromkeys(range(free_axes), torch.export.Dim.DYNAMIC)
    try:
        with (
            _ONE_AT_A_TIME,
            warnings.catch_warnings(action="ignore"),
            redirect_stderr(_OtherThreadsOnly(sys.stderr)),  # type: ignore[type-var]
            torch.no_grad(),
        ):
            program = torch.onnx.export(
                module.eval(),
                tuple(map(torch.from_numpy, inputs)),
                input_names=[f"input{index}" for index in range(len(inputs))],
                dynamic_shapes=[free] * len(inputs),
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error  # whose own message is a page of advice on filing an issue
        while isinstance(cause, torch.onnx.OnnxExporterError) and cause.__cause__:
            cause = cause.__cause__
        raise ValueError(str(cause) or type(cause).__name__) from error
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # each node's stack trace, with this machine's paths
    return program.model_proto


class _OtherThreadsOnly:
    """Drops what this thread writes: the exporter logs what it skips, and prints half a graph when it fails."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._muted = stream, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._muted else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
