import itertools

import pytest
import torch
from torch.nn import functional

from oddframe_plugins import branch_fusion
from oddframe_plugins.branch_fusion import CSAM

ARRANGEMENTS = ["channel", "spatial", "parallel", "spatial-channel", "channel-spatial"]
LAYOUTS = [torch.contiguous_format, torch.channels_last_3d]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def equation_1(csam, maps):
    def mlp(pooled):
        return (pooled @ csam.channel.narrow.weight.T).clamp(min=0) @ csam.channel.widen.weight.T

    positions = maps.flatten(2)
    return torch.sigmoid(mlp(positions.mean(2)) + mlp(positions.max(2).values))[..., None, None, None]


def equation_2(csam, maps):
    depth, height, width = maps.shape[2:]
    average, most = (functional.pad(pooled, [3] * 6) for pooled in (maps.mean(1), maps.max(1).values))
    for_average, for_most = csam.spatial.conv.weight[0]
    total = 0
    for d, h, w in itertools.product(range(7), repeat=3):
        moved = (..., slice(d, d + depth), slice(h, h + height), slice(w, w + width))
        total = total + for_average[d, h, w] * average[moved] + for_most[d, h, w] * most[moved]
    return torch.sigmoid(total)[:, None]


def as_in_the_paper(csam, maps, arrangement):
    if arrangement == "parallel":
        return maps * equation_1(csam, maps) * equation_2(csam, maps)
    for gate in arrangement.split("-"):
        maps = maps * {"channel": equation_1, "spatial": equation_2}[gate](csam, maps)
    return maps


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 40, 3, 9, 5), (1, 3, 1, 1, 1), (2, 1, 8, 2, 3)])
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_values_and_gradients_follow_equations_1_and_2(arrangement, shape, layout):
    csam = CSAM(shape[1], arrangement).double()
    for weight in csam.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    maps = torch.randn(shape, dtype=torch.double).contiguous(memory_format=layout).requires_grad_()
    got, expected = csam(maps), as_in_the_paper(csam, maps, arrangement)
    torch.testing.assert_close(got, expected)
    with torch.no_grad():
        torch.testing.assert_close(csam(maps), expected)
    assert got.is_contiguous(memory_format=layout)
    leaves, grad_output = [maps, *csam.parameters()], torch.randn_like(got)
    torch.testing.assert_close(
        torch.autograd.grad(got, leaves, grad_output), torch.autograd.grad(expected, leaves, grad_output)
    )


def test_the_default_is_channel_then_spatial_with_no_biases():
    csam = CSAM(64)
    assert csam.arrangement == "channel-spatial"
    assert [tuple(weight.shape) for weight in csam.parameters()] == [(4, 64), (64, 4), (1, 2, 7, 7, 7)]


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("channels", [1, 8, 256])
def test_it_starts_with_half_open_gates_that_all_learn(channels, arrangement):
    csam, maps = CSAM(channels, arrangement), torch.rand(2, channels, 4, 6, 6) + 0.1
    scaled = csam(maps)
    assert csam.first_gain == (0.5 if arrangement in ("channel", "spatial") else 0.25)
    torch.testing.assert_close(scaled, csam.first_gain * maps, rtol=0.15, atol=0)
    scaled.sum().backward()
    assert all(weight.grad.any() for weight in csam.parameters())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autocast_keeps_the_type_and_the_values(dtype, layout):
    csam, maps = CSAM(32), torch.randn(2, 32, 3, 5, 5).contiguous(memory_format=layout)
    with torch.autocast("cpu", torch.bfloat16):
        scaled = csam(maps.to(dtype))
    assert scaled.dtype == dtype
    torch.testing.assert_close(scaled.float(), csam(maps), rtol=0.03, atol=1e-3)
    scaled.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in csam.parameters())


def test_mistakes_say_what_would_work():
    with pytest.raises(ValueError, match=r"'serial' is not an arrangement.*channel-spatial"):
        CSAM(8, "serial")
    with pytest.raises(ValueError, match="at least 1 channel, not 0"):
        CSAM(0)
    for shape in [(2, 8, 4, 4), (2, 9, 4, 4, 4)]:
        with pytest.raises(ValueError, match=r"takes maps \[N, 8, D, H, W\], not \[2, "):
            CSAM(8)(torch.zeros(shape))
    with pytest.raises(AttributeError, match="CBAM"):
        _ = branch_fusion.CBAM


def test_the_package_is_light_and_its_networks_need_only_torch(python):
    script = """
import sys
sys.modules.update(dict.fromkeys(["oddframe", "oddframe_registry", "pydantic", "pluggy", "torchvision", "timm"]))
import oddframe_plugins.branch_fusion as package
assert "torch" not in sys.modules
import torch
from oddframe_plugins.branch_fusion import branch_fusion_net, c3d, p3d
clips = package.CSAM(3)(torch.ones(2, 3, 4, 16, 16))
print(*branch_fusion_net.BranchFusionNet(branches=2, csam="parallel")(clips).shape)
"""
    assert python("-c", script) == "2 300\n"
