import shutil

import pytest
import torch
from toy_plugin.parts import PerStep

from oddframe import core


def test_an_untrained_model_loads_but_never_scores(recording, clips, tmp_path):
    detector = core.load("toy")
    assert not detector.trained
    assert isinstance(detector.extractor, core.Extractor)
    assert isinstance(detector.head, core.TemporalHead)
    for use in (detector.scan, detector.scan_all, detector.evaluate, detector.save):
        with pytest.raises(core.NotTrainedError, match="oddframe train toy"):
            use(tmp_path / "anything")


def test_a_saved_model_gives_the_same_scores(clips, recording, tmp_path):
    detector = core.load("toy", settings={"training.epochs": 2})
    detector.fit(clips)
    detector.save(tmp_path / "model")
    loaded = core.load(tmp_path / "model")
    assert (loaded.thresholds, loaded.recipe) == (detector.thresholds, detector.recipe)
    assert loaded.scan(recording).scores.tolist() == detector.scan(recording).scores.tolist()


@pytest.mark.parametrize(
    ("setting", "trained"),
    [
        ({"events.merge_s": 5}, True),
        ({"window.hop": 3}, True),
        ({"training.seed": 3}, True),
        ({"head.width": 16}, True),
        ({"head.width": 32}, False),
        ({"head.name": "per-step"}, False),
        ({"extractor.fps": 2}, False),
        ({"window.steps": 8}, False),
    ],
)
def test_a_change_that_the_weights_do_not_fit_leaves_it_untrained(toy_model, setting, trained):
    assert core.load(toy_model, settings=setting).trained == trained


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"head.dropuot": 0.1}, 'head.dropuot is not an option. Did you mean "dropout"'),
        ({"head.dropout": 2}, "head.dropout = 2: Input should be less than 1"),
        ({"training.epoch": 2}, 'training.epoch is not an option. Did you mean "epochs"'),
        ({"haed.width": 2}, 'haed is not an option. Did you mean "head"'),
        ({"loss.gama": 2}, 'Did you mean "gamma"'),
        ({"dropout": 2}, "SECTION.OPTION"),
        ({"window.hop": 9}, "longer than the window"),
        ({"head.name": "blit"}, 'no head named "blit". Did you mean "bilt"'),
        ({"head.name": "gridded"}, "Gridded needs a grid of cells, but the features of colour are pooled"),
    ],
)
def test_a_wrong_recipe_fails_at_load_with_the_reason(setting, message):
    with pytest.raises(core.ConfigError, match=message):
        core.load("toy", settings=setting)


@pytest.mark.parametrize(
    "output",
    [torch.zeros(2, 1), core.HeadOutput(torch.zeros(2)), core.HeadOutput(torch.zeros(2, 1), torch.zeros(2, 5))],
)
def test_a_head_that_gives_the_wrong_thing_fails_at_load(monkeypatch, output):
    monkeypatch.setattr(PerStep, "forward", lambda self, features, mask: output)
    with pytest.raises(core.PluginError, match="PerStep must give"):
        core.load("toy", settings={"head.name": "per-step"})


def test_a_recipe_file_loads_as_windows_saves_it(tmp_path):
    text = '[extractor]\nname = "colour"\n[head]\nname = "bilt"\nheads = 3\n[loss]\nname = "squared"\n'
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert core.load(tmp_path / "mine.toml").head.config.heads == 3


@pytest.mark.parametrize(
    ("model", "message"),
    [("bilt-convnext-lrage", 'Did you mean "bilt-convnext-large"'), ("no/such/folder", "no bundle folder or recipe")],
)
def test_an_unknown_model(model, message):
    with pytest.raises(core.ConfigError, match=message):
        core.load(model)


def test_a_folder_does_not_silently_stand_in_for_a_name(toy_model, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toy_model, "toy")
    assert not core.load("toy").trained
    assert "write ./toy" in caplog.text
    assert core.load("./toy").trained


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_a_device_that_is_not_there(device):
    with pytest.raises(core.ConfigError, match="device"):
        core.load("toy", device=device)
