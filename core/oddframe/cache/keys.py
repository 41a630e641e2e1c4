"""Cache keys: digests of all that a cached result was made from, so that a stale one is never found.

`cache_key` combines the parts. The rest supplies them: for input files, for weights, and for code and its libraries.
Code that only the running process knows it has imported is checked afterwards, with `editable_sources` and `unchanged`.
"""

import functools
import hashlib
import importlib.machinery
import importlib.util
import json
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple
from zipimport import zipimporter

import oddframe
from oddframe.types.errors import PluginError
from oddframe_registry.bundle import Weights

_CODE = (*importlib.machinery.all_suffixes(), ".cpp", ".cu", ".cuh")
_IMPORT = re.compile(rb"^[ \t]*(?:from (\w+)[\w.]* import |import ([\w., ]+?) *(?:#.*)?$)", re.MULTILINE)
_LIBRARIES = ("av", "numpy", "onnxruntime", "torch")  # those that oddframe itself decodes and scores with


def cache_key(*parts: object) -> str:
    """A file name that stands for `parts`, which are JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Stamp(NamedTuple):
    key: str
    """Changes when any of the files is written to, replaced, moved or removed."""
    changed_ns: int


def stamp_of(paths: Iterable[Path]) -> Stamp:
    """Of files, and of the files directly in folders. Raises `OSError` if one is missing."""
    files, frames = list[Path](), list[str]()
    for path in paths:
        inside = sorted(path.iterdir()) if path.is_dir() else None
        files += [path] if inside is None else inside
        frames += [file.name for file in inside or []]  # links' own names give frames their times
    found = [(file.stat(), str(file.resolve())) for file in files]  # `stat` first: it calls a loop of links an OSError
    # A recorder rewrites files of a fixed size, and a copy can keep the time of writing, but nothing keeps `ctime`.
    key = cache_key([(name, known.st_size, known.st_mtime_ns, known.st_ctime_ns) for known, name in found], frames)
    return Stamp(key, max((known.st_ctime_ns for known, _ in found), default=0))


def weights_digest(weights: Weights) -> str:
    digest = hashlib.sha256()
    for name, values in sorted(weights.items()):
        digest.update(f"{name}{values.shape}{values.dtype}".encode())
        digest.update(values.tobytes())
    return digest.hexdigest()


@functools.cache
def code_digest(package: str) -> str:
    """Of a package's or a module's code, without importing it. A version would not do: people reinstall edited code."""
    digest = hashlib.sha256()
    for name, content in _code_files(package).items():
        digest.update(f"{name} {len(content)}".encode() + content)
    return digest.hexdigest()


@functools.cache
def dependencies_digest(package: str) -> str:
    """Of a package, oddframe, and whatever the package's source imports: a library by its version, else by its code."""
    found = {"oddframe": code_digest("oddframe"), package: code_digest(package)}
    waiting = {*_LIBRARIES, *_imports(package)}
    while waiting := waiting - found.keys() - sys.stdlib_module_names:
        name = waiting.pop()
        try:
            if version := library_version(name):
                found[name] = version
            else:
                found[name] = code_digest(name)
                waiting |= _imports(name)
        except PluginError:  # an optional import
            found[name] = "absent"
    return cache_key(found)


def library_version(name: str) -> str | None:
    """None unless a distribution of that name lies beside the package. `importlib.metadata` is too slow to import."""
    location = Path(_locations(name)[0])
    return _versions(location.parent).get(name.lower())


@functools.cache
def _versions(folder: Path) -> dict[str, str]:
    named = (info.stem.lower().partition("-") for info in folder.glob("*.dist-info"))
    return {name: version.partition("+")[0] for name, _, version in named}  # +cpu and +cu130 are one release


def _imports(package: str) -> set[str]:
    """The top-level packages that its source imports."""
    sources = (content for name, content in _code_files(package).items() if name.endswith(".py"))
    listed = (one or several for source in sources for one, several in _IMPORT.findall(source))
    return {name.decode() for names in listed for name in re.findall(rb"(?:^|,) *(\w+)", names)}


def _locations(package: str) -> list[str]:
    """A package's folders, a module's file, or the zip file that holds either."""
    try:
        spec = importlib.util.find_spec(package)
    except ImportError, ValueError:  # a package above it is missing, or it was made in memory
        spec = None
    if spec is None:
        raise PluginError(f"the package {package} could not be imported: it is not installed")
    if isinstance(spec.loader, zipimporter):
        return [spec.loader.archive]
    return list(spec.submodule_search_locations or [str(spec.origin)])


def _code_files(package: str) -> dict[str, bytes]:
    """Each file of code, by its name within the package. Raises unless all of them can be read."""

    def fail(error: OSError) -> None:
        raise error

    files: dict[str, Path] = {}
    try:
        for index, location in enumerate(map(Path, _locations(package))):
            if not location.is_dir():
                files[location.name] = location
                continue
            for folder, _, names in os.walk(location, onerror=fail, followlinks=True):
                within = Path(folder).relative_to(location).as_posix()
                # An editor's lock, such as .#layers.py, may be a link to nowhere.
                own = (name for name in names if name.endswith(_CODE) and not name.startswith("."))
                if not folder.endswith("__pycache__"):
                    files |= {f"{index}/{within}/{name}": Path(folder, name) for name in own}
        # Git may check the same code out with either line ending.
        return {name: files[name].read_bytes().replace(b"\r\n", b"\n") for name in sorted(files)}
    except OSError as error:
        raise PluginError(f"the code of {package} could not be read: {error}") from error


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
