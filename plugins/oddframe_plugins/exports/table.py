"""A CSV file that grows row by row, is safe in a spreadsheet, and takes the place of nothing unasked."""

import codecs
import io
import itertools
import logging
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import ClassVar

import filelock
from pydantic import Field

from oddframe import core

log = logging.getLogger(__name__)

# Where the comma is the decimal mark, Excel starts a cell at each semicolon, whatever the quotes say.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "\xa0\u3000]{0,255}[-=+@\uff0b\uff0d\uff1d\uff20])|^(?=\s)""")
# Why a table is not a finished result. A hidden file beside it says which.
_SCANNING, _WATCHING, _ONLY_ERRORS = "scanning", "watching", "only errors"
_MOST_WAITING_BYTES = 2**24


def cell(text: str) -> str:
    text = _FORMULA.sub("'", text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def line(cells: Sequence[str]) -> str:
    return ",".join(cells) + "\r\n"


class Table(core.FaultSink):
    """The file is not touched until there is a result to put in it, and the disk has taken that."""

    COLUMNS: ClassVar[tuple[str, ...]]
    """Those that every such table begins with, which is how an earlier one is known."""
    NAME: ClassVar[str]

    class Config(core.Config):
        to: Path = Field(description="The CSV file to write.")
        overwrite: bool = Field(default=False, description="Replace an earlier table of this kind.")

    config: Config

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._file: io.FileIO | None = None
        self._state = self._state_noted = ""
        self._interrupted = self._in_place = False
        self._header, self._rows = b"", bytearray()  # the rows that the disk has not taken yet
        try:
            self._path = config.to.resolve()
            self._note = self._path.parent / f".{self._path.name}.unfinished"
            self._draft = self._note.with_suffix(".partial")
            self._earlier()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = filelock.FileLock(self._note.with_suffix(".lock"), timeout=0, thread_local=False)
            self._lock.acquire()
        except filelock.Timeout:
            raise core.ConfigError(f"{config.to} is being written by another sink or run; give another name") from None
        except OSError as error:
            raise core.ConfigError(f"{config.to} cannot be written: {error.strerror}") from error

    def write(
        self, source: core.Source, at_s: float, rows: str, *, more_columns: Sequence[str] = (), result: bool = True
    ) -> None:
        """Rows that are no `result` only say what failed. A table with no others does not stand in a rerun's way.

        A disk that does not take them ends a scan. A camera's rows wait in memory, and raise a fault.
        """
        self._header = self._header or _encoded(line([*self.COLUMNS, *map(cell, more_columns)]))
        self._state = _WATCHING if source.live else _SCANNING if result else self._state or _ONLY_ERRORS
        self._rows += _encoded(rows)
        try:
            self._flush()
        except OSError as error:
            if not source.live:
                self._interrupted = True
                raise self._failure(error) from error
            self.begin_fault(source, at_s, sink=self.NAME, reason=str(self._failure(error)))
            if rows and len(self._rows) > _MOST_WAITING_BYTES:
                del self._rows[-len(_encoded(rows)) :]
                self.lost += rows.count("\r\n")
        else:
            self.end_fault()

    def would_replace(self) -> bool:
        return self._file is None and self._earlier() not in (None, _ONLY_ERRORS)

    def __exit__(self, *failure: object) -> None:
        self._interrupted |= any(failure)
        self.close()

    def close(self) -> None:
        if not self._lock.is_locked:
            return
        try:
            try:
                self._finish()
            finally:
                if self._file:
                    self._file.close()
        except OSError as error:
            raise self._failure(error) from error
        finally:
            self._lock.release()
            with suppress(OSError):
                Path(self._lock.lock_file).unlink()

    def _finish(self) -> None:
        if self.lost:
            log.warning("%d rows of %s are lost: the disk did not take them", self.lost, self.config.to)
        if self._state == _WATCHING:
            self._flush()
        elif self._file is None:
            if _size(self._path):
                log.warning("no results were written, so %s was left as it was", self.config.to)
        elif not self._interrupted:
            self._put_in_place(self._file)
            if self._state == _SCANNING:
                self._note.unlink(missing_ok=True)
        elif not self._in_place:
            self._file.close()
            aside = self._moved_aside(self._draft, "unfinished")
            log.warning("the scan did not finish, so %s was left as it was; its rows are in %s", self.config.to, aside)

    def _failure(self, error: OSError) -> core.OddframeError:
        return core.OddframeError(f"{self.config.to} could not be written: {error.strerror}")

    def _earlier(self) -> str | None:
        """None if there is nothing to lose, and otherwise why the table there is unfinished, if it is."""
        to, path = self.config.to, self._path
        if _size(to) is not None and not path.is_file():
            raise core.ConfigError(
                f"{to} is not a file; give a name such as {to / 'results.csv' if to.is_dir() else 'results.csv'}"
            )
        if not _size(path):
            return None
        if not self._begins_with(",".join(self.COLUMNS).encode()):
            raise core.ConfigError(f"{to} exists and is not an earlier table of this kind; give another name")
        state = self._noted()
        if not state and not self.config.overwrite:
            raise core.ConfigError(f"{to} holds an earlier result; give another name, or --overwrite to replace it")
        return state

    def _noted(self) -> str:
        return self._note.read_text() if _size(self._note) else ""

    def _note_state(self) -> None:
        if self._noted() != self._state:
            with core.replacing(self._note) as file:
                file.write(self._state.encode())
        self._state_noted = self._state

    def _begins_with(self, start: bytes) -> bool:
        with self._path.open("rb") as file:
            return file.read(len(start) + 3).removeprefix(codecs.BOM_UTF8).startswith(start)

    def _flush(self) -> None:
        if self._file is None:
            self._file = self._opened()
        else:
            if self._in_place and self._state != self._state_noted:
                self._note_state()
            _append(self._file, self._rows)
        self._rows.clear()

    def _opened(self) -> io.FileIO:
        """With the first rows in it. A scan that is to replace a table writes a draft, until it has finished."""
        earlier = self._earlier()
        with ExitStack() as undo:
            if earlier == self._state == _WATCHING and not self.config.overwrite and self._begins_with(self._header):
                file = undo.enter_context(io.FileIO(self._path, "r+"))
                file.seek(-1, os.SEEK_END)
                _append(file, (b"" if file.read() == b"\n" else b"\r\n") + self._rows)  # a power cut may tear a row
                self._in_place = True
            else:
                self._draft.unlink(missing_ok=True)  # a killed scan's
                file = undo.enter_context(io.FileIO(self._draft, "x"))
                undo.callback(self._draft.unlink, missing_ok=True)
                # Without the mark, Excel takes it for the local code page.
                _append(file, codecs.BOM_UTF8 + self._header + self._rows)
                if self._state == _WATCHING or earlier in (None, _ONLY_ERRORS) or not self.config.overwrite:
                    self._note_state()
                    if earlier not in (None, _ONLY_ERRORS) and not self.config.overwrite:
                        aside = self._moved_aside(self._path, "earlier")
                        log.info("the rows of an unfinished run were moved to %s", aside)
                    self._put_in_place(file)
                    file = io.FileIO(self._path, "a")
            undo.pop_all()
        return file

    def _put_in_place(self, file: io.FileIO) -> None:
        if not self._in_place:
            os.fsync(file.fileno())  # a network's disk may say only now that it is full
            file.close()  # Windows renames no open file
            self._draft.replace(self._path)
            self._in_place = True

    def _moved_aside(self, path: Path, word: str) -> Path:
        names = (self._path.with_stem(f"{self._path.stem}.{word}-{number}") for number in itertools.count(1))
        return path.rename(next(name for name in names if _size(name) is None))


def _append(file: io.FileIO, data: bytes | bytearray) -> None:
    """All of it, or none."""
    start = file.tell()
    try:
        while (done := file.tell() - start) < len(data):
            file.write(data[done:])
    except BaseException:
        file.truncate(file.seek(start))
        raise


def _size(path: Path) -> int | None:
    """None if it is not there. Unlike `Path.exists`, this raises if that cannot be told."""
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return None


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a file's name need not be Unicode
