import numpy as np
import onnx
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from torch import nn

from oddframe.runtime.compiler import compile_module
from oddframe.runtime.eager import Eager
from oddframe.runtime.graphs import Graph
from oddframe.runtime.rewrites import to_conv2d
from oddframe_plugins.branch_fusion.extractors import BranchFusionExtractor


def as_exported(conv, shape):
    """Tanh and `conv`. The exporter itself would take a second for each."""
    weights = [numpy_helper.from_array(values.numpy(), name) for name, values in conv.state_dict().items()]
    options = {"strides": conv.stride, "pads": conv.padding * 2, "dilations": conv.dilation, "group": conv.groups}
    nodes = [
        helper.make_node("Tanh", ["input0"], ["maps"]),
        helper.make_node("Conv", ["maps", *conv.state_dict()], ["output"], **options),
    ]
    given = helper.make_tensor_value_info("input0", onnx.TensorProto.FLOAT, ["batch", *shape[1:]])
    output = helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "conv", [given], [output], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


@settings(max_examples=60)
@given(
    frames=st.integers(1, 12),
    taps=st.integers(1, 7),
    stride=st.sampled_from([1, 1, 2]),
    padding=st.integers(0, 3),
    groups=st.sampled_from([1, 1, 3]),
    dilation=st.sampled_from([1, 1, 1, 2]),
    bias=st.booleans(),
)
@example(frames=16, taps=7, stride=1, padding=3, groups=1, dilation=1, bias=True)
@example(frames=9, taps=6, stride=1, padding=0, groups=1, dilation=1, bias=False)
@example(frames=5, taps=5, stride=1, padding=6, groups=1, dilation=1, bias=True)
def test_any_convolution_gives_what_it_gave(frames, taps, stride, padding, groups, dilation, bias):
    frames = max(frames, dilation * (taps - 1) + 1 - 2 * padding)
    torch.manual_seed(0)
    conv = nn.Conv3d(3, 6, (taps, 3, 2), (stride, 2, 1), (padding, 1, 0), (dilation, 1, 1), groups, bias)
    reference = Eager(nn.Sequential(nn.Tanh(), conv), "cpu")
    maps = np.random.default_rng(0).standard_normal((3, 3, frames, 7, 5), np.float32)
    model = as_exported(conv, maps.shape)
    changed = to_conv2d(model)
    assert changed or not (dilation == 1 and taps > 1 and frames <= 3 * taps)
    np.testing.assert_allclose(Graph(model.SerializeToString())(maps), reference(maps), atol=1e-5)


def test_branch_fusions_graph_keeps_only_pointwise_3d_convolutions(empty_cache, caplog):
    module = BranchFusionExtractor(BranchFusionExtractor.Config(csam=True, size=32)).eval()
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm3d):
            nn.init.ones_(norm.weight)  # some start at zero, which would hide their branch
    steps = np.random.default_rng(0).integers(0, 256, (3, *module.sampling.step_shape), dtype=np.uint8)
    graph = compile_module(module, [[steps[:2]]], key="key", name="it", metadata={})
    expected = Eager(module, "cpu")(steps)
    np.testing.assert_allclose(graph(steps), expected, atol=1e-4 * np.abs(expected).max())
    weights = onnx.load(empty_cache / "graphs" / "key.onnx").graph.initializer
    assert {tuple(weight.dims[2:]) for weight in weights if len(weight.dims) == 5} == {(1, 1, 1)}
    assert (graph.precision, caplog.text) == ("float32", "")
