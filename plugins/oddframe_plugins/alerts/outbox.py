"""Messages that wait in order for one destination: on disk, or in memory while the disk takes none."""

import json
import logging
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from oddframe import core

log = logging.getLogger(__name__)

_NAME = re.compile(r"[0-9]{20}.*\.json")


class Outbox:
    """A file for each message, so a kill or a power cut can spoil only the one being written.

    Any number of threads and processes may add to it. Whoever has the `send_lock` sends.
    """

    def __init__(self, folder: Path, most: int) -> None:
        self.folder, self._most = folder, most
        self._send_lock, self._lock = filelock.FileLock(folder / "turn.lock", timeout=0), threading.RLock()
        self._unsaved: dict[str, bytes] = {}
        self._passed_over: set[str] = set()  # those that cannot be read, removed or set aside
        self._sends: dict[str, int] = {}
        self._warned = False
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
        except FileExistsError, NotADirectoryError:  # a wrong path, and not the state of the disk
            raise
        except OSError as error:
            self._warn(error)

    @property
    def unsaved(self) -> int:
        """How many are only in memory."""
        return len(self._unsaved)

    @contextmanager
    def send_lock(self) -> Iterator[bool]:
        """False while another has it. A disk that takes no lock stops nobody: a repeat is better than no alert."""
        with ExitStack() as held:
            mine = True
            try:
                held.enter_context(self._send_lock)
            except OSError as error:
                mine = not isinstance(error, filelock.Timeout)
            yield mine

    def names(self) -> list[str]:
        """Oldest first."""
        with self._lock:
            try:
                saved = set(filter(_NAME.fullmatch, os.listdir(self.folder)))  # noqa: PTH208 - faster
            except OSError as error:
                saved = set()
                if not isinstance(error, FileNotFoundError):
                    self._warn(error)
            return sorted((saved | self._unsaved.keys()) - self._passed_over)

    def add(self, message: bytes) -> int:
        """Gives how many of the oldest were dropped to make room."""
        with self._lock:
            names = self.names()
            number = max(time.time_ns(), int(names[-1][:20]) + 1 if names else 0)  # the clock may have been set back
            self._unsaved[f"{number:020}-{os.urandom(4).hex()}.json"] = message
            dropped = names[: max(0, len(names) + 1 - self._most)]
            for name in dropped:
                self.remove(name)
            self.save()
        return len(dropped)

    def save(self) -> None:
        """Move to the disk what is only in memory, as far as it takes them."""
        with self._lock:
            try:
                for name, message in list(self._unsaved.items()):
                    self._write(self.folder / name, message)
                    del self._unsaved[name]
                    self._warned = False
            except OSError as error:
                self._warn(error)

    def read(self, name: str) -> bytes | None:
        """None if it has gone, or cannot be read in this run. Raises `ValueError` if it is spoilt."""
        try:
            json.loads(message := self._unsaved.get(name) or (self.folder / name).read_bytes())
        except FileNotFoundError:
            self.remove(name)
            return None
        except OSError as error:
            log.warning("the queued alert %s cannot be read, and stays there: %s", self.folder / name, error.strerror)
            self._passed_over.add(name)
            return None
        return message

    def sends(self, name: str) -> int:
        """How often it was sent with no answer, in any run: the size of a file beside it."""
        with suppress(OSError):
            return max(self._sends.get(name, 0), self._count_file(name).stat().st_size)
        return self._sends.get(name, 0)

    def count_send(self, name: str) -> None:
        self._sends[name] = self.sends(name) + 1
        with self._lock, suppress(OSError):
            if (self.folder / name).exists():
                self._count_file(name).write_bytes(b"." * self._sends[name])

    def set_aside(self, name: str) -> Path:
        """Gives the folder that it went to, which is bounded like this one.

        If that raises `OSError`, the message stays where it is, for the next run.
        """
        refused = self.folder / "refused"
        with self._lock:
            try:
                if message := self.read(name):
                    self._write(refused / name, message)
            except OSError:
                self._passed_over.add(name)
                raise
            self.remove(name)
        for old in sorted(refused.glob("*.json"))[: -self._most]:
            old.unlink(missing_ok=True)
        return refused

    def remove(self, name: str) -> None:
        with self._lock:
            self._sends.pop(name, None)
            unsaved = self._unsaved.pop(name, None)
            try:
                (self.folder / name).unlink(missing_ok=True)
                self._count_file(name).unlink(missing_ok=True)
            except OSError:
                if not unsaved or (self.folder / name).exists():
                    self._passed_over.add(name)

    def _count_file(self, name: str) -> Path:
        return (self.folder / name).with_suffix(".sends")

    def _write(self, path: Path, message: bytes) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # deleting it is the way to empty it
        with core.replacing(path) as file:
            file.write(message)

    def _warn(self, error: OSError) -> None:
        if not self._warned:
            self._warned = True
            log.warning("alerts are sent from memory, as %s cannot be used: %s", self.folder, error.strerror)
