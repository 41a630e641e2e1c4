"""A CSV file that grows row by row, is safe in a spreadsheet, and takes the place of nothing unasked."""

import codecs
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, ClassVar

import filelock
from pydantic import Field

from oddframe import core

log = logging.getLogger(__name__)

# Where the comma is the decimal mark, Excel starts a cell at each semicolon, whatever the quotes say.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "\xa0\u3000]{0,255}[-=+@\uff0b\uff0d\uff1d\uff20])|^(?=\s)""")
# Why a table is not a finished result. A hidden file beside it says which.
_SCANNING, _WATCHING, _ONLY_ERRORS = "scanning", "watching", "only errors"


def cell(text: str) -> str:
    text = _FORMULA.sub("'", text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def line(cells: Sequence[str]) -> str:
    return ",".join(cells) + "\r\n"


class Table(core.Sink):
    """The file is not touched until there is a result to put in it."""

    COLUMNS: ClassVar[tuple[str, ...]]
    """Those that every such table begins with, which is how an earlier one is known."""

    class Config(core.Config):
        to: Path = Field(description="The CSV file to write.")
        overwrite: bool = Field(default=False, description="Replace an earlier table of this kind.")

    config: Config

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._file: BinaryIO | None = None
        self._state, self._interrupted = "", False
        try:
            self._path = config.to.resolve()
            self._note = self._path.parent / f".{self._path.name}.unfinished"
            self._earlier()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = filelock.FileLock(self._note.with_suffix(".lock"), timeout=0, thread_local=False)
            self._lock.acquire()
        except filelock.Timeout:
            raise core.ConfigError(f"{config.to} is being written by another sink or run; give another name") from None
        except OSError as error:
            raise core.ConfigError(f"{config.to} cannot be written: {error.strerror}") from error

    def write(self, source: core.Source, rows: str, *, more_columns: Sequence[str] = (), result: bool = True) -> None:
        """Rows that are no `result` only say what failed. A table with no others does not stand in a rerun's way."""
        state = _WATCHING if source.path is None else _SCANNING if result else self._state or _ONLY_ERRORS
        with self._writing():
            self._file = self._file or self._opened(_encoded(line([*self.COLUMNS, *map(cell, more_columns)])), state)
            if state != self._state:
                self._note.write_text(state)
                self._state = state
            self._file.write(_encoded(rows))
            self._file.flush()

    def would_replace(self) -> bool:
        return self._file is None and self._earlier() not in (None, _ONLY_ERRORS)

    def __exit__(self, *failure: object) -> None:
        self._interrupted = any(failure)
        self.close()

    def close(self) -> None:
        if not self._lock.is_locked:
            return
        try:
            if self._file:
                with self._writing():
                    self._file.close()
                if self._state == _SCANNING and not self._interrupted:
                    self._note.unlink(missing_ok=True)
            elif self._path.exists():
                log.warning("there were no results, so %s was left as it was", self.config.to)
        finally:
            self._lock.release()
            with suppress(OSError):
                Path(self._lock.lock_file).unlink()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise core.OddframeError(f"{self.config.to} could not be written: {error.strerror}") from error

    def _earlier(self) -> str | None:
        """None if there is nothing to lose, and otherwise why the table there is unfinished, if it is."""
        to, path = self.config.to, self._path
        if to.exists() and not path.is_file():
            raise core.ConfigError(
                f"{to} is not a file; give a name such as {to / 'results.csv' if to.is_dir() else 'results.csv'}"
            )
        if not path.exists() or not path.stat().st_size:
            return None
        if not self._begins_with(",".join(self.COLUMNS).encode()):
            raise core.ConfigError(f"{to} exists and is not an earlier table of this kind; give another name")
        state = self._note.read_text() if self._note.exists() else ""
        if not state and not self.config.overwrite:
            raise core.ConfigError(f"{to} holds an earlier result; give another name, or --overwrite to replace it")
        return state

    def _begins_with(self, start: bytes) -> bool:
        with self._path.open("rb") as file:
            return file.read(len(start) + 3).removeprefix(codecs.BOM_UTF8).startswith(start)

    def _opened(self, header: bytes, state: str) -> BinaryIO:
        path, earlier = self._path, self._earlier()
        if earlier in (None, _ONLY_ERRORS) or self.config.overwrite:
            path.unlink(missing_ok=True)
        elif earlier == state == _WATCHING and self._begins_with(header):
            file = path.open("r+b")
            file.seek(-1, 2)
            file.write(b"" if file.read() == b"\n" else b"\r\n")  # a power cut may leave half a row
            return file
        else:
            names = (path.with_stem(f"{path.stem}.earlier-{number}") for number in itertools.count(1))
            aside = path.rename(next(name for name in names if not name.exists()))
            log.info("the rows of an unfinished run were moved to %s", aside)
        new = path.open("xb")
        new.write(codecs.BOM_UTF8 + header)  # without the mark, Excel takes it for the local code page
        return new


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a file's name need not be Unicode
