import numpy as np
import onnx
import pytest
import torch
from torch import nn
from toy_plugin.parts import PerStep

from footage import scene, write_video
from oddframe import core
from oddframe.model.model import Head
from oddframe.runtime import onnx_export
from oddframe.runtime.batching import random_steps
from oddframe.runtime.compiler import checked, compile_head, head_examples, require_agreement
from oddframe.runtime.eager import ScoresAndLogits, StepScores
from oddframe.runtime.graphs import Graph, GraphKey, onnxruntime
from oddframe.runtime.onnx_export import to_onnx
from oddframe.runtime.rewrites import to_int8

SCAN = """
import sys
from oddframe import core
timeline = core.load(sys.argv[1], device="cpu").scan(sys.argv[2])
print(len(timeline.events), "torch" in sys.modules)
"""


def test_a_scan_with_cached_graphs_imports_no_torch(empty_cache, python, toy_model, recording):
    assert python("-c", SCAN, toy_model, recording).split() == ["1", "True"]
    assert python("-c", SCAN, toy_model, recording).split() == ["1", "False"]


def test_mobilenets_graphs_agree_with_its_modules(mobilenet):
    encoder, scorer = mobilenet._extractor.encoder, mobilenet._head.scorer().scorer
    assert isinstance(encoder.run, Graph)
    assert isinstance(scorer, Graph)
    steps, mask = random_steps(encoder.sampling, 10), np.arange(10) < np.array([[10], [7], [1]])
    with torch.no_grad():
        features = mobilenet.extractor(torch.from_numpy(steps))
        scores = mobilenet.head(features.expand(3, -1, -1, -1), torch.from_numpy(mask)).window.sigmoid()
    assert encoder.run(steps) == pytest.approx(features.numpy(), abs=1e-3)
    assert encoder.run(steps[3:4]) == pytest.approx(encoder.run(steps)[3:4], abs=1e-5)
    assert scorer(np.stack([encoder.run(steps)] * 3), mask)[:, 0] == pytest.approx(scores.numpy(), abs=1e-4)


def test_a_damaged_graph_is_built_again(empty_cache, toy_model, recording):
    before = core.load(toy_model, device="cpu").scan(recording).scores
    graphs = list(empty_cache.glob("graphs/*"))
    for graph in graphs:
        graph.write_bytes(b"junk")
    assert core.load(toy_model, device="cpu").scan(recording).scores.tolist() == before.tolist()
    assert {graph.stat().st_size > 4 for graph in graphs} == {True}


def test_a_scan_works_when_the_cache_cannot_be_written(empty_cache, toy_model, recording, caplog):
    empty_cache.touch()
    assert core.load(toy_model, device="cpu").scan(recording).events
    assert "cache cannot be written" in caplog.text


def test_a_head_that_cannot_be_exported_runs_in_torch(clips, recording, caplog):
    detector = core.load("toy", settings={"head.name": "branching", "training.epochs": 20}, device="cpu")
    detector.fit(clips)
    assert len(detector.scan(recording).events) == 1
    assert 'the head "branching" runs in PyTorch' in caplog.text


@pytest.fixture
def run_with_helper(empty_cache, python, toy_model, tmp_path):
    """A feature from a new process whose extractor calls `helper.py`, a file in no plugin's package."""
    script = """
import pathlib, sys
import numpy as np
from oddframe import core
import helper, toy_plugin.parts as parts
forward = parts.Colour.forward
parts.Colour.forward = lambda self, steps: forward(self, steps) * helper.SIGN
if sys.argv[2]:
    pathlib.Path("helper.py").write_text(sys.argv[2])
encoder = core.load(sys.argv[1], device="cpu")._extractor.encoder
print(encoder.run(np.zeros((1, *encoder.sampling.step_shape), np.uint8)).sum())
"""
    (tmp_path / "helper.py").write_text("SIGN = 1")
    return lambda edit="": float(python("-B", "-c", script, toy_model, edit, cwd=tmp_path))


def test_an_edit_to_a_helper_builds_the_graph_again(run_with_helper, tmp_path):
    before = run_with_helper()
    (tmp_path / "helper.py").write_text("SIGN = -1")
    assert run_with_helper() != pytest.approx(before, abs=0.01)


def test_code_that_was_edited_after_it_was_imported_is_not_cached(run_with_helper):
    assert run_with_helper(edit="SIGN = -1") != pytest.approx(run_with_helper(), abs=0.01)


def test_a_change_to_the_frozen_extractor_reaches_no_graph(empty_cache, toy_model, recording):
    detector = core.load(toy_model, device="cpu")
    detector.extractor.project.weight.zero_()
    assert len(detector.scan(recording).events) == 1


def test_what_guards_a_division_is_not_simplified_away():
    class Guarded(nn.Module):
        def forward(self, values):
            return values / (values.square().sum(dim=1, keepdim=True) + 1e-12).sqrt()

    graph = Graph(to_onnx(Guarded(), [np.ones((2, 3), np.float32)], free_axes=1).SerializeToString())
    assert graph(np.zeros((1, 3), np.float32)).tolist() == [[0, 0, 0]]


def test_onnx_runtime_fuses_what_is_exported(tmp_path):
    layers = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.Linear(4, 4), nn.GELU(), nn.Linear(4, 4), nn.GELU("tanh")
    module, examples = nn.Sequential(*layers, nn.LayerNorm(4)), [[np.ones((2, 3, 4, 4), np.float32)]]
    model, _ = checked(to_onnx(module, examples[0], free_axes=1), module, examples, {})
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(model, options)
    operators = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert operators == ["Conv", "MatMul", "BiasGelu", "MatMul", "FastGelu", "LayerNormalization"]


def test_int8_finds_the_products_of_an_exported_graph():
    module = nn.Sequential(nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128))
    model = to_onnx(module, [np.ones((2, 3, 128), np.float32)], free_axes=1)
    assert to_int8(model) == 2
    # Without VNNI the values may overflow, so tests/runtime/test_precision.py checks those.
    assert Graph(model.SerializeToString())(np.ones((1, 3, 128), np.float32)).shape == (1, 3, 128)


def test_the_exporter_says_nothing_and_the_warning_gives_its_reason(empty_cache, python, clips, recording):
    script = """
import logging, sys
sys.stderr = sys.stdout
from oddframe import core
detector = core.load("toy", settings={"head.name": "branching", "training.epochs": 1}, device="cpu")
logging.getLogger("oddframe").addHandler(logging.NullHandler())
logging.getLogger("oddframe.runtime").addHandler(logging.StreamHandler())
detector.fit(sys.argv[1])
detector.scan(sys.argv[2])
"""
    (line,) = python("-c", script, clips, recording).splitlines()
    assert line.startswith('the head "branching" runs in PyTorch, which is slower: ')
    assert "data-dependent" in line


def test_a_head_fine_tuned_on_a_few_quiet_marks_runs_as_a_graph(tmp_path):
    """Its BatchNorm learns that little moves, and it then scores the check's noise at about 1e-17."""
    rows = ["path,label,start,end,rest"]
    for seed in range(2):
        write_video(tmp_path / f"{seed}.mp4", scene(("normal", 8), ("alarm", 4), ("normal", 4), seed=seed))
        rows += [f"{seed}.mp4,fight,8,12,unknown", f"{seed}.mp4,normal,0,4,unknown"]
    (tmp_path / "marks.csv").write_text("\n".join(rows))
    detector = core.load("cctv-fast", device="cpu")
    detector.fit(tmp_path / "marks.csv")
    assert isinstance(detector._head.scorer().scorer, Graph)


def default_head(logit_shift=0.0):
    """The default model's head, made more confident as fine-tuning on a few marks makes it."""
    detector = core.load("cctv-fast", device="cpu")
    weights = detector._head.weights | {"classifier.1.bias": detector._head.weights["classifier.1.bias"] + logit_shift}
    return Head(detector.recipe, detector._extractor, detector._head.labels, weights)


@pytest.mark.parametrize("shift", [-120, -12, -7, 30])
def test_a_confident_head_runs_as_a_graph(empty_cache, shift):
    assert isinstance(default_head(shift).scorer().scorer, Graph)


@pytest.mark.parametrize("shift", [-40, 40])
def test_a_confident_head_does_not_hide_a_wrong_graph(empty_cache, shift):
    graph, other = default_head(shift).scorer().scorer, default_head(shift + 1)
    with pytest.raises(ValueError, match="other values"):
        require_agreement(graph, ScoresAndLogits(StepScores(other.module, other.labels)), head_examples(other.module))


def test_a_head_that_is_trained_again_is_not_exported_again(detector, clips, recording, monkeypatch):
    before = detector.scan(recording).scores
    monkeypatch.setattr(onnx_export, "to_onnx", lambda *_, **__: pytest.fail("exported"))
    again = core.load("toy", settings={"training.epochs": 1, "training.learning_rate": 0.0123}, device="cpu")
    again.fit(clips)
    assert again.scan(recording).scores != pytest.approx(before, abs=0.01)
    assert isinstance(again._head.scorer().scorer, Graph)


def test_a_head_that_keeps_a_weight_outside_its_state_is_exported_again(empty_cache):
    def compiled(gain):
        head = PerStep(None, core.HeadContext(core.FeatureSpec(dim=2, space="test"), ("one",), 3))
        head.register_forward_pre_hook(lambda _, given: (given[0] * gain, given[1]))
        return compile_head(StepScores(head, core.Labels(("one",))), key=f"{gain}", template=GraphKey("one"), name="")

    assert compiled(2)
    assert compiled(3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_trains_and_gives_the_cpus_scores(clips, recording, tmp_path):
    detector = core.load("toy")
    detector.fit(clips)
    detector.save(tmp_path / "model")
    assert next(detector.head.parameters()).is_cuda
    on_cpu = core.load(tmp_path / "model", device="cpu").scan(recording).scores
    assert detector.scan(recording).scores == pytest.approx(on_cpu, abs=2e-3)
