"""Digests that change whenever a compiled graph would."""

import functools
import hashlib
import importlib.util
from pathlib import Path

from oddframe_registry.bundle import Weights


def weights_digest(weights: Weights) -> str:
    digest = hashlib.sha256()
    for name, values in sorted(weights.items()):
        digest.update(f"{name}{values.shape}{values.dtype}".encode())
        digest.update(values.tobytes())
    return digest.hexdigest()


@functools.cache
def code_digest(target: str) -> str:
    """Of the source of the top-level package behind an import path, without importing it.

    A version number would not do: people edit a plugin that is installed in place.
    """
    spec = importlib.util.find_spec(target.partition(":")[0].partition(".")[0])
    if spec is None:
        return ""
    folders = spec.submodule_search_locations
    files = [file for folder in folders for file in Path(folder).rglob("*.py")] if folders else [Path(str(spec.origin))]
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, files)):
        digest.update(file.read_bytes())
    return digest.hexdigest()
