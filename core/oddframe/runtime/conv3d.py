"""The 3D convolutions that ONNX Runtime is slowest at, as 2D ones that give the same in float32.

It has direct kernels for two dimensions only. For three it copies out every patch, and then multiplies group by group.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from oddframe.runtime.editing import Editor

_MOST_FRAMES = 32  # the transform along time is a plain product, whose cost grows with the square


def to_conv2d(model: onnx.ModelProto) -> int:
    """Change `model`, whose inputs have a fixed size but for the batch, and say how many convolutions were changed."""
    if not any(len(weight.dims) == 5 for weight in model.graph.initializer):
        return 0
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in inferred.value_info}
    editor = Editor(model)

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
        editor: Editor,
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
