import importlib
import shutil
import zipfile

import pytest

from oddframe import core
from oddframe.cache import keys as fingerprints
from oddframe.runtime.batching import random_steps


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file that can be imported, and forgets the digests, as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)

    def forget():
        importlib.invalidate_caches()
        for cached in (fingerprints.code_digest, fingerprints.dependencies_digest, fingerprints._versions):
            cached.cache_clear()

    def written(name, text=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        forget()

    yield written
    forget()


@pytest.mark.parametrize("file", ["deep/layers.py", "fast.so", "sourceless.pyc", "cuda/kernel.cu"])
def test_editing_any_code_of_a_package_changes_its_digest(write, file):
    write(f"edited/{file}", "SCALE = 1")
    before = fingerprints.code_digest("edited")
    write("edited/__pycache__/layers.pyc")
    write("edited/notes.txt")
    assert fingerprints.code_digest("edited") == before
    write(f"edited/{file}", "SCALE = 2")
    assert fingerprints.code_digest("edited") != before


def test_code_that_moves_to_another_file_changes_it(write):
    digests = set()
    for first, second in [("SCALE = 1\n", ""), ("", "SCALE = 1\n")]:
        write("edited/a.py", first)
        write("edited/b.py", second)
        digests.add(fingerprints.code_digest("edited"))
    assert len(digests) == 2


def test_a_zipped_package_has_a_digest_of_its_own(tmp_path, monkeypatch):
    digests = set()
    for scale in (1, 2):
        with zipfile.ZipFile(tmp_path / f"{scale}.zip", "w") as archive:
            archive.writestr("zipped/__init__.py", f"SCALE = {scale}")
        monkeypatch.syspath_prepend(tmp_path / f"{scale}.zip")
        digests.add(fingerprints.code_digest.__wrapped__("zipped"))
    assert len(digests) == 2


@pytest.mark.parametrize("name", ["no_such_package", "no_such_package.part", "oddframe.renamed"])
def test_a_missing_package_is_an_error(name):
    with pytest.raises(core.PluginError, match=f"{name} could not be imported"):
        fingerprints.code_digest(name)


def test_code_that_cannot_be_read_is_an_error(write, tmp_path):
    write("edited/__init__.py")
    (tmp_path / "edited" / "layers.py").symlink_to("unmounted/layers.py")
    with pytest.raises(core.PluginError, match=r"layers\.py"):
        fingerprints.code_digest("edited")


@pytest.mark.parametrize(
    "statement", ["import helper", "import os, helper as h  # why", "def f():\n    from helper.deep import thing"]
)
def test_what_a_plugin_imports_is_covered(write, tmp_path, statement):
    write("plugin.py", statement)
    digests = [fingerprints.dependencies_digest("plugin")]
    for name, text in [
        ("helper/deep.py", "import library, second"),
        ("second.py", "SCALE = 1"),
        ("second.py", "SCALE = 2"),
        ("library/__init__.py", ""),
        ("library-1.0.dist-info/METADATA", ""),
    ]:
        write(name, text)
        digests.append(fingerprints.dependencies_digest("plugin"))
    (tmp_path / "library-1.0.dist-info").rename(tmp_path / "library-1.1.dist-info")
    write("unrelated.py")
    digests.append(fingerprints.dependencies_digest("plugin"))
    assert len(set(digests)) == len(digests)
    write("unrelated-2.0.dist-info/METADATA")
    assert fingerprints.dependencies_digest("plugin") == digests[-1]


def test_an_edit_to_the_core_reaches_the_keys_of_what_it_can_change(python, pytestconfig, tmp_path, monkeypatch):
    script = """
from oddframe import core
from oddframe.video.inputs import ReadOptions
detector = core.load("cctv-fast", device="cpu")
from oddframe.pipeline.scan import Scan
((_, key),) = Scan([detector._model], [{}], ReadOptions()).result_keys()
print(key, detector._extractor.graph_key.name, detector._extractor.key)
"""
    copy = shutil.copytree(pytestconfig.rootpath / "core", tmp_path / "core")
    monkeypatch.setenv("PYTHONPATH", str(copy))
    before = python("-c", script).split()
    for file, features_too in [("runtime/pipeline.py", True), ("video/steps.py", True), ("recipe.py", False)]:
        with (copy / "oddframe" / file).open("a") as edited:
            edited.write("EDITED = True\n")
        after = python("-c", script).split()
        assert [old != new for old, new in zip(before, after, strict=True)] == [True, True, features_too], file
        before = after


def test_the_probe_shows_an_edit_to_the_optical_flow(monkeypatch):
    from oddframe.runtime.eager import Eager
    from oddframe_plugins.motion import flow

    module = core.load("cctv-fast", device="cpu").extractor
    before = Eager(module, "cpu")(probe := random_steps(module.sampling, 1))
    monkeypatch.setattr(flow, "_DAMPING", 2 * flow._DAMPING)
    assert Eager(module, "cpu")(probe) != pytest.approx(before, abs=1e-3)
