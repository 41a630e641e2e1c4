import shutil
import subprocess
import sys

import pytest
import torch

from oddframe_plugins.kernels import autotune, library
from oddframe_plugins.kernels.configurations import GroupedConv
from oddframe_plugins.kernels.library import KernelError

NO_SPILLS = ["-Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error", "-Werror=all-warnings"]


@pytest.fixture
def _toolchain():
    if torch.version.cuda is None:
        pytest.skip("needs a CUDA build of torch")
    try:
        library.toolkit()
    except KernelError as error:
        pytest.skip(str(error))


@pytest.mark.usefixtures("_toolchain")
def test_the_sources_build_and_link_for_ampere_and_hopper_with_no_spills(tmp_path):
    path = tmp_path / "a folder" / "kernels.so"
    library.build(path, ["8.0", "9.0"], flags=NO_SPILLS)
    assert all(f"sm_{architecture}".encode() in path.read_bytes() for architecture in (80, 90))
    assert sorted(file.name for file in path.parent.iterdir()) == ["kernels.log", "kernels.so"]
    loaded = library.Library(path)
    names = ("grouped_conv_weight_gradient", "grouped_conv_mma", "csam_forward", "csam_backward")
    assert all(hasattr(loaded.functions, name) for name in names)
    with pytest.raises(KernelError, match="grouped_conv could not be launched: "):  # with or without a GPU
        loaded.call("grouped_conv", 0, 0, *(0, 0, 1, 1, 1), 4, 1, 0, *[None] * 6, 0.0, None, None)


@pytest.mark.usefixtures("_toolchain")
def test_that_check_fails_on_a_spill(tmp_path):
    sources = tmp_path / "sources"
    shutil.copytree(library.SOURCES, sources, ignore=shutil.ignore_patterns("grouped*", "csam_backward.cu"))
    forward = sources / "csam_forward.cu"
    forward.write_text(forward.read_text().replace("(kThreads, 4)", "(kThreads, 8)"))
    with pytest.raises(KernelError, match=r"the build failed; its output is in .*kernels\.log"):
        library.build(tmp_path / "kernels.so", ["9.0"], flags=NO_SPILLS, sources=sources)
    assert "Registers are spilled" in (tmp_path / "kernels.log").read_text()
    assert not (tmp_path / "kernels.so").exists()


def test_with_no_compiler_the_reference_runs_and_the_reason_is_given_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("ODDFRAME_CACHE", str(tmp_path))
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    for name, answer in [
        ("get_device_capability", (9, 0)),
        ("get_device_name", "H"),
        ("is_current_stream_capturing", 0),
    ]:
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    device = torch.device("cuda", 99)
    for batch in (1, 2):
        assert not autotune.use_kernel(GroupedConv((batch, 8, 1, 1, 1), torch.float32, False, 4, 1), device)
    why = f"there is no nvcc in CUDA_HOME, {tmp_path}; install the CUDA toolkit"
    assert caplog.text.count(why) == 1
    assert list(autotune.describe_gpu(device)) == [f"cuda:99 (H): plain PyTorch, because {why}"]


def test_importing_builds_nothing_and_needs_only_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("ODDFRAME_CACHE", str(tmp_path))
    script = """
import sys, torch
before = set(sys.modules)
import oddframe_plugins.kernels, oddframe_plugins.kernels.autotune
assert "torch.utils.cpp_extension" not in sys.modules
print(*sorted({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"torch"}))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=library.SOURCES.parents[2], text=True)
    assert printed == "oddframe_plugins\n"
    assert not list(tmp_path.iterdir())
