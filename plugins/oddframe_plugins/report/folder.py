"""A report's folder: the page, and a folder of previews that belongs to that page alone."""

import os
import re
import stat
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import filelock

from oddframe import core

SIGNATURE = '<meta name="generator" content="oddframe report">'

# Hidden, so that a later scan of the folder round the report does not take the previews for footage.
_PREVIEWS = re.compile(r"\.previews-[0-9a-f]{8}")
_PREVIEW = re.compile(r"[0-9]+\.(mp4|jpg)(\.[0-9a-f]+\.partial)?")
_LOCK = ".report.lock"


class Folder:
    """An earlier report stays whole until the new page takes its place. Other files are never touched."""

    def __init__(self, path: Path, *, overwrite: bool) -> None:
        self.page, self.previews = path / "index.html", path / f".previews-{uuid.uuid4().hex[:8]}"
        self._existed = os.path.lexists(path)
        try:
            if self._existed:
                self._check_free(overwrite=overwrite)
            path.mkdir(parents=True, exist_ok=True)
            self._lock = filelock.FileLock(path / _LOCK, timeout=0, thread_local=False)
            self._lock.acquire()
            self.previews.mkdir()
        except filelock.Timeout:
            raise core.ConfigError(f"another scan is writing its report to {path}; choose another folder") from None
        except OSError as error:
            raise core.ConfigError(f"the report cannot be written to {path}: {error.strerror}") from error

    def _check_free(self, *, overwrite: bool) -> None:
        path = self.page.parent
        if not stat.S_ISDIR(path.stat().st_mode):
            raise core.ConfigError(f"{path} is a file; a report needs a folder")
        names = [entry.name for entry in path.iterdir()]
        if os.path.lexists(self.page) and not _is_a_report(self.page):
            raise core.ConfigError(f"{self.page} is not a report, and is never replaced; choose another folder")
        # Previews with no page are what a killed scan left.
        if not overwrite and any(name != _LOCK and not _PREVIEWS.fullmatch(name) for name in names):
            raise core.ConfigError(f"{path} is not empty; choose another folder for the report, or give --overwrite")

    def publish(self, page: Iterable[str]) -> None:
        try:
            with core.replacing(self.page) as file:
                file.writelines(map(str.encode, page))
        except BaseException:
            self.abandon()
            raise
        for entry in self.page.parent.iterdir():
            if entry != self.previews and _PREVIEWS.fullmatch(entry.name) and not entry.is_symlink():
                _remove(entry)
        self._unlock()

    def abandon(self) -> None:
        _remove(self.previews)
        self._unlock()
        if not self._existed:
            with suppress(OSError):  # another sink has written there
                self.page.parent.rmdir()

    def _unlock(self) -> None:
        self._lock.release()
        with suppress(OSError):
            Path(self._lock.lock_file).unlink()


def _is_a_report(page: Path) -> bool:
    with page.open("rb") as file:
        return SIGNATURE.encode() in file.read(500)


def _remove(previews: Path) -> None:
    with suppress(OSError):  # it holds something else, which stays
        for file in previews.iterdir():
            if _PREVIEW.fullmatch(file.name):
                file.unlink()
        previews.rmdir()
