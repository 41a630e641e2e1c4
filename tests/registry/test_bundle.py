import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from oddframe import core
from oddframe_registry.bundle import read_bundle, write_bundle
from oddframe_registry.card import model_card


@pytest.fixture
def folder(toy_model, tmp_path):
    return Path(shutil.copytree(toy_model, tmp_path / "model"))


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_bundle_is_three_files_that_name_no_local_path(toy_model, clips):
    assert sorted(path.name for path in toy_model.iterdir()) == ["README.md", "manifest.json", "weights.safetensors"]
    for private in (str(clips.parent), "alarm-1"):
        assert not any(private.encode() in content for content in contents(toy_model).values())


def test_a_model_is_replaced_only_when_asked(detector, folder):
    (folder / "README.md").write_text("the earlier one")
    with pytest.raises(core.BundleError, match="--overwrite"):
        detector.save(folder)
    assert (folder / "README.md").read_text() == "the earlier one"
    detector.save(folder, overwrite=True)
    assert (folder / "README.md").read_text() != "the earlier one"
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("target", ["model", ".", "model/notes.txt", "model/notes.txt/below"])
def test_overwriting_never_removes_anything_but_a_model(detector, folder, target):
    (folder / "notes.txt").write_text("mine")
    before = contents(folder.parent)
    with pytest.raises(core.BundleError):
        detector.save(folder.parent / target, overwrite=True)
    assert contents(folder.parent) == before


def test_another_programs_manifest_is_not_a_model(detector, folder):
    (folder / "manifest.json").write_text('{"name": "my data set"}')
    with pytest.raises(core.BundleError, match="not part of a model"):
        detector.save(folder, overwrite=True)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
@pytest.mark.parametrize(("owner", "step", "fails_at"), [(os, "fsync", 2), (Path, "rename", 1), (Path, "rename", 2)])
def test_a_failed_write_leaves_the_old_model_whole(folder, monkeypatch, failure, owner, step, fails_at):
    bundle, before, real, calls = read_bundle(folder), contents(folder.parent), getattr(owner, step), []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == fails_at:
            raise failure
        return real(*arguments)

    monkeypatch.setattr(owner, step, failing)
    with pytest.raises((KeyboardInterrupt, core.BundleError)):
        write_bundle(replace(bundle, weights={}), folder, overwrite=True)
    assert contents(folder.parent) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2, "new": 1}, "format 2.*Upgrade"),
        ({"weights_sha256": "0"}, "damaged"),
        ({"thresholds": {}}, "thresholds are for"),
        ({"labels": 3}, "not a valid manifest: labels"),
    ],
)
def test_a_bad_manifest_says_what_is_wrong(folder, change, message):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(core.BundleError, match=message):
        core.load(folder)


def test_missing_weights_are_never_left_random(folder):
    bundle = read_bundle(folder)
    del bundle.weights["head.classifier.bias"]
    write_bundle(bundle, folder, overwrite=True)
    with pytest.raises(core.BundleError, match=r"classifier\.bias"):
        core.load(folder)


def test_labels_stay_text_in_the_card(toy_model):
    manifest = read_bundle(toy_model).manifest.model_copy(update={"thresholds": {"<b>|[x](y)": 0.5}})
    assert r"| \<b\>\|\[x\](y) | 0.500 |" in model_card(manifest)
