"""Checksums of files, and atomic writes: a reader sees the old content or the new, even if the writer is killed."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def partial_path(path: Path) -> Iterator[Path]:
    """An unused name beside `path`, to write under and then rename. Whatever still has it afterwards is removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")  # the cache's eviction knows this form
    try:
        yield partial
    finally:
        if partial.is_dir():
            shutil.rmtree(partial, ignore_errors=True)
        else:
            partial.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, *, sync: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the name `path` once it is whole. With `sync`, its content is on the disk before that."""
    with partial_path(path) as partial:
        with partial.open("wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)


def replace_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Make `folder` hold just these files. If that fails, it holds what it held before."""
    with partial_path(folder.with_name(f".{folder.name}")) as new:
        for name, content in files.items():
            with replacing(new / name, sync=True) as file:
                file.write(content)
        old = new.with_suffix(".old")
        try:
            with suppress(FileNotFoundError):
                folder.rename(old)
            new.rename(folder)
            shutil.rmtree(old, ignore_errors=True)
        finally:
            with suppress(OSError):  # it goes back only if the new one did not take its place
                old.rename(folder)
