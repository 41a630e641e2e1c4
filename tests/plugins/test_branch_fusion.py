import tomllib

import pytest
import torch
from torch import nn
from torch.nn import functional

from oddframe import core
from oddframe.discovery.catalog import installed
from oddframe.runtime.compiler import compile_module
from oddframe_plugins.branch_fusion import CSAM
from oddframe_plugins.branch_fusion.branch_fusion_net import BranchFusionNet
from oddframe_plugins.branch_fusion.layers import PointwiseConv
from oddframe_plugins.branch_fusion.p3d import Pseudo3D

DIMS = {"branch-fusion": 300, "c3d": 4096, "r3d": 512, "r2plus1d": 512, "p3d": 2048}
PARAMETERS = {
    "branch-fusion": 15_578_348,
    "branch-fusion-csam": 16_976_476,
    "c3d": 61_214_464,
    "c3d-csam": 61_294_182,
    "r3d": 33_166_272,
    "r3d-csam": 33_258_800,
    "r2plus1d": 31_300_125,
    "r2plus1d-csam": 31_392_653,
    "p3d": 24_925_632,  # ResNet-50's 23,508,032, and 13 temporal convolutions with their BatchNorms
    "p3d-csam": 27_451_552,
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def extractor(name, **options):
    component = installed().component("extractor", name)
    return component(component.Config.parse(options, where="extractor"))


def outline(name, **options):
    """An extractor with shapes but no values, which costs nothing to build or run."""
    with torch.device("meta"):
        return extractor(name, **options)


def count(module):
    return sum(weight.numel() for weight in module.parameters())


def steps_for(module, number):
    return torch.randint(256, (number, *module.sampling.step_shape), dtype=torch.uint8)


def wake(module):
    """Some blocks start as the identity, which would hide their branches from a test."""
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm3d) and not norm.weight.any():
            nn.init.constant_(norm.weight, 0.5)
    return module


@pytest.mark.parametrize(("model", "parameters"), PARAMETERS.items())
def test_each_named_model_has_its_parameter_count(model, parameters):
    recipe = tomllib.loads(installed().model(model).path.read_text())
    assert recipe["extractor"]["name"] == model.removesuffix("-csam")
    assert recipe["head"] == {"name": "bi-gru"}
    module = outline(**recipe["extractor"])
    assert count(module) == count(module.network) == parameters
    assert not module.pretrained


def test_table_3_as_printed_is_a_preset():
    assert count(outline("branch-fusion", preset="table-3")) == 8_951_788


@pytest.mark.parametrize("options", [{}, {"preset": "table-3"}, {"csam": True, "branches": 24}])
def test_stage_shapes_are_those_of_table_3(options):
    network = outline("branch-fusion", **options).network
    maps, shapes = torch.empty(2, 3, 16, 112, 112, device="meta"), []
    for stage in [network.stem, *network.stages]:
        maps = stage(maps)
        shapes.append(maps.shape[1:])
    assert shapes == [(64, 8, 28, 28), (256, 8, 28, 28), (512, 4, 14, 14), (1024, 2, 7, 7), (2048, 1, 4, 4)]


@pytest.mark.parametrize("branches", [16, 24, 48])
def test_a_branch_keeps_its_width(branches):
    convs = [conv for conv in outline("branch-fusion", branches=branches).modules() if getattr(conv, "groups", 1) > 1]
    assert [conv.groups for conv in convs] == [branches] * 8
    assert [conv.in_channels / branches for conv in convs] == [4, 4, 8, 8, 16, 16, 32, 32]


@pytest.mark.parametrize("place", ["before-sum", "after-sum"])
def test_csam_is_on_the_chosen_side_of_the_sum(place):
    block = wake(extractor("branch-fusion", csam=True, csam_place=place, branches=2)).network.stages[0][1]
    maps = torch.randn(2, 256, 2, 3, 3)
    branch = block.widen(block.inner(maps))
    total = block.csam(branch) + maps if place == "before-sum" else block.csam(branch + maps)
    torch.testing.assert_close(block(maps), total.relu())


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last_3d])
@pytest.mark.parametrize("stride", [1, 2, (1, 2, 2)])
def test_the_pointwise_product_equals_a_convolution(stride, layout):
    conv = PointwiseConv(6, 10, stride).double()
    maps = torch.randn(2, 6, 3, 4, 5, dtype=torch.double).contiguous(memory_format=layout).requires_grad_()
    got, expected = conv(maps), functional.conv3d(maps, conv.weight, stride=stride)
    torch.testing.assert_close(got, expected)
    leaves, grad_output = [maps, conv.weight], torch.randn_like(got)
    torch.testing.assert_close(
        torch.autograd.grad(got, leaves, grad_output), torch.autograd.grad(expected, leaves, grad_output)
    )


def test_the_stem_equals_one_with_its_relu_before_the_pool():
    stem, clips = BranchFusionNet(branches=2).stem, torch.randn(2, 3, 4, 16, 16)
    got, expected = stem(clips), functional.max_pool3d(stem[0](clips).relu(), 3, stride=2, padding=1)
    torch.testing.assert_close(got, expected)
    leaves, grad_output = list(stem.parameters()), torch.randn_like(got)
    torch.testing.assert_close(
        torch.autograd.grad(got, leaves, grad_output), torch.autograd.grad(expected, leaves, grad_output)
    )


def test_maps_and_their_gradients_stay_channels_last():
    module, seen = extractor("branch-fusion", csam=True, branches=2, frames=4, size=64), []

    def watch(stage, inputs, maps):
        seen.append(maps)
        maps.register_hook(seen.append)

    for stage in [module.network.stem, *module.network.stages]:
        stage.register_forward_hook(watch)
    module(steps_for(module, 2)).sum().backward()
    assert [maps.is_contiguous(memory_format=torch.channels_last_3d) for maps in seen] == [True] * 10


@pytest.mark.parametrize("name", ["branch-fusion", "r3d"])
def test_only_blocks_that_keep_their_shape_start_without_their_branch(name):
    strided, plain = extractor(name, csam=True).network.stages[1]
    maps = torch.rand(2, 256 if name == "branch-fusion" else 64, 2, 4, 4, requires_grad=True)
    smaller = strided(maps)
    assert torch.equal(plain(smaller), smaller)
    smaller.square().sum().backward()
    assert maps.grad.any(dim=1).all()  # every position is seen


def test_p3d_takes_its_three_designs_in_turn():
    blocks = [block for block in outline("p3d").modules() if isinstance(block, Pseudo3D)]
    assert "".join(block.design for block in blocks) == "ABCABCABCABCA"
    maps = torch.randn(2, 4, 3, 5, 5)
    a, b, c = (Pseudo3D(4, design) for design in "ABC")
    torch.testing.assert_close(a(maps), a.temporal(a.spatial(maps)))
    torch.testing.assert_close(b(maps), b.spatial(maps) + b.temporal(maps))
    torch.testing.assert_close(c(maps), c.spatial(maps) + c.temporal(c.spatial(maps)))


@pytest.mark.parametrize(("frames", "size"), [(16, 112), (8, 64), (1, 16), (21, 75)])
@pytest.mark.parametrize("name", DIMS)
def test_any_clip_size_gives_one_feature_a_step(name, frames, size):
    module = outline(name, frames=frames, size=size).eval()
    assert module(steps_for(module, 3).to("meta")).shape == (3, *module.features.shape) == (3, 1, DIMS[name])


def test_steps_follow_each_other_without_overlap():
    assert outline("r3d").sampling == core.Sampling(width=112, height=112, frames=16, spacing_s=0.04, stride_s=0.64)
    sampling = outline("r3d", frames=8, fps=10).sampling
    assert (sampling.spacing_s, sampling.stride_s) == (0.1, 0.8)


@pytest.mark.parametrize("name", DIMS)
def test_with_csam_it_starts_well_learns_everywhere_and_compiles(name, caplog):
    module = extractor(name, csam=True, frames=8, size=32)
    with torch.no_grad():
        assert 0.1 < module(steps_for(module, 2)).square().mean().sqrt() < 10

    features = wake(module)(steps_for(module, 2))
    features.backward(torch.randn_like(features))
    assert [key for key, weight in module.named_parameters() if weight.grad is None or not weight.grad.any()] == []

    examples = [[steps_for(module, number).numpy()] for number in (2, 1)]
    assert compile_module(module, examples, key=f"test-{name}", name=name, metadata={}) is not None, caplog.text


def test_features_are_float32_under_autocast():
    module = extractor("branch-fusion", csam=True, branches=2, frames=2, size=16)
    with torch.autocast("cpu", torch.bfloat16):
        assert module(steps_for(module, 2)).dtype == torch.float32


@pytest.mark.parametrize(
    ("given", "arrangements"),
    [(True, {"channel-spatial"}), ("parallel", {"parallel"}), (False, set()), ("off", set())],
)
def test_csam_is_a_switch_or_an_arrangement(given, arrangements):
    module = outline("r3d", csam=given)
    assert {csam.arrangement for csam in module.modules() if isinstance(csam, CSAM)} == arrangements
    assert module.Config.parse(module.config.model_dump(mode="json")) == module.config


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("p3d", {"csam": "serial"}, "extractor.csam = 'serial'.*'off'.*'channel-spatial'"),
        ("branch-fusion", {"branches": 0}, "extractor.branches = 0"),
        ("r3d", {"branches": 16}, "extractor.branches is not an option"),
        ("c3d", {"size": 800}, "320,000 inputs.*fewer or smaller frames"),
    ],
)
def test_wrong_options_say_what_would_work(name, options, message):
    with pytest.raises(core.ConfigError, match=message):
        outline(name, **options)


def test_the_bare_network_refuses_a_misspelt_choice():
    with pytest.raises(ValueError, match=r"'before'.*before-sum, after-sum"):
        BranchFusionNet(csam_place="before")
