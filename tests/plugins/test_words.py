import json
import pickle
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw

from footage import write_video
from oddframe import core, testing
from oddframe_plugins.words.prompts import ORDINARY, SETS, phrases_for


@pytest.fixture(scope="module")
def siglip():
    try:
        return core.load("siglip-find", device="cpu")
    except (core.DownloadError, core.PluginError) as error:
        pytest.skip(f"needs SigLIP: {error}")


def drawn(shape, colour):
    image = Image.new("RGB", (224, 224), "white")
    getattr(ImageDraw.Draw(image), shape)((50, 50, 174, 174), fill=colour)
    return np.array(image)


def test_each_prompt_is_a_label_that_finds_its_own_stretch(siglip, oddframe, tmp_path):
    video = write_video(
        tmp_path / "shapes.mp4", [drawn("ellipse", "red")] * 3 + [drawn("rectangle", "blue")] * 3, fps=1
    )
    result = oddframe(
        "scan", video, "--find", "a red circle", "--find", " a  blue square", "--find", "a car crash", "--json"
    )
    events = json.loads(result.stdout)["events"]
    peaks = {
        label: next(event for event in events if event["label"] == label) for label in ("a red circle", "a blue square")
    }
    assert (peaks["a red circle"]["start_s"], peaks["a blue square"]["end_s"]) == (0, 6)
    assert ("a car crash" in str(events), "warning" in result.stderr) == (False, False)

    siglip.find(["a red circle", "a blue square"])
    siglip.save(tmp_path / "model")
    red, blue = core.load(tmp_path / "model").scan(video).label_scores.values()
    assert pickle.loads(pickle.dumps(siglip)).scan(video).label_scores["a red circle"].tolist() == red.tolist()
    assert (red[0] > blue[0], red[-1] < blue[-1]) == (True, True)


def test_an_ordinary_scene_is_no_rival_to_a_prompt_that_says_the_same(siglip):
    siglip.find(["People walking", "a fire"])
    assert (siglip.head.excused < 0).nonzero().tolist() == [[0, ORDINARY.index("people walking")]]


def test_siglip_keeps_the_contract(siglip):
    testing.check_extractor("siglip")
    testing.check_model("siglip-find")


@pytest.mark.parametrize("prompt", ["", " ?! ", "Normal", "word " * 70, "火事"])
def test_words_that_describe_nothing_are_refused(siglip, prompt):
    with pytest.raises(core.ConfigError):
        siglip.find(prompt)


def test_it_gives_no_score_without_words_and_cannot_be_trained(oddframe, clips, recording, tmp_path, toy_model):
    assert "needs words" in oddframe("scan", recording, "--model", "siglip-find").stderr
    assert "needs words" in oddframe("models", "siglip-find").stdout
    assert "is not trained" in oddframe("train", "siglip-find", clips, "--out", tmp_path / "model").stderr
    assert "add --model siglip-find" in oddframe("scan", recording, "--model", toy_model, "--find", "a fire").stderr


def test_without_the_extra_it_says_what_to_install(oddframe, recording, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "pip install '.[find]'" in oddframe("scan", recording, "--find", "a fire").stderr


@pytest.mark.parametrize(
    ("prompt", "name"),
    [
        ("A fight", "fight"),
        ("fights", "fight"),
        ("fighting", "fight"),
        ("RoadAccidents", "road accident"),
        ("road_accident", "road accident"),
        ("an explosion!", "explosion"),
        *((name, name) for name in SETS),
    ],
)
def test_a_built_in_set_answers_to_its_name_in_any_spelling(prompt, name):
    assert phrases_for(prompt) == SETS[name]
    assert phrases_for(f"no {prompt}") == (f"no {prompt}",)
