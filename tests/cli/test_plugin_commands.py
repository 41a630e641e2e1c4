import json
import os
import re
import subprocess
import sys

import pytest

from oddframe import core, testing
from oddframe.discovery import catalog


def test_a_new_plugin_installs_passes_its_tests_trains_and_travels(oddframe, python, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert oddframe("new-plugin", "oddframe-Night_Watch").exit_code == 0
    project, site = tmp_path / "oddframe-Night_Watch", tmp_path / "site"
    python("-m", "ruff", "check", "--isolated", "--line-length=120", "--select=E,F,I,B", project)
    python("-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-deps", "--target", site, project)
    installed = {"env": os.environ | {"PYTHONPATH": str(site)}}
    assert "7 passed" in python("-m", "pytest", cwd=project, **installed)

    for number in range(12):
        testing.write_clip(
            f"videos/{['normal', 'fight'][number % 2]}_{number // 2}.mp4", incident=number % 2, seed=number
        )
    python("-m", "oddframe", "train", "night-watch", "night-watch:videos", "--out", "model", **installed)
    address = python("-m", "oddframe", "push", "model", "ada/night", **installed).strip()
    before, after = (
        json.loads(python("-m", "oddframe", "scan", "--json", "videos/fight_0.mp4", "--model", model, **installed))
        for model in ("model", address)
    )
    assert (after["score"], after["events"][0]["label"]) == (before["score"], "fight")
    with pytest.raises(core.PluginError, match="pip install oddframe-Night_Watch"):
        core.load(address)


@pytest.mark.parametrize(
    "name", ["../up", "my plugin", "3d", "class", "torch", "json", "oddframe", "oddframe-bilt", "taken"]
)
def test_a_name_that_would_not_work_writes_nothing(oddframe, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken" / "mine").mkdir(parents=True)
    assert oddframe("new-plugin", name).exit_code == 2
    assert [path.name for path in tmp_path.rglob("*")] == ["taken", "mine"]


def test_a_components_options_are_shown(oddframe):
    shown = oddframe("plugins", "bilt").stdout
    assert re.search(r"\nheads +integer, >= 1, <= 64 +8 +Attention heads", shown)
    assert re.search(r'\npositions +relative \| absolute +"relative"', shown)
    assert re.search(r"\nmodel +string +required", oddframe("plugins", "timm").stdout)
    assert all(oddframe("plugins", entry.spec.name).exit_code == 0 for entry in catalog.installed().entries)
    assert 'Did you mean "bilt"' in oddframe("plugins", "blit").stderr


def test_check_exits_1_for_anything_broken(oddframe, monkeypatch, tmp_path):
    assert (result := oddframe("plugins", "--check")).exit_code == 0, result.stderr
    installed = catalog.installed()
    (tmp_path / "bad.toml").write_text(
        'extractor.name = "colour"\nhead = {name = "bilt", wdith = 3}\nloss.name = "focal"'
    )
    for spec, message in [
        (core.ComponentSpec("head", "lost", "", "no_such_module:Head"), "no_such_module"),
        (core.ComponentSpec("head", "bilt", "", "toy_plugin.parts:PerStep"), "claimed by"),
        (core.ModelSpec("bad", "", tmp_path / "bad.toml"), "wdith"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(installed, "entries", [*installed.entries, catalog.Entry(spec, "mine", None)])
            result = oddframe("plugins", "--check")
        assert (result.exit_code, message in result.stderr) == (1, True)


def test_check_exits_1_for_a_plugin_that_does_not_import(tmp_path):
    (info := tmp_path / "lost-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lost\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[oddframe]\nlost = no_such_module\n")
    command, environment = (
        [sys.executable, "-m", "oddframe", "plugins", "--check"],
        os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, "lost (lost 1.0) is broken" in done.stderr, "1 broken" in done.stdout) == (1, True, True)


def test_models_are_listed_with_their_data_accuracy_and_size_and_have_cards(oddframe):
    listing = oddframe("models").stdout
    assert re.search(r"bilt-vit +yes, on CCTV fights +AUC 0\.\d\d \(unseen sources\) +346 MB", listing)
    assert re.search(r"bilt-convnext-large +no, needs labelled data +791 MB", listing)
    assert re.search(r"cctv-normal +no, needs normal footage .*the default for --normal\n", listing)
    assert re.search(r"toy +no, see its card", listing)
    rows = [row.split() for row in listing.splitlines()[1:]]
    assert (rows[0][0], [row[1] for row in rows]) == ("cctv-fast", sorted((row[1] for row in rows), reverse=True))
    assert "Akti, Tataroglu and Ekenel" in oddframe("models", "bilt-mobilenet").stdout
    assert "`detector.fit(DATA)`" in oddframe("models", "bilt-convnext-large").stdout
    assert oddframe("models", "bilt-vti").exit_code == 2
