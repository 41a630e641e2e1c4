"""The text files that come with a published set: one entry a line, in a fixed form."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import Field

from oddframe import core
from oddframe_plugins.datasets.tree import Tree

MAX_BYTES = 16 * 2**20


class ListsConfig(core.Config):
    lists: Path | None = Field(default=None, description="The folder of the set's lists, if they are not under ROOT.")


@dataclass(frozen=True)
class Line:
    """One entry. `fields` are the groups of the pattern that it was read with."""

    path: Path
    number: int
    fields: tuple[str, ...]

    @property
    def video(self) -> PurePosixPath:
        """The first field, as a path."""
        return PurePosixPath(self.fields[0].replace("\\", "/"))

    def wrong(self, problem: str) -> core.DataError:
        return core.DataError(f"{self.path}, line {self.number}: {problem}")


class Lists:
    """The lists under a set's root, or under the folder that the `lists` option names."""

    def __init__(self, tree: Tree, folder: Path | None) -> None:
        self._tree = tree if folder is None else Tree(folder.expanduser(), tree.layout)
        self._named: dict[str, list[Path]] = defaultdict(list)
        for path in self._tree.files:
            if path.suffix.lower() in (".txt", ".csv"):
                self._named[path.name.casefold()].append(path)

    def matching(self, pattern: str) -> list[str]:
        """The file names that `pattern` matches in any letter case, as they are spelt on disk."""
        return [paths[0].name for name, paths in self._named.items() if re.fullmatch(pattern, name, re.IGNORECASE)]

    def read(self, *names: str, form: str, like: str) -> list[Line]:
        """The entries of the list that goes by any of `names`, or none if there is no such file.

        Each line, with its runs of white space made single spaces, must match the pattern `form`, as `like` does.
        """
        paths = [path for name in names for path in self._named.get(name.casefold(), [])]
        first, *copies = [list(_lines(path, form, like)) for path in paths] or [[]]
        for copy, path in zip(copies, paths[1:], strict=True):
            if [line.fields for line in copy] != [line.fields for line in first]:
                raise core.DataError(
                    f"{paths[0]} and {path} are two versions of one list. "
                    "Remove one, or name the folder of the other with the option lists=FOLDER."
                )
        if paths and not first:
            raise core.DataError(f'{paths[0]} is empty; expected lines like "{like}"')
        return first

    def require(self, name: str, *, form: str, like: str) -> list[Line]:
        if lines := self.read(name, form=form, like=like):
            return lines
        raise self.missing(name)

    def missing(self, name: str) -> core.DataError:
        return self._tree.layout_error(f"has no {name} (the option lists=FOLDER says where the lists are)")


def _lines(path: Path, form: str, like: str) -> Iterator[Line]:
    if path.stat().st_size > MAX_BYTES:
        raise core.DataError(f"{path} is above the limit of {MAX_BYTES >> 20} MB for a published list")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise core.DataError(f"{path} is not UTF-8 text; use the list as it was published") from error
    pattern = re.compile(form, re.IGNORECASE)
    for number, spelt in enumerate(text.split("\n"), start=1):
        # A spreadsheet saves quotes, and separators for empty cells.
        if line := " ".join(spelt.replace('"', "").split()).rstrip(",; "):
            if not (found := pattern.fullmatch(line)):
                raise Line(path, number, ()).wrong(f'expected a line like "{like}", and found {line[:100]!r}')
            yield Line(path, number, found.groups(""))
