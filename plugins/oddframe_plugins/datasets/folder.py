"""A folder with one sub-folder for each class."""

import logging
from collections.abc import Iterator
from pathlib import Path

from oddframe import core
from oddframe_plugins.datasets.spellings import SPLITS

log = logging.getLogger(__name__)


class ClassFolders(core.Dataset):
    """`CLASS/video`, or `CLASS/GROUP/video`; either may sit under `train/`, `val/` and `test/`."""

    def records(self, root: Path) -> Iterator[core.Record]:
        folders = _folders(root)
        if not folders:
            raise core.DataError(f"{root} has no sub-folders; expected one for each class, such as normal/ and fight/")
        if table := next(root.glob("*.csv"), None):
            log.warning("labels and groups come from the folders; to use those in %s, give that file instead", table)
        if all(folder.name.lower() in SPLITS for folder in folders):
            for part in folders:
                yield from _classes(_folders(part), SPLITS[part.name.lower()])
        else:
            yield from _classes(folders, None)


def _classes(folders: list[Path], split: core.Split | None) -> Iterator[core.Record]:
    for folder in folders:
        for source in core.find_videos(folder):
            below = source.relative_to(folder).parts
            yield core.Record(source, folder.name, group=below[0] if len(below) > 1 else None, split=split)


def _folders(parent: Path) -> list[Path]:
    return sorted(entry for entry in parent.iterdir() if entry.is_dir() and not entry.name.startswith((".", "__")))
