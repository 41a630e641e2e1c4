"""The folder that clips are saved in: their names, which are safe on any disk and in any shell, and its size limit."""

import errno
import filecmp
import itertools
import logging
import re
import shutil
import tempfile
import time
import unicodedata
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from oddframe import core

log = logging.getLogger(__name__)

# An empty file in there for each clip from a camera. Unlike one list, that needs no lock between processes.
_LEDGER = ".camera-clips"
_ENTRY = re.compile(r"\d{20}-(?P<size>\d+)-(?P<name>.+)")
_SOURCE_BYTES, _LABEL_BYTES = 90, 50  # of a clip's name


class ClipFolder:
    def __init__(self, path: Path) -> None:
        self._path, self._ledger = path.absolute(), path.absolute() / _LEDGER
        self._told = False
        try:
            self._make()
            tempfile.TemporaryFile(dir=path).close()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # which passes, and must not keep a watch from starting
                raise core.ConfigError(f"{path} cannot be used as a folder for clips: {error.strerror}") from error

    def space(self) -> tuple[int, int]:
        """The bytes that are free on its disk, and the disk's size."""
        self._make()
        usage = shutil.disk_usage(self._path)
        return usage.free, usage.total

    def _make(self) -> None:
        with suppress(FileExistsError):  # one that was there may hold footage too
            self._path.mkdir(parents=True)
            (self._path / core.OUTPUT_MARK).touch()

    def draft(self, recording: core.Recording, start_s: float, end_s: float, most_bytes: int) -> core.Cut:
        """A clip under a hidden name, which scans pass over."""
        return recording.cut(start_s, end_s, self._path / f".{uuid.uuid4().hex}", most_bytes=most_bytes)

    def named(self, draft: core.Cut, stem: str) -> core.Cut:
        """Under the first name that is free, or that already holds this very clip, as after an interrupted scan."""
        try:
            for number in itertools.count(1):
                path = self._path / f"{stem}{f'-{number}' if number > 1 else ''}{draft.path.suffix}"
                with suppress(FileExistsError):
                    path.touch(exist_ok=False)
                    draft.path.replace(path)
                    break
                if path.is_file() and filecmp.cmp(draft.path, path, shallow=False):
                    break
        finally:
            draft.path.unlink(missing_ok=True)
        return replace(draft, path=path)

    def register(self, clip: Path) -> None:
        """Note that it is a camera's clip, which `prune` may delete in this run or a later one."""
        self._ledger.mkdir(exist_ok=True)
        (self._ledger / f"{time.time_ns():020}-{clip.stat().st_size}-{clip.name}").touch()

    def prune(self, most_bytes: int, *, keep: Path | None = None) -> None:
        """Delete the oldest clips from cameras until they fit in `most_bytes`."""
        clips = self._registered()
        total = sum(size for _, size in clips.values())
        for path, (entry, size) in clips.items():
            if total > most_bytes and path != keep:
                if not self._told:
                    log.warning("%s is at its limit of %g MB; the oldest clips make way", self._path, most_bytes / 1e6)
                path.unlink(missing_ok=True)
                entry.unlink(missing_ok=True)
                total, self._told = total - size, True

    def _registered(self) -> dict[Path, tuple[Path, int]]:
        """Each one's entry and size, oldest first. A clip that was moved, edited or replaced is no longer ours."""
        clips, entries = {}, []
        with suppress(FileNotFoundError):
            entries = sorted(self._ledger.iterdir())
        for entry in entries:
            if found := _ENTRY.fullmatch(entry.name):
                path, size = self._path / found["name"], int(found["size"])
                with suppress(FileNotFoundError):
                    if path.lstat().st_size == size:
                        clips[path] = entry, size
                        continue
                entry.unlink(missing_ok=True)
        return clips


class Names:
    def __init__(self) -> None:
        self._first_with: dict[str, Path] = {}

    def stem(self, source: core.Source, event: core.Event) -> str:
        if time := source.time_at(event.start_s):
            when = f"{time:%Y-%m-%dT%H-%M-%S}"
        else:
            minutes, seconds = divmod(int(event.start_s), 60)
            when = f"{minutes // 60:02}h{minutes % 60:02}m{seconds:02}s"
        return f"{safe(self._of(source), _SOURCE_BYTES) or 'video'}_{when}_{safe(event.label, _LABEL_BYTES) or 'event'}"

    def _of(self, source: core.Source) -> str:
        if source.live:
            return re.sub(r"^\w+://([^/]*@)?", "", source.name)
        path = Path(source.path or source.name).absolute()
        # Recorders give each camera a folder, and the files in them the same names.
        name = path.stem if self._first_with.setdefault(path.stem, path) == path else f"{path.parent.name}-{path.stem}"
        return f"{name}-stream{source.stream}" if source.stream else name


def safe(text: str, most_bytes: int) -> str:
    """Letters and digits of any script, with hyphens for the rest. Of a long text, both ends."""
    runs = itertools.groupby(text, lambda letter: letter == "_" or unicodedata.category(letter)[0] in "LMN")
    data = "-".join("".join(run) for wanted, run in runs if wanted).encode()
    if len(data) > most_bytes:
        data = data[: most_bytes // 2] + b"-" + data[1 - (most_bytes + 1) // 2 :]
    return data.decode(errors="ignore")
