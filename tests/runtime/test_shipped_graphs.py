import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import ship_graphs
from footage import write_video
from oddframe import core
from oddframe.model.model import Head
from oddframe.runtime.compiler import head_examples, require_agreement
from oddframe.runtime.eager import ScoresAndLogits, StepScores
from oddframe.runtime.graphs import SHARED_CODE, Graph, GraphKey
from oddframe.runtime.rewrites import extractor_examples
from oddframe.testing.components import varied_steps
from street import street

REMEDY = "run `python bench/ship_graphs.py`, and commit what it writes"

FIRST_SCAN = """
import sys
from oddframe import core
detector = core.load(sys.argv[1], device="cpu")
if not detector.trained:
    detector.fit_normal(sys.argv[2])
detector.scan(sys.argv[2])
print(*(name for name in ("torch", "onnxscript") if name in sys.modules))
"""


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("street") / "street.mp4", street(6, rush_s=4))


def test_they_were_made_from_this_code_and_these_weights():
    bilt = {file for name in ship_graphs.BILT for file in ship_graphs.bilt_files(name)}
    assert ship_graphs.on_disk() == {key.shipped for key in ship_graphs.parts()[2]} | bilt, REMEDY


def test_they_agree_with_their_modules():
    extractors, (head, _), _ = ship_graphs.parts()
    for extractor in extractors:
        graph, module = Graph(extractor.graph_key.shipped), extractor.module
        require_agreement(graph, module, [*extractor_examples(module.sampling), [varied_steps(module).numpy()]])
        assert (extractor.encoder.sampling, extractor.features) == (module.sampling, module.features), REMEDY
    scores = ScoresAndLogits(StepScores(head.module, head.labels, boxes=True))
    require_agreement(Graph(head.graph_key().shipped), scores, head_examples(head.module))
    assert head.scorer().reach == head.module.reach, REMEDY


def test_their_names_cover_all_the_code_that_they_run():
    extractors, heads, _ = ship_graphs.parts()
    runs = [(each.module, extractor_examples(each.module.sampling)[1]) for each in extractors]
    runs += [
        (ScoresAndLogits(StepScores(each.module, each.labels, boxes=True)), head_examples(each.module)[1])
        for each in heads
    ]
    ran = set()
    sys.setprofile(lambda frame, *_: ran.add(frame.f_globals.get("__name__", "")))
    try:
        for module, inputs in runs:
            module.eval()(*map(torch.from_numpy, inputs))
    finally:
        sys.setprofile(None)
    ours = {name for name in ran if name.startswith("oddframe")}
    assert {name for name in ours if not name.startswith("oddframe_plugins.motion.")} <= {"oddframe.core", *SHARED_CODE}
    assert "oddframe_plugins.motion.flow" in ours


@pytest.mark.parametrize(("model", "imported"), [("cctv-fast", []), ("cctv-normal", ["torch"])])
def test_a_first_scan_exports_nothing(empty_cache, python, video, model, imported):
    assert python("-c", FIRST_SCAN, model, video).split() == imported, REMEDY


def test_none_serves_other_settings_or_weights():
    detector = core.load("cctv-fast", device="cpu")
    head, weights = detector._head, dict(detector._head.weights)
    weights["classifier.1.bias"] = np.nextafter(weights["classifier.1.bias"], np.float32(9))
    assert not Head(detector.recipe, detector._extractor, head.labels, weights).graph_key().shipped.exists()
    assert not core.load("cctv-fast", settings={"extractor.overlap": True})._extractor.graph_key.shipped.exists()
    assert not core.load("cctv-fast", settings={"head.reach": 2})._head.graph_key(weights=False).shipped.exists()


def test_none_serves_edited_code(python, tmp_path, monkeypatch):
    script = "from oddframe import core; print(core.load('cctv-fast')._extractor.graph_key.shipped)"
    plugins = shutil.copytree(ship_graphs.PLUGINS, tmp_path / "plugins", ignore=shutil.ignore_patterns("vit", "dense*"))
    monkeypatch.setenv("PYTHONPATH", str(plugins))
    found = []
    for edited in ("bilt/head.py", "motion/flow.py"):
        with (plugins / "oddframe_plugins" / edited).open("a") as file:
            file.write("EDITED = True\n")
        shipped = Path(python("-c", script).strip())
        found.append((shipped.is_relative_to(plugins), shipped.exists()))
    assert found == [(True, True), (True, False)]


def test_a_damaged_one_is_passed_over(empty_cache, tmp_path):
    (damaged := tmp_path / "damaged.onnx").write_bytes(b"junk")
    key = GraphKey("key", damaged)
    assert Graph.find(key) is None
    key.cached.parent.mkdir(parents=True)
    shutil.copy(core.load("cctv-fast", device="cpu")._head.graph_key().shipped, key.cached)
    assert Graph.find(key)
