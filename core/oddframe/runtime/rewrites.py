"""Rewriting an exported graph so that ONNX Runtime runs it faster: 3D convolutions as 2D ones, and products in int8.

Each rewrite is checked against the graph that it came from. Nothing here imports torch.
"""

import itertools
import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import scipy.linalg
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from oddframe.runtime.batching import random_steps
from oddframe.runtime.graphs import Graph, first_line, store_graph
from oddframe.runtime.precision import Precision, require_near
from oddframe.types.features import Sampling

log = logging.getLogger(__name__)

_MOST_FRAMES = 32  # the transform along time is a plain product, whose cost grows with the square
_BLOCK = 64  # channels that are rotated together; the rotation is a float32 product of this width
_LEAST_BLOCK = 16
_LEAST_WIDTH = 96  # of inputs and of outputs; a smaller product saves less than the extra passes cost

Examples = Sequence[Sequence[NDArray[Any]]]
"""Inputs that differ in size and content, since an export freezes whatever Python decided. The first is exported."""

_Edit = Callable[[onnx.ModelProto], int]
"""Changes a model in place, and says how many nodes it changed."""


def extractor_examples(sampling: Sampling) -> Examples:
    """The last is a black picture, on which a lost epsilon shows."""
    black = np.zeros((1, *sampling.step_shape), np.uint8)
    return [[random_steps(sampling, 2)], [random_steps(sampling, 1)], [black]]


def optimise_and_store(
    model: bytes, graph: Graph, examples: Examples, *, key: str, name: str, precision: Precision
) -> Graph:
    """Apply the rewrites and cache the result. It stays in float32 if `precision` is too far off on two examples."""
    edits: dict[Precision, _Edit] = {"float32": to_conv2d}
    if precision == "int8":
        edits["int8"] = to_int8
    for reached, edit in edits.items():
        try:
            model, graph = _edited(model, graph, examples[:2], edit, reached)
        except Exception as error:  # ONNX Runtime's errors share no base
            log.warning("%s runs as a plain float32 graph, which is slower: %s", name, first_line(error))
    store_graph(key, model, graph.metadata)
    return graph


def _edited(
    model: bytes, reference: Graph, examples: Examples, edit: _Edit, precision: Precision
) -> tuple[bytes, Graph]:
    """Raises unless the new graph is near `reference`, which agrees with the module."""
    edited = onnx.load_from_string(model)
    if not edit(edited):
        return model, reference
    onnx.helper.set_model_props(edited, reference.metadata | {"precision": precision})
    graph = Graph(model := edited.SerializeToString())
    for inputs in examples:
        require_near(graph(*inputs), reference(*inputs), precision)
    return model, graph


class _Editor:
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
        """Gives how many were replaced. `build` adds a node's replacement and gives its output, or None to keep it."""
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


def to_conv2d(model: onnx.ModelProto) -> int:
    """Replace the slowest 3D convolutions by equivalent 2D ones. The inputs must have a fixed size but for the batch.

    ONNX Runtime has direct kernels for two dimensions only. For three it copies out every patch, and then multiplies
    group by group.
    """
    if not any(len(weight.dims) == 5 for weight in model.graph.initializer):
        return 0
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in inferred.value_info}
    editor = _Editor(model)

    def convolution(node: onnx.NodeProto, attributes: dict[str, Any]) -> str | None:
        size, found = shapes.get(node.input[0], [])[2:], [editor.weight(name) for name in node.input[1:]]
        constants = [values for values in found if values is not None]
        plain = set(attributes["dilations"]) == {1} and "pads" in attributes and len(constants) == len(found)
        if not (plain and len(size) == 3 and all(size)):
            return None
        conv = _Conv(editor, node.input[0], size, attributes, *constants)
        inputs, taps = conv.weight.shape[1:3]
        if conv.groups == 1 and conv.stride == 1 and inputs <= 4 and 5 <= taps <= size[0] <= _MOST_FRAMES:
            return conv.by_frequency()
        # Narrow groups are so slow that three times the arithmetic is still a gain. One wide group gains nothing.
        most_frames = 3 * taps if inputs <= 16 else taps if conv.groups > 1 else 0
        return conv.banded() if taps > 1 and size[0] <= most_frames else None

    return editor.replace("Conv", convolution)


class _Conv:
    """One node, on maps [N, C, D, H, W], with a weight [O, C / groups, taps, h, w]."""

    def __init__(
        self,
        editor: _Editor,
        maps: str,
        size: list[int],
        attributes: dict[str, Any],
        weight: NDArray[np.float32],
        bias: NDArray[np.float32] | None = None,
    ) -> None:
        self._add, self._maps, self._size = editor.add, maps, size
        self.weight, self.groups, self.stride = weight, attributes["group"], attributes["strides"][0]
        self._bias = np.zeros(len(weight), np.float32) if bias is None else bias
        pads, strides = attributes["pads"], attributes["strides"]
        self._padding = pads[0], pads[3]
        self._across = {"pads": pads[1:3] + pads[4:], "strides": strides[1:], "group": self.groups}
        self._out = [(size[at] + pads[at] + pads[3 + at] - weight.shape[2 + at]) // strides[at] + 1 for at in range(3)]

    def banded(self) -> str:
        """Each frame of a channel becomes a channel, and the weight a band that joins frames to their neighbours."""
        outputs, _, taps, *kernel = self.weight.shape
        firsts = np.arange(self._out[0]) * self.stride - self._padding[0]
        band = np.arange(self._size[0]) == firsts[:, None, None] + np.arange(taps)[:, None]
        weight = np.einsum("tkd,ockhw->otcdhw", band, self.weight, optimize=True)
        maps = self._conv2d(self._maps, weight.reshape(outputs * len(firsts), -1, *kernel), self._bias)
        return self._add("Reshape", maps, [0, outputs, *self._out])

    def by_frequency(self) -> str:
        """Along time it is a product of Fourier transforms: for 7 taps and 16 frames, a third of the arithmetic."""
        add, frames = self._add, self._size[0]
        outputs, inputs, taps, *kernel = self.weight.shape
        period = (frames + max(self._padding)) | 1  # so that nothing wraps round, and only frequency 0 is real
        series, spectra, inverses = add("Reshape", self._maps, [0, 0, frames, -1]), [], []
        for frequency in range(period // 2 + 1):
            turn, parts = 2j * np.pi * frequency / period, 2 if frequency else 1
            forward = np.exp(-turn * np.arange(frames))
            given = add("MatMul", np.array([forward.real, forward.imag], np.float32)[:parts], series)
            gain = np.einsum("ockhw,k->ochw", self.weight, np.exp(turn * np.arange(taps))) * parts / period
            weight = np.array([[gain.real, -gain.imag], [gain.imag, gain.real]])[:parts, :parts]
            weight = weight.transpose(2, 0, 3, 1, 4, 5).reshape(outputs * parts, inputs * parts, *kernel)
            spectrum = self._conv2d(given, weight, self._bias * (frequency == 0))
            spectra.append(add("Reshape", spectrum, [0, outputs, parts, -1]))
            back = np.exp(turn * (np.arange(self._out[0]) - self._padding[0]))
            inverses += [back.real, -back.imag][:parts]
        maps = add("MatMul", np.array(inverses, np.float32).T, add("Concat", *spectra, axis=2))
        return add("Reshape", maps, [0, outputs, *self._out])

    def _conv2d(self, maps: str, weight: NDArray[Any], bias: NDArray[np.float32]) -> str:
        planes = self._add("Reshape", maps, [0, weight.shape[1] * self.groups, *self._size[1:]])
        biases = bias.repeat(len(weight) // len(bias))
        return self._add("Conv", planes, weight.astype(np.float32), biases, **self._across)


def to_int8(model: onnx.ModelProto) -> int:
    """Replace the large matrix products by 8-bit ones, with no calibration.

    Each output channel of the weights has its own scale, and so has each row of the input, measured as it runs.
    Transformers and ConvNeXt have a few channels far larger than the rest, which would leave the others a level or two.
    So both sides are first rotated, which spreads those channels over their neighbours and leaves the product as it
    was (as in QuaRot, Ashkboos et al. 2024).
    """
    editor = _Editor(model)

    def product(node: onnx.NodeProto, _: dict[str, Any]) -> str | None:
        weight = editor.weight(node.input[1])
        if weight is None or weight.ndim != 2 or weight.dtype != np.float32 or min(weight.shape) < _LEAST_WIDTH:
            return None
        return None if len(weight) % _LEAST_BLOCK else _int8_product(editor, node.input[0], weight)

    return editor.replace("MatMul", product)


def _int8_product(editor: _Editor, given: str, weight: NDArray[np.float32]) -> str:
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
