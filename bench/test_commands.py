"""Starting up, loading, extracting, training and evaluating: as whole commands, and in a running program."""

import os
import shutil
from pathlib import Path

import pytest

import peers
from oddframe import core

MODELS = ["cctv-fast", "bilt-mobilenet"]
FIRST_SCANS = [*MODELS, "bilt-densenet", "bilt-convnext-tiny", "bilt-vit", "cctv-normal", "siglip-find"]
ALL_EPOCHS = {"training.epochs": 30, "training.patience": 30}  # the clips look alike, so training would stop at once


def forget_features():
    shutil.rmtree(Path(os.environ["ODDFRAME_CACHE"], "features"), ignore_errors=True)


@pytest.mark.parametrize("command", ["--help", "models", "plugins"])
def test_start(race, oddframe, process, command):
    floor = {"importing typer and pydantic": process("-c", "import typer; from pydantic import BaseModel")}
    race("Commands", f"`oddframe {command}`", oddframe(command, memory=None), floor, rounds=9)


@pytest.mark.parametrize("model", MODELS)
def test_load(race, process, footage, model):
    core.load(model, device="cpu").scan(footage(360, 2))
    ours = process("-c", f"from oddframe import core; core.load('{model}', device='cpu')")
    race(
        "Commands",
        f'`core.load("{model}")`, in a new process',
        ours,
        {"importing torch": process("-c", "import torch")},
        rounds=3,
    )


@pytest.mark.parametrize("model", FIRST_SCANS)
def test_first_scan(race, oddframe, process, footage, model, tmp_path, monkeypatch):
    core.load(model, device="cpu")  # downloads any backbone
    monkeypatch.setenv("ODDFRAME_CACHE", str(tmp_path))
    clip = footage(360, 2)
    needs = {"cctv-normal": ["--normal", footage(360, 10)], "siglip-find": ["--find", "a fire"]}.get(model, [])
    ours = oddframe("scan", clip, "--json", "--device", "cpu", "--model", model, *needs)
    race("First scans", f"`{model}`", ours, {"importing torch": process("-c", "import torch")}, rounds=1)


@pytest.mark.parametrize("model", MODELS)
class TestAThousandClips:
    @pytest.fixture
    def cached(self, model, clips):
        detector = core.load(model, device="cpu")
        assert not any(each.error for each in detector.extract(clips))
        return detector

    def test_extract(self, race, oddframe, process, clips, footage, model):
        core.load(model, device="cpu").scan(footage(360, 2))
        forget_features()
        bare = {"a bare decode": process(peers.__file__, "bare", *clips.rglob("*.mp4"))}
        race(
            "Commands",
            f"`extract {model}`, 1,000 clips",
            oddframe("extract", model, clips, "--device", "cpu"),
            bare,
            rounds=1,
        )

    def test_train(self, race, oddframe, process, clips, tmp_path, model, cached):
        settings = [word for key, value in ALL_EPOCHS.items() for word in ("--set", f"{key}={value}")]
        ours = oddframe("train", model, clips, "--device", "cpu", "--out", tmp_path / "model", *settings)
        race(
            "Commands",
            f"`train {model}`, their cached features",
            ours,
            {"importing torch": process("-c", "import torch")},
            rounds=1,
        )

    def test_evaluate(self, race, oddframe, process, clips, model, cached):
        ours = oddframe("evaluate", model, clips, "--device", "cpu")
        race(
            "Commands",
            f"`evaluate {model}`, the same",
            ours,
            {"importing torch": process("-c", "import torch")},
            rounds=1,
        )


@pytest.mark.parametrize("method", ["extract", "fit", "evaluate"])
def test_forty_clips_from_python(race, clips, method):
    records = [
        core.Record(clips / label / f"{at + 2 * number}.mp4", label)
        for at, label in enumerate(["normal", "fight"])
        for number in range(20)
    ]
    paths, detector = [str(record.source) for record in records], core.load("cctv-fast", device="cpu")

    def ours():
        forget_features()
        list(detector.extract(paths)) if method == "extract" else getattr(detector, method)(records)

    ours()
    bare = {"a bare decode": lambda: list(map(peers.bare, paths))}
    race("Commands", f"`Detector.{method}`, 40 clips with nothing cached", ours, bare, rounds=1)
