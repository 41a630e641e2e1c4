"""A graph's large matrix products in 8-bit integers, with no calibration.

Each output channel of the weights has its own scale, and so has each row of the input, taken as it runs. Transformers
and ConvNeXt have a few channels far larger than the rest, which would leave the others a level or two. So both sides
are first rotated, which spreads those channels over their neighbours and leaves the product as it was (as in QuaRot,
Ashkboos et al. 2024).
"""

import math
from typing import Any

import numpy as np
import onnx
import scipy.linalg
from numpy.typing import NDArray

from oddframe.runtime.editing import Editor

_BLOCK = 64  # channels that are rotated together; the rotation is a float32 product of this width
_LEAST_BLOCK = 16
_LEAST_WIDTH = 96  # of inputs and of outputs; a smaller product saves less than the extra passes cost


def to_int8(model: onnx.ModelProto) -> int:
    """Change `model`, and say how many products were changed."""
    editor = Editor(model)

    def product(node: onnx.NodeProto, _: dict[str, Any]) -> str | None:
        weight = editor.weight(node.input[1])
        if weight is None or weight.ndim != 2 or weight.dtype != np.float32 or min(weight.shape) < _LEAST_WIDTH:
            return None
        return None if len(weight) % _LEAST_BLOCK else _product(editor, node.input[0], weight)

    return editor.replace("MatMul", product)


def _product(editor: Editor, given: str, weight: NDArray[np.float32]) -> str:
    add, (inputs, outputs) = editor.add, weight.shape
    rotation = _rotation(block := math.gcd(inputs, _BLOCK))
    weight = (rotation.T @ weight.reshape(-1, block, outputs)).reshape(inputs, outputs)
    least = np.float32(1e-20)  # keeps a row or a column of zeros from dividing by zero
    column_scales = np.maximum(np.abs(weight).max(axis=0) / 127, least)
    levels = np.rint(weight / column_scales).astype(np.int8)

    rows = add("Reshape", add("MatMul", add("Reshape", given, [-1, block]), rotation), [-1, inputs])
    highest, lowest = (add(reduce, rows, [1], keepdims=0) for reduce in ("ReduceMax", "ReduceMin"))
    scales = add("Mul", add("Max", highest, add("Neg", lowest), least), np.float32(1 / 127))
    # Unsigned inputs with signed weights are what VNNI multiplies.
    zeros = add("Expand", np.uint8(128), add("Shape", scales))
    rounded = add("QuantizeLinear", rows, scales, zeros, axis=0)
    operands = rounded, levels, np.float32(1), column_scales, np.uint8(128)
    result = add("Mul", add("MatMulIntegerToFloat", *operands, domain="com.microsoft"), add("Unsqueeze", scales, [1]))
    return add("Reshape", result, add("Concat", add("Shape", given, end=-1), [outputs], axis=0))


def _rotation(size: int) -> NDArray[np.float32]:
    """Hadamard's matrix with random signs, without which the channels' common mean would all go to one."""
    signs = np.random.default_rng(0).choice([-1, 1], (size, 1))
    rotation: NDArray[np.float32] = (signs * scipy.linalg.hadamard(size) / size**0.5).astype(np.float32)
    return rotation
