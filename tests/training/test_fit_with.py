"""Heads that override `fit_with`."""

import re

import pytest
import torch
from toy_plugin.parts import Centre, PerStep, WordCentres

from oddframe import core, testing


def toy(head):
    return core.load("toy", settings={"extractor.name": "worded", "head.name": head}, device="cpu")


@pytest.mark.parametrize("head", ["centre", "word-centres"])
def test_they_keep_the_contract(head):
    testing.check_model("toy", {"extractor.name": "worded", "head.name": head})


def test_one_learns_from_normal_footage_under_its_own_label(clips, monkeypatch):
    monkeypatch.setattr(Centre, "incident_label", "odd")
    detector = toy("centre")
    detector.fit_normal(clips / "normal")
    assert (detector.thresholds, detector.recipe.loss) == ({"odd": 0.5}, None)
    assert detector.evaluate(clips).figures["video_auc"] == 1


def test_one_learns_from_words(tmp_path):
    detector = toy("word-centres")
    detector.find(["a fire", "smoke"])
    detector.save(tmp_path / "model")
    loaded = core.load(tmp_path / "model", device="cpu")
    assert loaded.thresholds == {"a fire": 0.5, "smoke": 0.5}
    assert loaded.head.centres.equal(loaded.extractor.embed_text(loaded.labels))
    with pytest.raises(core.ConfigError, match="does not read words; the model siglip-find does"):
        toy("centre").find("a fire")


def test_one_that_learns_from_labels_may_look_at_normal_footage_before_the_loop(clips, monkeypatch):
    steps = []

    def fit_with(self, trainer):
        steps.append(len(trainer.normal_footage))
        trainer.run_loop()

    monkeypatch.setattr(PerStep, "fit_with", fit_with)
    report = toy("per-step").fit(clips)
    normal = sum("normal-" in source for source in report.splits["train"])
    assert (steps, report.epochs) == ([7 * normal], 8)


def test_only_one_that_learns_from_labels_has_a_loop(monkeypatch):
    monkeypatch.setattr(WordCentres, "fit_with", core.TemporalHead.fit_with)
    with pytest.raises(core.PluginError, match="must override `fit_with`"):
        toy("word-centres").find("a fire")
    with pytest.raises(AssertionError, match="must not run the loop"):
        testing.check_head("word-centres")


def test_a_misspelt_learns_from_blames_the_plugin(monkeypatch):
    monkeypatch.setattr(Centre, "learns_from", "normal")
    with pytest.raises(core.PluginError, match=r"toy-plugin.*learns_from to one of 'labelled data'"):
        toy("centre")


def test_the_example_in_the_docs(pytestconfig, monkeypatch, clips):
    page = (pytestconfig.rootpath / "docs" / "plugins.md").read_text()
    exec(re.search(r"class Centre.*?(?=```)", page, re.DOTALL)[0], names := {"core": core, "torch": torch})
    monkeypatch.setattr("toy_plugin.parts.Centre", names["Centre"])
    testing.check_head("centre")
    detector = toy("centre")
    detector.fit_normal(clips / "normal")
    assert detector.head.centre.any()
