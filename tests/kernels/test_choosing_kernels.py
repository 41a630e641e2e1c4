"""A configuration's first use. Only the clock is faked, since no test asserts a timing."""

import contextlib

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from comparing import random_arguments
from oddframe_plugins import kernels
from oddframe_plugins.branch_fusion.branch_fusion_net import BranchFusionNet
from oddframe_plugins.kernels import autotune, dispatch, library
from oddframe_plugins.kernels.configurations import Csam, GroupedConv, StemConv

CONV = GroupedConv((1, 8, 2, 3, 4), torch.float32, False, 4, 1)


@pytest.fixture
def device(gpu, emulator, monkeypatch, tmp_path):
    """One that has made no choice yet."""
    torch.use_deterministic_algorithms(False)
    monkeypatch.setattr(autotune, "_known", {})
    monkeypatch.setattr(autotune, "cache_folder", lambda: tmp_path)
    if emulator:
        monkeypatch.setattr(dispatch, "on_gpu", lambda maps: maps.is_contiguous(memory_format=torch.channels_last_3d))
        monkeypatch.setattr(library, "_loaded", lambda device: library.Library(emulator._name))
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "emulated")
    return gpu


@pytest.fixture
def times_s(monkeypatch):
    """What the kernel and the reference are said to take."""
    times_s = [1e-6, 2e-6]
    monkeypatch.setattr(autotune, "fastest_s", lambda calls, device: times_s)
    return times_s


@contextlib.contextmanager
def launches():
    names, launch = [], library.launch
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "launch", lambda *arguments: (launch(*arguments), names.append(arguments[0])))
        yield names


def convolve(device):
    return kernels.grouped_conv(*(argument.to(device) for argument in random_arguments(CONV)), 1)


@pytest.mark.parametrize(("kernel_s", "path"), [(1e-6, "kernel"), (3e-6, "PyTorch")])
def test_the_faster_path_is_kept_and_a_later_process_needs_no_trial(device, times_s, kernel_s, path):
    times_s[0] = kernel_s
    convolve(device)
    autotune._known.clear()
    times_s.reverse()
    with launches() as names:
        convolve(device)
    assert names == ["grouped_conv"] * (path == "kernel")
    why = f"the kernel took {kernel_s * 1e6:.0f} us, and PyTorch 2 us"
    assert list(autotune.describe_gpu(device))[1:] == [f"  {path} for {CONV}: {why}"]


@pytest.mark.parametrize("spoilt", ["grouped_conv", "grouped_conv_weight_gradient"])
def test_a_wrong_kernel_is_never_used_however_fast(device, times_s, monkeypatch, caplog, spoilt):
    def launch(name, *arguments, real=library.launch):
        real(name, *arguments)
        arguments[-1][0, 0] *= 1.5 if name == spoilt else 1

    monkeypatch.setattr(library, "launch", launch)
    maps, weight = (argument.to(device) for argument in random_arguments(CONV))
    kernels.grouped_conv(torch.zeros_like(maps), weight.requires_grad_(), 1)
    with launches() as names:
        kernels.grouped_conv(maps, weight, 1).sum().backward()
    assert names == []
    assert "the kernel is wrong here" in caplog.text
    assert "the kernel is wrong here" in list(autotune.describe_gpu(device))[1]


@pytest.mark.parametrize(("folded_s", "channels"), [(1e-6, 16), (3e-6, 3)])
def test_the_stem_is_folded_where_that_is_faster(device, times_s, monkeypatch, folded_s, channels):
    convolve(device)  # the stem launches no kernel of ours
    times_s[0], stem = folded_s, StemConv((1, 3, 2, 6, 6), torch.bfloat16, False, 8, 7)
    clips, weight = (argument.to(device) for argument in random_arguments(stem))
    seen, conv3d = [], torch.nn.functional.conv3d
    with torch.autocast(device.type, torch.bfloat16):
        kernels.stem_conv(clips, weight)
        monkeypatch.setattr(torch.nn.functional, "conv3d", lambda *a, **k: seen.append(a[0]) or conv3d(*a, **k))
        kernels.stem_conv(clips, weight)
    assert [maps.shape[1] for maps in seen] == [channels]
    assert seen[0].is_contiguous(memory_format=torch.channels_last_3d)


def test_no_clock_decides_when_results_must_repeat(device, times_s):
    times_s.reverse()
    torch.use_deterministic_algorithms(True, warn_only=True)
    convolve(device)
    assert autotune.verdicts(device)[f"{CONV}, deterministic"].kernel


def test_a_damaged_record_is_made_again(device, times_s, tmp_path):
    convolve(device)
    (record,) = tmp_path.rglob("*.json")
    record.write_text('["cut sho')
    autotune._known.clear()
    convolve(device)
    assert autotune.verdicts(device)[str(CONV)].kernel


def test_a_trial_that_runs_out_of_memory_costs_only_this_process_the_kernel(device, times_s, monkeypatch, caplog):
    def judge(*_):
        raise torch.OutOfMemoryError("no room")

    with monkeypatch.context() as patch, launches() as names:
        patch.setattr(autotune, "judge", judge)
        expected = convolve(device)
    assert names == []
    assert "no room" in caplog.text
    autotune._known.clear()
    torch.testing.assert_close(convolve(device), expected, rtol=0, atol=5e-3)


def test_the_switch_and_unsupported_shapes_go_to_the_reference(device, times_s, monkeypatch):
    convolve(device)
    maps = torch.ones(1, 12, 2, 2, 2, device=device).to(memory_format=torch.channels_last_3d)
    with launches() as names:
        assert kernels.grouped_conv(maps, maps.new_ones(12, 4, 3, 3, 3), 1).eq(32).all()
        assert kernels.grouped_conv(maps[:, :8].clone(), maps.new_ones(8, 2, 3, 3, 3), 1).eq(16).all()
        monkeypatch.setenv("ODDFRAME_KERNELS", "Off")
        convolve(device)
    assert names == []


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_trial_leaves_the_callers_seed_and_checkpointing_alone(device, reentrant):
    arguments = random_arguments(Csam((1, 8, 1, 2, 3), torch.float32, True, 1))
    arguments = [argument.to(device).requires_grad_() for argument in arguments]
    torch.manual_seed(0)
    checkpoint(kernels.csam, *arguments, use_reentrant=reentrant).sum().backward()
    drawn = torch.rand(4, device=device)
    assert torch.equal(drawn, torch.rand(4, device=device, generator=torch.Generator(device).manual_seed(0)))
    assert [verdict.why[:15] for verdict in autotune.verdicts(device).values()] == ["the kernel took"] * (1 + reentrant)


@pytest.mark.parametrize("training", [False, True])
def test_branch_fusion_net_takes_the_kernels_unasked(device, times_s, monkeypatch, training):
    torch.manual_seed(0)
    network = (
        BranchFusionNet(branches=2, preset="table-3", csam="channel-spatial").stages[:2].to(device).train(training)
    )
    for name, weight in network.named_parameters():
        if name.endswith("norm.weight"):
            torch.nn.init.uniform_(weight, 0.5, 1)
    maps = torch.randn(2, 64, 2, 4, 4, device=device).to(memory_format=torch.channels_last_3d)

    def run():
        with torch.inference_mode(not training), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            out = network(maps)
            gradients = torch.autograd.grad(out.square().sum(), list(network.parameters())) if training else []
        return torch.cat([each.flatten() for each in (out, *gradients)])

    run()
    with launches() as names:
        got = run()
    assert [names.count(name) for name in ("csam_forward", "csam_backward", "grouped_conv")] == (
        [4, 4, 8] if training else [4, 0, 4]
    )
    monkeypatch.setenv("ODDFRAME_KERNELS", "off")
    assert torch.dist(got, run()) < 1e-3 * got.norm()
