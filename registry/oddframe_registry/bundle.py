"""Reading and writing a bundle: a folder with a manifest, weights and a model card."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray

from oddframe_registry.card import model_card
from oddframe_registry.errors import BundleError
from oddframe_registry.files import replace_folder
from oddframe_registry.manifest import MANIFEST, Manifest, own_file, read_bounded, read_manifest

WEIGHTS, CARD = "weights.safetensors", "README.md"
MOST_WEIGHT_BYTES = 2**32

Weights = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    weights: Weights


def read_bundle(folder: Path) -> Bundle:
    manifest = read_manifest(folder)
    return Bundle(manifest, read_weights(own_file(folder, WEIGHTS), manifest, where=str(folder)))


def read_weights(path: Path, manifest: Manifest, *, where: str) -> Weights:
    stored = read_bounded(path, MOST_WEIGHT_BYTES, where=where)
    if hashlib.sha256(stored).hexdigest() != manifest.weights_sha256:
        raise BundleError(f"{where} is corrupt: {WEIGHTS} is damaged, as its checksum is not the one in {MANIFEST}")
    try:
        return safetensors.numpy.load(stored)
    except (safetensors.SafetensorError, KeyError, TypeError) as error:  # the last two for a type that NumPy lacks
        raise BundleError(f"{where} is corrupt: {WEIGHTS} could not be read: {error}") from error


def bundle_files(bundle: Bundle, *, address: str = "THIS_FOLDER") -> dict[str, bytes]:
    """`address` is how the card tells its reader to load the model."""
    stored = safetensors.numpy.save(bundle.weights)
    manifest = bundle.manifest.model_copy(update={"weights_sha256": hashlib.sha256(stored).hexdigest()})
    return {
        WEIGHTS: stored,
        CARD: model_card(manifest, address).encode(),
        MANIFEST: manifest.model_dump_json(indent=2).encode() + b"\n",
    }


def check_destination(folder: Path, *, overwrite: bool) -> None:
    """Raise unless a bundle can go to `folder`. Overwriting replaces a bundle, and never anything else."""
    folder = folder.resolve()
    try:
        names = {entry.name for entry in folder.iterdir()}
    except FileNotFoundError:
        names = set()
    except OSError as error:  # `exists` would call a folder that cannot be read absent
        if folder.is_file():
            raise BundleError(f"{folder} is a file; a bundle is a folder") from error
        if file := next((parent for parent in folder.parents if parent.is_file()), None):
            raise BundleError(f"cannot write {folder}: {file} is not a writable folder") from error
        raise BundleError(f"cannot write {folder}: {error.strerror}") from error
    above = next(parent for parent in (*folder.parents, folder) if parent.exists())
    if not os.access(above, os.W_OK):
        raise BundleError(f"cannot write {folder}: {above} is not a writable folder")
    if folder == Path.cwd():
        raise BundleError("a bundle needs a folder of its own, not the current one")
    if names and (
        names - {CARD} != {MANIFEST, WEIGHTS} or b'"oddframe_version"' not in (folder / MANIFEST).read_bytes()
    ):
        raise BundleError(f"{folder} holds files that are not part of a model; choose a new or empty folder")
    if names and not overwrite:
        raise BundleError(f"{folder} already holds a model; --overwrite (overwrite=True in Python) replaces it")


def write_bundle(bundle: Bundle, folder: Path, *, overwrite: bool = False) -> None:
    check_destination(folder, overwrite=overwrite)
    folder, files = folder.resolve(), bundle_files(bundle)
    try:
        replace_folder(folder, files)
    except OSError as error:
        raise BundleError(f"could not write {folder}: {error.strerror}") from error
