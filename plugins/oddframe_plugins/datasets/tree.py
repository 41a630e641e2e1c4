"""What the published sets share: finding their files by name wherever they were unpacked, and keeping their splits."""

import filecmp
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from oddframe import core

log = logging.getLogger(__name__)

# What the sets are published in, and what people convert them to.
VIDEO_SUFFIXES = frozenset([".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm"])


class Tree:
    """Every visible file below `root`. `layout` says what the set should look like, and ends each error."""

    def __init__(self, root: Path, layout: str) -> None:
        self.root, self.layout = root, layout
        if not root.is_dir():
            raise self.layout_error("is not a folder")
        self.files: list[Path] = []
        seen: set[Path] = set()
        for folder, folders, names in os.walk(root, onerror=_unreadable, followlinks=True):
            if (real := Path(folder).resolve()) in seen:  # a link back to somewhere already listed
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            self.files += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
        self.videos = [path for path in self.files if path.suffix.lower() in VIDEO_SUFFIXES]
        for path in self.files:  # a video that is missing is reported when it is read
            if path.suffix.lower() not in VIDEO_SUFFIXES and not path.exists():
                log.warning("%s was passed over: it cannot be reached; is its disk mounted?", path)

    def layout_error(self, problem: str) -> core.DataError:
        return core.DataError(f"{self.root} {problem}. Expected {self.layout}.")


def _unreadable(error: OSError) -> None:
    log.warning("%s was passed over: %s", error.filename, error.strerror)


def warn_of_strays(videos: Sequence[Path]) -> None:
    if videos:
        log.warning("passed over videos that are not of this set: %d, such as %s", len(videos), videos[0])


def plain_stem(path: PurePath) -> str:
    return path.stem.casefold()


class FilesByName:
    """Files by name. `key` gives what a file's name has in common with the name that a list gives it."""

    def __init__(self, files: Iterable[Path], key: Callable[[PurePath], str] = plain_stem) -> None:
        self._key = key
        self._named: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            self._named[key(path)].append(path)

    def __contains__(self, listed: PurePath) -> bool:
        return self._key(listed) in self._named

    def find(self, listed: PurePath) -> Path | None:
        """The file for a list's `FOLDER/NAME`. The folder and the exact spelling only decide among namesakes."""
        found = self._named.get(self._key(listed), [])
        found = [path for path in found if path.parent.name.casefold() == listed.parent.name.casefold()] or found
        found = [path for path in found if path.name == listed.name] or found
        return _only(found) if found else None

    def each(self) -> list[Path]:
        """One file for each name."""
        return [_only(found) for found in self._named.values()]

    def locate(self, listed: Sequence[PurePath], tree: Tree) -> list[Path]:
        """A path for each listed name. A missing file gets the one expected, so that it is reported when read."""
        found = [self.find(name) for name in listed]
        if not any(found):
            raise tree.layout_error(f"holds none of the {len(listed)} listed videos")
        return [path or tree.root / name for path, name in zip(found, listed, strict=True)]


def _only(namesakes: list[Path]) -> Path:
    first, *others = namesakes
    for other in others:
        if not filecmp.cmp(first, other, shallow=False):
            raise core.DataError(
                f"{first} and {other} are named for the same video, but differ. Give a folder that holds one of them."
            )
    return first


def within_splits(records: list[core.Record]) -> list[core.Record]:
    """Keep the published split: a group that it divides becomes one group on each side, with a warning."""
    if divided := _divided(records, str):
        log.warning("source videos with clips on both sides of the split: %d, such as %s", len(divided), min(divided))
    # Groups are later compared in one letter case, and some of HMDB51's source videos differ in nothing else.
    clashing = _divided(records, str.casefold)
    return [
        replace(record, group=f"{record.group}/{record.split}")
        if record.group and record.group.casefold() in clashing
        else record
        for record in records
    ]


def _divided(records: list[core.Record], spelt: Callable[[str], str]) -> set[str]:
    splits: dict[str, set[core.Split | None]] = defaultdict(set)
    for record in records:
        if record.group:
            splits[spelt(record.group)].add(record.split)
    return {group for group, found in splits.items() if len(found) > 1}
