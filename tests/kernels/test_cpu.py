"""What needs no CUDA source: CSAM on the CPU, and the operators' checks and shapes."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

from comparing import assert_as_the_reference, random_arguments
from oddframe_plugins import kernels
from oddframe_plugins.branch_fusion import CSAM
from oddframe_plugins.branch_fusion.layers import GroupedConvNorm
from oddframe_plugins.kernels import csam_cpu, reference
from oddframe_plugins.kernels.configurations import Csam, StemConv

ops = torch.ops.oddframe
LAYOUTS = [torch.contiguous_format, torch.channels_last_3d]


def laid_out(arguments, layout):
    return [each.clone(memory_format=layout) if each.dim() == 5 else each for each in arguments]


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize(("residual", "relu"), [(False, False), (True, False), (False, True), (True, True)])
@pytest.mark.parametrize("shape", [(5, 40, 3, 9, 5), (1, 3, 1, 1, 1), (2, 1, 9, 2, 3), (3, 7, 2, 1, 8)], ids=str)
def test_values_and_gradients(shape, residual, relu, layout, monkeypatch):
    monkeypatch.setattr(csam_cpu, "_CACHED_BYTES", 2 * 8 * torch.Size(shape[1:]).numel())  # two samples at a time
    configuration = Csam(shape, torch.float64, True, 3, residual, relu)
    assert_as_the_reference(
        configuration, laid_out([each.double() for each in random_arguments(configuration)], layout)
    )


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_the_first_of_several_largest_takes_the_gradient(layout):
    configuration = Csam((2, 136, 3, 6, 7), torch.float32, True, 3)
    assert_as_the_reference(configuration, laid_out(random_arguments(configuration, ties=True), layout))


def test_a_gradient_of_the_gradient():
    configuration = Csam((1, 3, 1, 2, 2), torch.float64, True, 1, residual=True, relu=True)
    arguments = [each.double().requires_grad_() for each in random_arguments(configuration)]
    assert torch.autograd.gradgradcheck(configuration.kernel, arguments, fast_mode=True)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_the_operator_keeps_torchs_contract(layout):
    arguments = laid_out(random_arguments(Csam((2, 8, 2, 3, 4), torch.float32, True, 2)), layout)
    torch.library.opcheck(ops.csam, (*(each.requires_grad_() for each in arguments), None, False))


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_large_maps_take_the_fused_path_unless_they_are_being_traced(layout, monkeypatch):
    maps, *weights = laid_out(random_arguments(Csam((6, 256, 4, 28, 28), torch.float32, False, 16)), layout)
    expected, calls = reference.csam(maps, *weights), []
    monkeypatch.setattr(reference, "csam", lambda *given, real=reference.csam: calls.append(1) or real(*given))
    with torch.autocast("cpu", torch.bfloat16):
        out = kernels.csam(maps, *weights)
    torch.testing.assert_close(out, expected, check_stride=True)
    assert not calls
    monkeypatch.undo()

    def run(maps):
        return kernels.csam(maps, *weights)

    torch.testing.assert_close(torch.compile(run, backend="eager", fullgraph=True)(maps), expected)
    torch.testing.assert_close(torch.vmap(run)(maps[:, None])[:, 0], expected)
    exported = str(torch.export.export(CSAM(maps.shape[1]), (maps,)).graph)
    assert "sigmoid" in exported
    assert "oddframe" not in exported


@pytest.mark.parametrize("side", [3, 7])
@pytest.mark.parametrize("size", [(1, 1, 1), (4, 16, 16), (3, 9, 14), (2, 6, 17)], ids=str)
def test_the_folded_stem_equals_the_plain_one(size, side):
    stem = StemConv((2, 3, *size), torch.float64, True, 4, side)
    assert_as_the_reference(stem, [argument.double() for argument in random_arguments(stem)])


def test_forward_gradients_counters_and_hooks_see_every_operation():
    csam, maps = CSAM(256).requires_grad_(False), torch.randn(6, 256, 4, 28, 28)
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(csam(forward_ad.make_dual(maps, maps))).tangent.any()
    with FlopCounterMode(display=False) as counter:
        csam(maps)
    assert counter.get_total_flops() > 2 * 686 * maps[:, 0].numel()
    block, seen = GroupedConvNorm(256, groups=32, stride=2).eval(), []
    for module in (csam.spatial, block.conv):
        module.register_forward_hook(lambda module, given, out: seen.append(out.shape))
    block(csam(maps))
    assert seen == [(6, 1, 4, 28, 28), (6, 256, 2, 14, 14)]


def test_fake_tensors_get_the_shapes_and_layout():
    with FakeTensorMode():
        maps, weight = torch.empty(2, 64, 5, 7, 8, dtype=torch.bfloat16), torch.empty(64, 16, 3, 3, 3)
        out = ops.grouped_conv_norm_relu(maps, weight, 2, *[torch.empty(64)] * 4, 1e-5)
        assert (out.shape, out.dtype, out.stride(1)) == ((2, 64, 3, 4, 4), torch.bfloat16, 1)
        assert ops.grouped_conv_input_gradient(out, weight, 2, maps.shape).shape == maps.shape
        assert ops.grouped_conv_weight_gradient(out, maps, 2, 16).shape == weight.shape


def test_arguments_that_a_kernel_would_misread_are_refused():
    with FakeTensorMode():
        maps, weight, vector = torch.empty(1, 16, 2, 3, 3), torch.empty(16, 4, 3, 3, 3), torch.empty(16)
        gates = torch.empty(1, 16), torch.empty(16, 1), torch.empty(1, 2, 7, 7, 7)
        for call, message in [
            (lambda: ops.grouped_conv(maps, weight[:8], 1), r"are not \[N, C, D, H, W\] and"),
            (lambda: ops.grouped_conv(maps, weight[:, :2], 1), "not whole groups of 4, 8, 16 or 32"),
            (lambda: ops.grouped_conv(maps, weight, 3), "the stride is 3"),
            (lambda: ops.grouped_conv(maps.double(), weight, 1), "not float32, float16 or bfloat16"),
            (lambda: ops.grouped_conv(maps[:0], weight, 1), "have 0 elements"),
            (lambda: ops.grouped_conv(maps, weight.to("meta"), 1), "another argument is on meta"),
            (lambda: ops.grouped_conv_norm_relu(maps, weight, 1, *[vector] * 3, vector[:8], 0.1), "have 16 elements"),
            (lambda: ops.grouped_conv_weight_gradient(maps, maps, 2, 4), "not as the output is"),
            (lambda: ops.csam(maps[:, :8], *gates, None, False), r"not \[units, 8\]"),
            (lambda: ops.csam(maps, *gates, maps.half(), False), "is not as the maps are"),
            (lambda: ops.csam_backward(maps, maps, *gates, None, *[vector] * 3), "not those of these maps"),
        ]:
            with pytest.raises(ValueError, match=message):
                call()
