import json
import sys

import numpy as np
import onnx
import pytest
import torch

import ship_graphs
from oddframe import core
from oddframe.api import open_model
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.model import Head
from oddframe.model.modules import build_head
from oddframe.runtime import precision, weightless
from oddframe.runtime.compiler import head_examples, require_agreement
from oddframe.runtime.eager import ScoresAndLogits, StepScores
from oddframe.runtime.graphs import SHARED_CODE, Graph, onnxruntime
from oddframe.runtime.precision import Offer
from oddframe.runtime.rewrites import extractor_examples
from oddframe.runtime.weightless import Backbone, fill_backbone, fill_head, metadata_of
from oddframe.types.features import FeatureSpec

FIRST_SCAN = """
import sys
from oddframe import core
core.load("bilt-mobilenet", device="cpu").scan(sys.argv[1])
print(*(name for name in ("torch", "onnxscript") if name in sys.modules))
"""


def shipped(name="bilt-mobilenet"):
    return onnx.load(ship_graphs.bilt_files(name)[0])


def backbone_of(model):
    return Backbone.model_validate_json(metadata_of(model)["backbone"])


def fresh_extractor(**settings) -> FrozenExtractor:
    return open_model("bilt-mobilenet", device="cpu", settings=settings)._extractor


@pytest.fixture
def same_libraries(monkeypatch):
    monkeypatch.setattr(weightless, "library_version", backbone_of(shipped()).libraries.get)


@pytest.fixture
def newer_libraries(monkeypatch):
    monkeypatch.setattr(weightless, "library_version", lambda _: "999")


@pytest.mark.parametrize("name", ship_graphs.BILT)
def test_they_hold_no_weights(name):
    assert sum(file.stat().st_size for file in ship_graphs.bilt_files(name)) < 400_000


def test_a_first_scan_exports_nothing(mobilenet, empty_cache, python, recording):
    assert python("-c", FIRST_SCAN, recording).split() == ([] if backbone_of(shipped()).verified else ["torch"])


def test_it_is_filled_without_the_module_and_agrees_with_it(mobilenet, empty_cache, same_libraries):
    extractor = fresh_extractor()
    graph = extractor.cached_graph
    assert "module" not in vars(extractor)
    module = mobilenet._extractor.module
    require_agreement(graph, module, extractor_examples(module.sampling))
    assert (extractor.encoder.sampling, extractor.features) == (module.sampling, module.features)
    assert Graph.find(extractor.graph_key)


def test_it_is_filled_with_exactly_the_weights_of_the_module(mobilenet):
    backbone, weights = backbone_of(model := shipped()), mobilenet._extractor.module.state_dict()
    backbone.fill(model, backbone.pin.fetch()[0])
    filled = [each for each in model.graph.initializer if each.name in weights]
    assert len(filled) > 200
    assert all(np.array_equal(onnx.numpy_helper.to_array(each), weights[each.name]) for each in filled)


def test_newer_libraries_have_it_checked_against_the_module(mobilenet, empty_cache, newer_libraries):
    extractor = fresh_extractor()
    assert extractor.cached_graph
    assert "module" in vars(extractor)


@pytest.mark.parametrize("change", ["values", "sampling"])
def test_it_is_not_used_if_newer_libraries_build_another_module(mobilenet, empty_cache, newer_libraries, change):
    extractor = fresh_extractor()
    if change == "values":
        extractor.module.network.act2 = torch.nn.ReLU()
    else:
        extractor.module.sampling = extractor.module.sampling.model_copy(update={"keep_aspect": True})
    assert extractor.cached_graph is None
    assert not extractor.graph_key.cached.exists()


def test_none_serves_other_settings_or_weights():
    extractor = fresh_extractor()
    assert extractor.weightless_key.shipped.exists()
    assert not FrozenExtractor(extractor._recipe, {"mean": np.ones(3)}, "cpu").weightless_key.shipped.exists()
    pin = extractor.part.options["pin"] | {"sha256": "0" * 64}
    for change in ({"extractor.size": 128}, {"extractor.keep_aspect": True}, {"extractor.pin": pin}):
        assert not FrozenExtractor(extractor._recipe.changed(change), {}, "cpu").weightless_key.shipped.exists()


@pytest.mark.parametrize("name", ship_graphs.BILT)
def test_a_head_filled_from_its_bundle_agrees_with_its_module(empty_cache, name):
    detector = open_model(name, device="cpu")
    labels, weights = detector._head.labels, detector._head.weights
    graph = fill_head(ship_graphs.bilt_files(name)[1], weights, key="key")
    assert graph, "run `python bench/ship_graphs.py`, and commit what it writes"
    features = FeatureSpec.model_validate_json(metadata_of(shipped(name))["features"])
    module = build_head(detector.recipe, features, labels.names, weights)
    require_agreement(graph, ScoresAndLogits(StepScores(module, labels, boxes=True)), head_examples(module))
    assert json.loads(graph.metadata["reach"]) == module.reach


def test_a_head_with_other_weights_is_checked_but_not_exported(mobilenet, empty_cache, monkeypatch):
    monkeypatch.setattr("oddframe.runtime.onnx_export.to_onnx", lambda *_, **__: pytest.fail("exported"))
    weights = dict(mobilenet._head.weights)
    weights["classifier.bias"] = weights["classifier.bias"] + 1
    head = Head(mobilenet.recipe, mobilenet._extractor, mobilenet._head.labels, weights)
    assert head.cached_scorer() is None
    assert isinstance(head.scorer().scorer, Graph)


def test_a_damaged_one_is_passed_over(tmp_path):
    (damaged := tmp_path / "damaged.onnx").write_bytes(b"junk")
    assert fill_backbone(damaged, pytest.fail, Offer("float32"), key="key", name="it") is None
    assert fill_head(damaged, {}, key="key") is None


def test_a_damaged_download_is_refused(mobilenet, empty_cache, same_libraries, monkeypatch, tmp_path):
    (damaged := tmp_path / "model.safetensors").write_bytes(b"junk")
    monkeypatch.setattr("oddframe_registry.pretrained.download", lambda *_, **__: damaged)
    with pytest.raises(core.DownloadError, match="has checksum"):
        core.load("bilt-mobilenet", device="cpu")


def test_it_runs_in_int8_where_the_module_would(empty_cache, same_libraries, monkeypatch):
    class Exact(onnxruntime.SessionOptions):
        def __init__(self):
            super().__init__()
            self.add_session_config_entry("session.x64quantprecision", "1")  # no overflow without VNNI

    monkeypatch.setattr(onnxruntime, "SessionOptions", Exact)
    monkeypatch.setattr(precision, "has_vnni", lambda: True)
    try:
        extractor = open_model("bilt-convnext-tiny", device="cpu")._extractor
        assert extractor.precision == "int8"
    except core.DownloadError as error:
        pytest.skip(f"needs ConvNeXt from the Hugging Face Hub: {error}")
    assert "module" not in vars(extractor)
    operators = [node.op_type for node in onnx.load(extractor.graph_key.cached).graph.node]
    assert operators.count("MatMulIntegerToFloat") == 2 * 18  # two in each block


def test_their_names_cover_all_the_code_that_they_run(mobilenet):
    extractor, head = mobilenet._extractor.module, mobilenet._head
    runs = {
        "backbones": (extractor, extractor_examples(extractor.sampling)[1]),
        "bilt": (ScoresAndLogits(StepScores(head.module, head.labels, boxes=True)), head_examples(head.module)[1]),
    }
    ran = set()
    for plugin, (module, inputs) in runs.items():
        ran.clear()
        sys.setprofile(lambda frame, *_: ran.add(frame.f_globals.get("__name__", "")))
        try:
            module.eval()(*map(torch.from_numpy, inputs))
        finally:
            sys.setprofile(None)
        own = {name for name in ran if name.startswith(f"oddframe_plugins.{plugin}.")}
        assert own
        assert {name for name in ran - own if name.startswith("oddframe")} <= {"oddframe.core", *SHARED_CODE}
