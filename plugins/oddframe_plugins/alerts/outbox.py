"""Messages that wait on disk, in order, for one destination."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

import filelock

from oddframe import core


class Outbox:
    """A file for each message, so a kill or a power cut can spoil only the one being written.

    Any number of threads and processes may add to it. Whoever holds `turn` sends.
    """

    def __init__(self, folder: Path, most: int) -> None:
        self.folder, self._most = folder, most
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        self.turn = filelock.FileLock(folder / "turn.lock", timeout=0)

    def names(self) -> list[str]:
        """Oldest first."""
        with suppress(FileNotFoundError):
            return sorted(name for name in os.listdir(self.folder) if name.endswith(".json"))  # noqa: PTH208 - faster
        return []

    def add(self, message: bytes) -> int:
        """Gives how many of the oldest were dropped to make room."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # deleting it is the way to empty it
        names = self.names()
        number = max(time.time_ns(), int(names[-1][:20]) + 1 if names else 0)  # the clock may have been set back
        with core.replacing(self.folder / f"{number:020}-{os.urandom(4).hex()}.json") as file:
            file.write(message)
        dropped = names[: max(0, len(names) + 1 - self._most)]
        for name in dropped:
            self.remove(name)
        return len(dropped)

    def read(self, name: str) -> bytes | None:
        """None if it has gone. Raises `ValueError` if it is spoilt."""
        with suppress(FileNotFoundError):
            json.loads(message := (self.folder / name).read_bytes())
            return message
        return None

    def set_aside(self, name: str) -> Path:
        """Gives the folder that it went to, which is bounded like this one."""
        refused = Outbox(self.folder / "refused", self._most)
        if message := self.read(name):
            refused.add(message)
        self.remove(name)
        return refused.folder

    def remove(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)
