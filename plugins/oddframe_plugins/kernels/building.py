"""Compiling the CUDA sources, once for each version of them, of torch and of the GPU."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch

SOURCES = Path(__file__).with_name("cuda")

# In a process of its own, because `cpp_extension` takes the toolkit and the targets from the environment.
_BUILD = """
import sys
from pathlib import Path
from torch.utils.cpp_extension import load
sources, folder, *flags = sys.argv[1:]
files = sorted(map(str, Path(sources).glob("*.cu")))
options = {"extra_cuda_cflags": ["-O3", *flags], "extra_include_paths": [sources]}
load("kernels", files, build_directory=folder, is_python_module=False, **options)
"""


class KernelError(RuntimeError):
    """The kernels could not be built, loaded or launched."""


@functools.cache
def version() -> str:
    """Stands for the code that a build, or a choice between paths, was made with."""
    digest = hashlib.sha256(torch.__version__.encode())
    for file in sorted([*SOURCES.glob("*.cu*"), *SOURCES.parent.glob("*.py")]):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def cache_folder() -> Path:
    from torch.utils.cpp_extension import get_default_build_root

    ours = os.environ.get("ODDFRAME_CACHE")
    torchs = os.environ.get("TORCH_EXTENSIONS_DIR") or get_default_build_root()
    return (Path(ours, "kernels") if ours else Path(torchs, "oddframe")) / version()


def toolkit() -> Path:
    """The folder of the CUDA toolkit."""
    home = os.environ.get("CUDA_HOME")
    nvcc = shutil.which("nvcc", path=Path(home, "bin") if home else os.environ.get("PATH", "") + ":/usr/local/cuda/bin")
    if nvcc is None:
        raise KernelError(
            f"there is no nvcc {f'in CUDA_HOME, {home}' if home else 'on PATH'}; install the CUDA toolkit"
        )
    # The nvcc on PATH may be a wrapper, from whose place torch would guess wrong. nvcc itself knows.
    plan = subprocess.run([nvcc, "--dryrun", "-c", "any.cu"], capture_output=True, text=True).stderr
    top = re.search(r"^#\$ TOP=(.+)$", plan, re.MULTILINE)
    return Path(top[1]).resolve() if top else Path(nvcc).parents[1]


def built(architecture: str) -> Path:
    """The library for one compute capability, such as "9.0", built now if need be."""
    library = cache_folder() / f"kernels-{architecture}.so"
    if not library.exists():
        build(library, [architecture])
    return library


def build(library: Path, architectures: Sequence[str], *, flags: Sequence[str] = (), sources: Path = SOURCES) -> None:
    """Each build has a folder of its own, so none waits on the lock of one that was killed."""
    environment = os.environ | {
        "CUDA_HOME": str(toolkit()),
        "TORCH_CUDA_ARCH_LIST": ";".join(architectures),
        "PATH": os.pathsep.join([os.environ.get("PATH", ""), sysconfig.get_path("scripts")]),  # pip puts ninja there
    }
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        command = [sys.executable, "-P", "-c", _BUILD, str(sources), folder, *flags]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        log = library.with_suffix(".log")
        log.write_text(done.stdout + done.stderr)
        if done.returncode:
            raise KernelError(f"the build failed; its output is in {log}")
        Path(folder, "kernels.so").replace(library)
