"""A folder with one sub-folder for each class."""

import logging
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oddframe import core
from oddframe_plugins.datasets.label_csv import SPLITS
from oddframe_plugins.datasets.tree import VIDEO_SUFFIXES

log = logging.getLogger(__name__)


class ClassFolders(core.Dataset):
    """`CLASS/video` or `CLASS/GROUP/video`. A folder named like a split may stand above or below the class.

    Where there are no videos, `.npy` files of features are the sources.
    """

    def records(self, root: Path) -> Iterator[core.Record]:
        entries = sorted(entry for entry in root.iterdir() if not re.match(r"\.|__(MACOSX|pycache__)$", entry.name))
        if table := next((entry for entry in entries if entry.suffix == ".csv"), None):
            log.warning("labels and groups come from the folders; to use those in %s, give that file instead", table)
        # Unlike `is_dir`, `stat` raises for a class that cannot be reached.
        folders = [entry for entry in entries if stat.S_ISDIR(entry.stat().st_mode)]
        sources = {folder: core.find_videos(folder) for folder in folders}
        if not any(_is_video(source) for found in sources.values() for source in found):
            features = {folder: core.find_videos(folder, features=True) for folder in folders}
            sources = {folder: features[folder] or sources[folder] for folder in folders}
        if not any(sources.values()):
            raise core.DataError(
                f"{root} has no sub-folders of videos or .npy features; expected one for each class, such as normal/. "
                "If it is all normal footage, cctv-normal learns from that alone"
            )
        if loose := [entry for entry in entries if entry.suffix.lower() in VIDEO_SUFFIXES and entry not in sources]:
            log.warning("passed over videos that are in no class's folder: %d, such as %s", len(loose), loose[0])
        for folder, found in sources.items():
            if not found:
                log.warning("%s holds no videos, so it is not a class", folder)
            yield from (_record(source, root) for source in found)


def _is_video(source: Path) -> bool:
    """Not what only could be footage, such as the archive that a set's features came in."""
    if source.suffix.lower() in VIDEO_SUFFIXES:
        return source.exists()
    with suppress(core.VideoError):
        return any(isinstance(item, core.Frame) for item in core.read_video(source))
    return False


def _record(source: Path, root: Path) -> core.Record:
    *folders, own = source.relative_to(root).parts
    split = next((SPLITS[name.lower()] for name in folders[:2] if name.lower() in SPLITS), None)
    names = [name for depth, name in enumerate(folders) if depth > 1 or name.lower() not in SPLITS]
    if not names and not stat.S_ISDIR(source.stat().st_mode):
        raise core.DataError(f"{source} is in no class's folder")
    label, *below = names or [own]  # a class's folder may itself hold frames
    return core.Record(source, label, group=below[0] if below else None, split=split)
