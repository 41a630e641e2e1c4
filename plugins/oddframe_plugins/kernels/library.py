"""The library of kernels: compiling it, calling it, and registering its functions as `torch.library` operators.

It is built once for each version of the sources, of torch and of the GPU. Its interface is plain C, so the build needs
none of torch's headers.
"""

import ctypes
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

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

ELEMENTS = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}
MOST_ELEMENTS = 2**30

Argument = Tensor | int | float | None

OPERATORS = torch.library.Library("oddframe", "DEF")

LAUNCHERS: dict[str, Callable[..., Any]] = {}
"""What each operator calls on a GPU."""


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
    # The nvcc on PATH may be a wrapper, from whose path torch would guess wrong. nvcc itself knows.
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


class Library:
    def __init__(self, path: Path) -> None:
        self.path, self.functions = path, ctypes.CDLL(str(path))

    def call(self, name: str, stream: int, *arguments: Argument) -> None:
        function = getattr(self.functions, name)
        function.restype = ctypes.c_char_p
        if error := function(ctypes.c_void_p(stream), *map(_for_c, arguments)):
            raise KernelError(f"{name} could not be launched: {error.decode()}")


def _for_c(argument: Argument) -> object:
    if isinstance(argument, Tensor):
        return ctypes.c_void_p(argument.data_ptr())
    return ctypes.c_float(argument) if isinstance(argument, float) else argument


def library_for(device: torch.device) -> Library:
    if isinstance(library := _loaded(device), str):
        raise KernelError(library)
    return library


@functools.cache
def _loaded(device: torch.device) -> Library | str:
    """Or why not, so that a process tries a failing build only once."""
    if torch.version.cuda is None:
        return "this build of torch is not for CUDA"
    try:
        return Library(built("{}.{}".format(*torch.cuda.get_device_capability(device))))
    except (KernelError, OSError) as error:
        return str(error)


def launch(name: str, device: torch.device, dtype: torch.dtype, *arguments: Argument) -> None:
    with torch.cuda.device(device):
        library_for(device).call(name, torch.cuda.current_stream().cuda_stream, ELEMENTS[dtype], *arguments)


@functools.cache
def has_mma(device: torch.device) -> bool:
    """Whether the GPU has the instructions of cuda/instructions.cuh."""
    return torch.cuda.get_device_capability(device) >= (8, 0)


def why_not_maps(maps: Tensor) -> str | None:
    """What, if anything, keeps every kernel from taking these maps."""
    if maps.dtype not in ELEMENTS:
        return f"the maps are {maps.dtype}, not float32, float16 or bfloat16"
    if maps.shape[1] % 8:
        return f"{maps.shape[1]} channels are not a multiple of 8"
    if not 0 < maps.numel() <= MOST_ELEMENTS:
        return f"the maps have {maps.numel():,} elements, not 1 to {MOST_ELEMENTS:,}"
    return None


def channels_last(maps: Tensor) -> Tensor:
    """As the kernels read maps. A slice of a larger tensor may not start on a 16-byte boundary."""
    maps = maps.contiguous(memory_format=torch.channels_last_3d)
    return maps.clone() if maps.data_ptr() % 16 else maps


def floats(weight: Tensor) -> Tensor:
    return weight.float().contiguous()


def scratch(like: Tensor, *shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device=like.device)


def define(schema: str, *, fake: Callable[..., Any], cuda: Callable[..., Any]) -> None:
    """`fake` checks the arguments, and gives empty results."""
    name = OPERATORS.define(schema)
    OPERATORS.impl(name, cuda, "CUDA")
    torch.library.register_fake(f"oddframe::{name}", fake, lib=OPERATORS)
    LAUNCHERS[name] = cuda


def autocast_maps(maps: Tensor) -> Tensor:
    device = maps.device.type
    if torch.is_autocast_enabled(device) and maps.dtype != torch.float64:
        return maps.to(torch.get_autocast_dtype(device))
    return maps


def register_autocast(name: str, cast: Callable[..., Sequence[Any]]) -> None:
    """`cast` gives the arguments to run with. `torch.library.register_autocast` would round the weights too."""
    operator = getattr(torch.ops.oddframe, name)

    def run(maps: Tensor, *arguments: Any) -> Any:
        arguments = tuple(cast(maps, *arguments))
        with torch.autocast(maps.device.type, enabled=False):
            return operator(*arguments)

    for key in ("AutocastCPU", "AutocastCUDA"):
        OPERATORS.impl(name, run, key)


def check_devices(first: Tensor, *others: Tensor | None) -> None:
    """A kernel is given bare addresses, and would follow one into the wrong memory."""
    for other in others:
        if other is not None and other.device != first.device:
            raise ValueError(f"the maps are on {first.device}, but another argument is on {other.device}")
