import pytest
import torch

from comparing import assert_as_the_reference, random_arguments
from oddframe_plugins.kernels import library, reference
from oddframe_plugins.kernels.configurations import GroupedConv

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
ops = torch.ops.oddframe


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(("channels", "group"), [(40, 4), (24, 8), (48, 16), (64, 32)])
def test_values_and_gradients(gpu, orders, channels, group, stride, dtype):
    configuration = GroupedConv((2, channels, 3, 5, 9), dtype, True, group, stride)
    assert_as_the_reference(configuration, random_arguments(configuration), gpu, orders)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_on_a_gpu_older_than_ampere(gpu, monkeypatch, dtype):
    monkeypatch.setattr(library, "has_mma", lambda device: False)
    configuration = GroupedConv((2, 40, 3, 5, 9), dtype, True, 8, 2)
    assert_as_the_reference(configuration, random_arguments(configuration), gpu)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(
    "size", [(1, 1, 1), (1, 4, 4), (2, 7, 7), (4, 8, 16), (2, 1, 31), (5, 19, 2), (4, 18, 30), (1, 2, 301)], ids=str
)
def test_sizes_at_and_between_the_edges_of_tiles(gpu, orders, size, stride, dtype):
    configuration = GroupedConv((1, 8, *size), dtype, True, 4, stride)
    assert_as_the_reference(configuration, random_arguments(configuration), gpu, orders)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_tile_of_several_small_samples(gpu, stride):
    configuration = GroupedConv((19, 16, 2, 3, 3), torch.float16, True, 16, stride)
    assert_as_the_reference(configuration, random_arguments(configuration), gpu)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("stride", [1, 2])
def test_batch_norm_and_relu_are_fused(gpu, stride, dtype):
    configuration = GroupedConv((2, 40, 2, 5, 8), dtype, False, 8, stride, norm=True)
    assert_as_the_reference(configuration, random_arguments(configuration), gpu)


def test_any_layout_or_offset_of_the_arguments_gives_the_same(gpu):
    maps, weight = (
        each.to(gpu) for each in random_arguments(GroupedConv((2, 16, 2, 3, 4), torch.float32, False, 4, 1))
    )
    expected = ops.grouped_conv(maps, weight, 1)
    shifted = maps.new_empty(maps.numel() + 1)[1:].as_strided(maps.shape, maps.stride()).copy_(maps)
    for other in (maps.contiguous(), shifted, torch.cat([maps, maps], dim=1)[:, 16:]):
        assert torch.equal(ops.grouped_conv(other, weight.to(memory_format=torch.channels_last_3d), 1), expected)


def test_a_nan_reaches_only_its_group_and_neighbours(gpu):
    configuration = GroupedConv((2, 16, 3, 6, 9), torch.float32, False, 4, 1, norm=True)
    arguments = random_arguments(configuration)
    arguments[0][1, 5, 0, 3, 6] = torch.nan
    spoilt = configuration.kernel(*(argument.to(gpu) for argument in arguments)).isnan()
    assert spoilt[1, 4:8, :2, 2:5, 5:8].all()
    assert spoilt.sum() == 4 * 2 * 3 * 3


def test_autocast_rounds_the_maps_and_gives_float32_gradients(gpu):
    arguments = random_arguments(GroupedConv((1, 8, 2, 3, 3), torch.float32, True, 4, 1))
    maps, weight = (argument.to(gpu).requires_grad_() for argument in arguments)
    with torch.autocast(gpu.type, torch.bfloat16):
        out = ops.grouped_conv(maps, weight, 1)
    assert torch.equal(out, ops.grouped_conv(maps.bfloat16(), weight, 1))
    out.sum().backward()
    assert (out.dtype, maps.grad.dtype, weight.grad.dtype) == (torch.bfloat16, torch.float32, torch.float32)


def test_a_gradient_of_the_gradient(gpu):
    def penalty_gradient(convolve, maps, weight):
        maps, weight = maps.requires_grad_(), weight.requires_grad_()
        (grad,) = torch.autograd.grad(convolve(maps, weight, 2).square().sum(), maps, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), weight)[0].cpu()

    arguments = random_arguments(GroupedConv((1, 8, 2, 3, 4), torch.float32, True, 4, 2))
    expected = penalty_gradient(reference.grouped_conv, *(argument.double() for argument in arguments))
    got = penalty_gradient(ops.grouped_conv, *(argument.to(gpu) for argument in arguments))
    assert torch.dist(got, expected) < 5e-3 * expected.norm()


def test_the_operator_keeps_torchs_contract(gpu):
    arguments = random_arguments(GroupedConv((2, 8, 2, 3, 4), torch.float32, True, 4, 2))
    torch.library.opcheck(ops.grouped_conv, (*(argument.to(gpu).requires_grad_() for argument in arguments), 2))
