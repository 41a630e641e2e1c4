"""The real CUDA sources, launches included, on the CPU under AddressSanitizer. See emulation/scheduler.cpp."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from oddframe_plugins.kernels.library import SOURCES

HERE = Path(__file__).parent
COMPILE = ["g++", "-std=c++17", "-O1", "-g1", "-fPIC", "-fno-strict-aliasing", "-fcf-protection=none", "-c"]
SANITIZE = ["-fsanitize=address,alignment,signed-integer-overflow", "-fno-sanitize-recover=all"]


def compiled(source, folder):
    language = ["-x", "c++", *SANITIZE] if source.suffix == ".cu" else []
    command = [*COMPILE, *language, "-I", HERE / "emulation", "-I", SOURCES, source, "-o", folder / f"{source.stem}.o"]
    subprocess.run(command, check=True)
    return command[-1]


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("needs Linux and g++ 12 or newer")
    folder, sources = tmp_path_factory.mktemp("objects"), [*SOURCES.glob("*.cu"), HERE / "emulation" / "scheduler.cpp"]
    with ThreadPoolExecutor() as pool:
        return {file.stem: file for file in pool.map(compiled, sources, [folder] * len(sources))}


def emulate(objects, folder, *tests):
    subprocess.run(["g++", "-shared", *SANITIZE, *objects.values(), "-o", folder / "emulated.so"], check=True)
    runtimes = (subprocess.getoutput(f"g++ -print-file-name={name}") for name in ("libasan.so", "libstdc++.so"))
    environment = os.environ | {
        "LD_PRELOAD": " ".join(runtimes),  # so that torch's own tensors have guards round them
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:symbolize=0:detect_stack_use_after_return=0",
        "ODDFRAME_EMULATOR": str(folder / "emulated.so"),
        "ODDFRAME_NO_SKIPS": "all",
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, "-m", "pytest", "-qxs", "--tb=short", f"--basetemp={folder / 'tests'}", *tests]
    return subprocess.run(
        command, cwd=HERE, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def test_the_kernels_pass_their_tests(objects, tmp_path):
    done = emulate(objects, tmp_path, *sorted(HERE.glob("test_*_kernels.py")))
    assert done.returncode == 0, done.stdout


CONV_TEST = "test_conv_kernels.py::test_values_and_gradients[40-4-1-torch.float32]"
CSAM_TEST = "test_csam_kernels.py::test_values_and_gradients[True-True-torch.float32]"
MMA_TEST = "test_conv_kernels.py::test_values_and_gradients[40-4-1-torch.float16]"
FAULTS = {
    "an index past a tensor": (
        "grouped_conv.cu",
        ("min(slice * kSlice + lane, problem.channels - 1)", "slice * kSlice + lane"),
        "AddressSanitizer: heap-buffer-overflow",
    ),
    "an index past shared memory": (
        "csam_backward.cu",
        ("other < kTeams; ++other) sum += found", "other <= kTeams; ++other) sum += found"),
        "AddressSanitizer: global-buffer-overflow",
    ),
    "a missing warp barrier": (
        "grouped_conv.cu",
        ("    }\n    __syncwarp();\n  }\n", "    }\n  }\n"),
        "Tensor-likes are not close",
    ),
    "a missing wait for a copy": (
        "grouped_conv_mma.cu",
        ("  await_copies();\n  __syncthreads();\n\n", "  __syncthreads();\n"),
        "Tensor-likes are not close",
    ),
    "a missing block barrier": ("csam_forward.cu", ("  __syncthreads();\n", ""), "Tensor-likes are not close"),
    "a shuffle that part of a warp skips": (
        "csam_forward.cu",
        (
            "  Pool pool = Pool::empty();\n#pragma unroll 4",
            "  if (team > position) return;\n  Pool pool = Pool::empty();\n#pragma unroll 4",
        ),
        "that others never reach",
    ),
}


@pytest.mark.parametrize(("file", "change", "symptom"), FAULTS.values(), ids=list(FAULTS))
def test_it_catches_a_planted_fault(objects, tmp_path, file, change, symptom):
    source, faulty = (SOURCES / file).read_text(), tmp_path / file
    assert source.count(change[0]) == 1
    faulty.write_text(source.replace(*change))
    test = CSAM_TEST if "csam" in file else MMA_TEST if "mma" in file else CONV_TEST
    done = emulate(objects | {faulty.stem: compiled(faulty, tmp_path)}, tmp_path, test)
    assert done.returncode != 0
    assert symptom in done.stdout
