import os

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from toy_plugin.parts import Colour

from oddframe import core
from oddframe.data.feature_cache import FeatureCache
from oddframe.model import extractor as frozen
from oddframe.runtime import precision
from oddframe.runtime import rewrites as int8
from oddframe.runtime.batching import random_steps
from oddframe.runtime.eager import Eager, HalfEager
from oddframe.runtime.precision import Offer, offer_for
from oddframe.types.machine import has_vnni

needs_vnni = pytest.mark.skipif(not has_vnni(), reason="needs a processor with VNNI")


class Wide(nn.Module):
    """Stands in for the toy's projection. One channel is far larger than the rest, and says nothing, as in a ViT."""

    def __init__(self):
        super().__init__()
        self.widen, self.mix, self.narrow = nn.Linear(3, 128), nn.Linear(128, 128), nn.Linear(128, 8)
        with torch.no_grad():
            self.widen.bias[5], self.mix.weight[:, 5] = 24, 0

    def forward(self, colours):
        return self.narrow(self.mix(self.widen(colours[:, None] * torch.tensor([[20.0], [-3.0]]) / 8))).sum(dim=1)


@pytest.fixture
def wide(empty_cache, monkeypatch):
    """Loads the toy with a large product in its extractor, and these attributes."""
    build = Colour.__init__

    def load(asked="", device="cpu", **attributes):
        def init(self, config):
            build(self, config)
            self.project = Wide()
            vars(self).update(attributes)

        monkeypatch.setattr(Colour, "__init__", init)
        monkeypatch.setenv("ODDFRAME_PRECISION", asked)
        return core.load("toy", device=device)

    return load


def errors(extractor):
    steps = random_steps(extractor.encoder.sampling, 8)
    expected = Eager(extractor.module, extractor.device)(steps)
    return np.linalg.norm(extractor.encoder.run(steps) - expected, axis=2) / np.linalg.norm(expected, axis=2)


@pytest.mark.parametrize(
    ("asked", "device", "vnni", "expected", "warned"),
    [
        ("", "cpu", True, Offer("int8"), False),
        ("auto", "cpu", False, Offer("float32"), False),
        ("auto", "cuda:1", True, Offer("float16"), False),
        ("float32", "cpu", True, Offer("float32"), False),
        ("float32", "cpu", False, Offer("float32"), False),
        ("float32", "cuda", True, Offer("float32"), False),
        ("int8", "cpu", True, Offer("int8", requested=True), False),
        ("int8", "cpu", False, Offer("float32"), True),
        ("int8", "cuda", True, Offer("float32"), True),
        ("float16", "cpu", True, Offer("float32"), True),
    ],
)
def test_what_is_offered(monkeypatch, caplog, asked, device, vnni, expected, warned):
    monkeypatch.setenv("ODDFRAME_PRECISION", asked)
    monkeypatch.setattr(precision, "has_vnni", lambda: vnni)
    assert (offer_for(device), "running in float32" in caplog.text) == (expected, warned)


def test_an_unknown_precision(oddframe, toy_model, recording, monkeypatch):
    monkeypatch.setenv("ODDFRAME_PRECISION", "fp8")
    result = oddframe("scan", recording, "--model", toy_model)
    assert result.exit_code == 2
    assert 'ODDFRAME_PRECISION is "fp8"' in result.stderr


@needs_vnni
@pytest.mark.parametrize(
    ("asked", "attributes", "expected"),
    [
        ("int8", {}, "float32"),
        ("", {"precisions": ("float16",)}, "float32"),
        ("", {"precisions": ("int8",)}, "int8"),
        ("float32", {"precisions": ("int8",)}, "float32"),
        ("", {"precisions_on_request": ("int8",)}, "float32"),
        ("int8", {"precisions_on_request": ("int8",)}, "int8"),
    ],
)
def test_only_an_extractor_that_opts_in_is_reduced(wide, asked, attributes, expected):
    extractor = wide(asked, **attributes)._extractor
    assert extractor.precision == expected
    least, most = (1e-4, 0.06) if expected == "int8" else (0, 1e-4)
    assert least <= errors(extractor).max() < most


@needs_vnni
def test_batching_changes_no_int8_feature(wide):
    encoder = wide(precisions=("int8",))._extractor.encoder
    steps = random_steps(encoder.sampling, 5)
    steps[0], steps[1] = 0, 255
    assert encoder.run(steps).tolist() == [encoder.run(step[None])[0].tolist() for step in steps]


@needs_vnni
def test_the_rotation_tames_a_large_channel(wide, monkeypatch):
    rotated = errors(wide(precisions=("int8",))._extractor).mean()
    monkeypatch.setattr(int8, "_rotation", lambda size: np.eye(size, dtype=np.float32))
    assert rotated < 0.7 * errors(wide("int8", precisions=("int8",))._extractor).mean()


@needs_vnni
def test_a_graph_that_strays_stays_in_float32(wide, monkeypatch, caplog):
    monkeypatch.setattr(int8, "_rotation", lambda size: 2 * np.eye(size, dtype=np.float32))
    extractor = wide(precisions=("int8",))._extractor
    assert extractor.precision == "float32"
    assert errors(extractor).max() < 1e-4
    assert "in int8 its features are more than" in caplog.text


@needs_vnni
def test_precisions_share_no_graph_or_feature_but_do_share_a_model(wide, clips, recording, tmp_path, monkeypatch):
    trained = wide(precisions=("int8",))
    trained.fit(clips, out=tmp_path / "model")
    found = {}
    for asked in ("auto", "float32", "auto"):
        monkeypatch.setenv("ODDFRAME_PRECISION", asked)
        detector = core.load(tmp_path / "model", device="cpu")
        assert len(detector.scan(recording).events) == 1
        folder = FeatureCache(detector._extractor, None, pixels=False).folder
        assert found.setdefault(detector._extractor.precision, folder) == folder
    assert found["int8"].parent != found["float32"].parent

    trained.export(tmp_path / "model.onnx")
    assert "QuantizeLinear" not in {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}


@pytest.fixture(params=["cpu", "cuda"])
def half_device(request, monkeypatch):
    """The CPU stands in for a GPU, with its own float16."""
    if request.param == "cpu":
        monkeypatch.setattr(frozen, "offer_for", lambda *_: Offer("float16"))
        monkeypatch.setattr(frozen.FrozenExtractor, "_compile", lambda _: None)
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return request.param


def test_float16_is_used_where_it_is_accepted(wide, half_device):
    assert wide(device=half_device)._extractor.precision == "float32"
    extractor = wide(device=half_device, precisions=("float16",))._extractor
    assert extractor.precision == "float16"
    assert 1e-5 < errors(extractor).max() < 0.01


def test_an_extractor_that_overflows_float16_stays_in_float32(wide, half_device, caplog):
    extractor = wide(device=half_device, precisions=("float16",))._extractor
    extractor.module.project.widen.bias[5] = 1e6
    assert extractor.precision == "float32"
    assert "in float16 its features are more than" in caplog.text


def test_a_step_that_overflows_float16_is_computed_again(half_device):
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, 1000.1)
    assert HalfEager(layer, half_device)(np.float32([[1], [100]]))[:, 0] == pytest.approx([1000, 100_010])


def test_optical_flow_stays_in_float32():
    extractor = core.load("cctv-fast", device="cpu").extractor
    assert extractor.precisions + extractor.precisions_on_request == ()


def test_the_gpu_scan_says_what_it_lacks(python, pytestconfig):
    script = pytestconfig.rootpath / "bench" / "gpu_scan.py"
    assert "not measured: it needs oddframe, av" in python("-S", script, env={"PATH": os.environ["PATH"]})


def test_the_argument_outranks_the_variable(toy_model, recording, oddframe, monkeypatch):
    monkeypatch.setenv("ODDFRAME_PRECISION", "half")
    assert core.load(toy_model, precision="float32").scan(recording).events
    assert oddframe("scan", recording, "--model", toy_model, "--precision", "float32").exit_code == 0
    with pytest.raises(core.ConfigError, match='the precision is "fp16"'):
        core.load(toy_model, precision="fp16")
