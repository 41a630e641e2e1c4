"""Telling whether a source has changed, without reading it."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from oddframe.runtime.cache import cache_key


class Stamp(NamedTuple):
    key: str
    """Changes when any of the files is written to, replaced, moved or removed."""
    changed_ns: int


def stamp_of(paths: Iterable[Path]) -> Stamp:
    """Of files, and of the files directly in folders. Raises `OSError` if one is missing."""
    files = [file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    found = [(str(file.resolve()), file.stat()) for file in files]
    # A recorder rewrites files of a fixed size, and a copy can keep the time of writing, but nothing keeps `ctime`.
    key = cache_key([(name, known.st_size, known.st_mtime_ns, known.st_ctime_ns) for name, known in found])
    return Stamp(key, max((known.st_ctime_ns for _, known in found), default=0))
