"""Which models --model, --find and --normal open."""

import pytest

from oddframe import core
from oddframe.cli.detectors import open_detectors
from oddframe.discovery.catalog import Catalog


def opened(models=(), find=(), normal=()):
    models, normal = list(map(str, models)), list(map(str, normal))
    detectors, unread = open_detectors(models, list(find), normal, fps=None, device="cpu", precision=None)
    return [(detector.name, detector.labels) for detector in detectors], unread


@pytest.fixture
def recipes(tmp_path):
    """Two models that learn from words, and two that learn from normal footage."""
    heads = {"words": "word-centres", "more-words": "word-centres", "usual": "centre", "more-usual": "centre"}
    for name, head in heads.items():
        (tmp_path / f"{name}.toml").write_text(f'extractor.name = "worded"\nhead.name = "{head}"\n')
    return [str(tmp_path / f"{name}.toml") for name in heads]


def test_with_nothing_given_the_default_model_is_used():
    assert opened() == ([("cctv-fast", ("fight",))], 0)


def test_words_and_normal_footage_each_bring_their_default(recipes, recording, monkeypatch):
    words, _, usual, _ = recipes
    monkeypatch.setattr(Catalog, "default_model", lambda _, needs: {"words": words, "normal footage": usual}.get(needs))
    assert opened(find=["a fire"]) == ([(words, ("a fire",))], 0)
    assert opened(normal=[recording]) == ([(usual, ("anomaly",))], 0)
    assert opened(find=["a fire"], normal=[recording]) == ([(words, ("a fire",)), (usual, ("anomaly",))], 0)
    with pytest.raises(core.ConfigError, match=r"no default model that needs nothing.*--model"):
        opened()


def test_each_named_model_gets_what_it_learns_from(recipes, toy_model, recording, tmp_path):
    models = [str(toy_model), *recipes]
    found, unread = opened([*models, toy_model], ["a fire"], [recording, tmp_path / "absent.mp4"])
    labels = [("alarm",), ("a fire",), ("a fire",), ("anomaly",), ("anomaly",)]
    assert (found, unread) == (list(zip(models, labels, strict=True)), 1)


def test_what_no_named_model_takes_is_refused_with_the_model_to_add(recipes, toy_model):
    words, _, usual, _ = recipes
    for models, advice in [([toy_model, usual], "--find .*siglip-find"), ([words], "--normal .*cctv-normal")]:
        with pytest.raises(core.ConfigError, match=advice.replace(".*", ".*; add --model ")):
            opened(models, ["a fire"], ["unread.mp4"])


def test_an_untrained_model_is_refused_before_any_footage_is_read(recipes):
    words, _, usual, _ = recipes
    for models, normal, advice in [
        ([usual, "toy"], ["unread.mp4"], "no trained head"),
        ([usual, words], ["unread.mp4"], "needs words"),
        ([usual], [], "needs normal footage"),
    ]:
        with pytest.raises(core.NotTrainedError, match=advice):
            opened(models, normal=normal)


def test_scan_runs_them_together(oddframe, recipes, toy_model, recording, clips):
    words, _, usual, _ = recipes
    models = [word for model in (toy_model, words, usual) for word in ("--model", model)]
    result = oddframe("scan", recording, *models, "--find", "a fire", "--normal", clips / "normal")
    assert result.exit_code == 0, result.stderr
    assert ("alarm" in result.stdout, "anomaly" in result.stdout) == (True, True)
