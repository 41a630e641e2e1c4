"""Telling whether the weights and the code behind a cached result have changed."""

import functools
import hashlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path

import oddframe
from oddframe_registry.bundle import Weights


def weights_digest(weights: Weights) -> str:
    digest = hashlib.sha256()
    for name, values in sorted(weights.items()):
        digest.update(f"{name}{values.shape}{values.dtype}".encode())
        digest.update(values.tobytes())
    return digest.hexdigest()


@functools.cache
def code_digest(package: str) -> str:
    """Of a package's source, without importing it. A version number would not do: people reinstall edited code."""
    spec = importlib.util.find_spec(package)
    if spec is None:
        return ""
    folders = spec.submodule_search_locations
    files = [file for folder in folders for file in Path(folder).rglob("*.py")] if folders else [Path(str(spec.origin))]
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, files)):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def editable_sources() -> dict[str, int] | None:
    """When each imported file that is not an installed library's was last changed: a plugin may call any of them.

    None if one has changed under this process, whose code is then not what the next process will read.
    """
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    modules = [module for name, module in list(sys.modules.items()) if name not in ("__main__", "__mp_main__")]
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    stamps = _stamps(file for file in files if isinstance(file, str) and not file.startswith(installed))
    return stamps if max(stamps.values(), default=0) < oddframe.IMPORTED_NS else None


def unchanged(stamps: Mapping[str, int]) -> bool:
    return _stamps(stamps) == stamps


def _stamps(files: Iterable[str]) -> dict[str, int]:
    return {file: Path(file).stat().st_mtime_ns for file in files if Path(file).is_file()}
