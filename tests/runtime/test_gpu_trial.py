"""`--device auto`, with the CPU standing in for GPUs that are good, wrong, slow or unsupported."""

import ctypes
import warnings

import pytest
import torch
from typer.testing import CliRunner

from oddframe import core
from oddframe.cli.app import app
from oddframe.runtime import gpu_trial, hardware


@pytest.fixture
def driver(monkeypatch):
    load = ctypes.CDLL
    monkeypatch.setattr(ctypes, "CDLL", lambda name, *rest, **more: name == "libcuda.so.1" or load(name, *rest, **more))
    hardware._try_gpu.cache_clear()
    yield
    hardware._try_gpu.cache_clear()


@pytest.fixture
def install_gpu(driver, monkeypatch):
    def install(*, gain=1.0, time_s=0.001, fault=None):
        def timed(device, pictures, weights, real=gpu_trial._timed):
            if device != "cpu" and fault:
                fault()
            result, _ = real("cpu", pictures, weights)
            return (result, 0.01) if device == "cpu" else (gain * result, time_s)

        monkeypatch.setattr(gpu_trial, "_timed", timed)

    return install


def no_kernels():
    warnings.warn("GTX 1060 with CUDA capability sm_61 is not compatible\n  with this PyTorch", stacklevel=1)
    raise RuntimeError("CUDA error: no kernel image is available")


def test_a_gpu_that_agrees_and_is_faster_is_taken(install_gpu):
    install_gpu(gain=1.001)
    assert hardware.best_device() == ("cuda", "a trial took 1.0 ms on GPU 0 and 10.0 ms on the CPU")


def test_a_slower_gpu_is_taken_only_when_it_is_asked_for(install_gpu):
    install_gpu(time_s=0.02)
    assert [hardware.choose_device(asked) for asked in ("auto", "cuda", "cuda:1")] == ["cpu", "cuda", "cuda:1"]


@pytest.mark.parametrize(
    ("flaw", "why"),
    [
        ({"gain": 1.1}, "gives other results than the CPU"),
        ({"gain": torch.nan}, "gives other results than the CPU"),
        ({"fault": no_kernels}, "sm_61 is not compatible with this PyTorch"),
    ],
)
def test_a_gpu_that_does_not_work_is_never_taken(install_gpu, flaw, why):
    install_gpu(**flaw)
    assert hardware.choose_device("auto") == "cpu"
    with pytest.raises(core.ConfigError, match=why):
        hardware.choose_device("cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine on which CUDA does not start")
def test_a_driver_that_torch_cannot_use_breaks_neither_a_scan_nor_the_doctor(driver, monkeypatch, recording):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # as with an old driver, which can still be asked that
    seed = torch.get_rng_state()
    done = CliRunner().invoke(app, ["doctor"])
    assert done.exit_code == 0, done.output
    assert "device: cpu" in done.output
    assert "cannot use GPU 0" in done.output
    assert torch.equal(seed, torch.get_rng_state())
    assert len(core.load("cctv-fast").scan(recording).scores)
