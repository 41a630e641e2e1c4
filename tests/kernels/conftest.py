import ctypes
import os
from pathlib import Path

import pytest
import torch

from oddframe_plugins.kernels import library


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """ODDFRAME_NO_SKIPS is `all`, or `toolchain`, which lets only the tests that need a GPU skip."""
    report, level = (yield), os.environ.get("ODDFRAME_NO_SKIPS")
    if report.skipped and level and (level == "all" or "gpu" not in item.fixturenames):
        report.outcome, report.longrepr = "failed", f"skipped, which ODDFRAME_NO_SKIPS forbids: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ODDFRAME_CACHE", os.environ.get("ODDFRAME_CACHE") or str(tmp_path_factory.mktemp("cache")))
        patch.delenv("ODDFRAME_KERNELS", raising=False)
        yield


@pytest.fixture(scope="session")
def emulator():
    """The CUDA sources built for the CPU, if test_emulation.py started this run. CPU tensors then go to them."""
    if "ODDFRAME_EMULATOR" not in os.environ:
        return None
    emulated = library.Library(Path(os.environ["ODDFRAME_EMULATOR"]))
    library.launch = lambda name, _, dtype, *arguments: emulated.call(name, 0, library.ELEMENTS[dtype], *arguments)
    library.has_mma = lambda device: True
    for name, launcher in library.LAUNCHERS.items():
        library.OPERATORS.impl(name, launcher, "CPU", allow_override=True)
    return emulated.functions


@pytest.fixture
def gpu(emulator, monkeypatch):
    """The device that runs the CUDA sources. A test that asks for it fails unless they ran."""
    if emulator is None and not torch.cuda.is_available():
        pytest.skip("needs a GPU; test_emulation.py runs it on the CPU")
    launched, launch = [], library.launch
    monkeypatch.setattr(library, "launch", lambda *arguments: (launch(*arguments), launched.append(arguments[0])))
    grids = emulator and ctypes.c_long.in_dll(emulator, "emulation_launches")
    grids_before = emulator and grids.value
    # New tensors are then full of NaN, so an element that no thread writes cannot be right by luck.
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield torch.device("cpu") if emulator else torch.device("cuda", 0)
    torch.use_deterministic_algorithms(False)
    assert launched
    assert not emulator or grids.value >= grids_before + len(launched)


@pytest.fixture
def orders(emulator):
    """Go round this to run again: on a GPU in the hope of a race, and emulated with the threads in reverse."""

    def each():
        for backwards in (0, 1):
            if emulator:
                ctypes.c_int.in_dll(emulator, "emulation_backwards").value = backwards
            yield backwards

    return each
