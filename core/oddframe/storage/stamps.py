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
    files, frames = list[Path](), list[str]()
    for path in paths:
        inside = sorted(path.iterdir()) if path.is_dir() else None
        files += [path] if inside is None else inside
        frames += [file.name for file in inside or []]  # links' own names give frames their times
    found = [(file.stat(), str(file.resolve())) for file in files]  # `stat` first: it calls a loop of links an OSError
    # A recorder rewrites files of a fixed size, and a copy can keep the time of writing, but nothing keeps `ctime`.
    key = cache_key([(name, known.st_size, known.st_mtime_ns, known.st_ctime_ns) for known, name in found], frames)
    return Stamp(key, max((known.st_ctime_ns for known, _ in found), default=0))
