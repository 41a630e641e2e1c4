"""A CSV file with the columns `path` and `label`, and optionally a group, a split, times and the video's length."""

import csv
import difflib
import io
import itertools
import logging
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from oddframe import core

log = logging.getLogger(__name__)

MAX_BYTES = 256 * 2**20

_HEADER_WITHIN = 50  # rows
_TIMES = ("start", "end", "video duration")
_COLUMNS = {
    "path": r"(file|video)?path|file(name)?|video",
    "label": r"label|class",
    "group": r"group(id)?",
    "split": r"split",
    "start": r"(start|begin|from|onset)(time)?(s|sec|seconds)?",
    "end": r"(end|stop|finish|to|offset)(time)?(s|sec|seconds)?",
    "rest": r"rest",
    # A bare `duration` or `length` could be the event's.
    "video duration": r"((video|file|recording)(duration|length|len)|(duration|length)(of)?(the)?(video|recording))"
    r"(in)?(s|secs?|seconds)?",
}

SPLITS: dict[str, core.Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}

# Times, as people write them.
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_CLOCK = re.compile(r"(?:(?P<h>[0-9]+):(?=[0-5]?[0-9]:))?(?P<m>[0-9]+):(?P<s>[0-5]?[0-9](?:\.[0-9]+)?)")
_UNITS = re.compile(
    rf"(?:(?P<h>{_NUMBER})h)?(?:(?P<m>{_NUMBER})m(?:in)?)?(?:(?P<s>{_NUMBER}(?:e[+-]?[0-9]{{1,2}})?)(?:s|secs?|seconds?)?)?"
)
_GROUPED = re.compile(r"(?<![0-9.,:])[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3})*(?![0-9])")
_TWO_READINGS = re.compile(r"(?<![0-9.,:' ])[1-9][0-9]{0,2}([.,])[0-9]{3}(?![0-9.,])")
_NOT_A_TIME = "is not a time from the start of the video; write seconds (75.5), or 1:15.5, or 0:01:15.5"


class LabelCsv(core.Dataset):
    """Paths are relative to the file's folder. Times count from the start of the video."""

    def records(self, root: Path) -> Iterator[core.Record]:
        if root.stat().st_size > MAX_BYTES:
            raise core.DataError(f"{root} is above the limit of {MAX_BYTES >> 20} MB for a list of labels")
        try:
            separator, rows = _table(root.read_text(encoding="utf-8-sig"), root)
            decimal = _decimal_mark_of([cells for _, cells in rows], separator)
            for line, cells in rows:
                try:
                    yield _record(cells, root.parent, decimal)
                except core.DataError as error:
                    raise core.DataError(f"{root}, line {line}: {error}") from error
        except UnicodeDecodeError as error:
            raise core.DataError(f'{root} is not UTF-8 text; save the list of labels as "CSV UTF-8"') from error
        except csv.Error as error:
            raise core.DataError(f"{root} is not valid CSV: {error}") from error


def _table(text: str, path: Path) -> tuple[str, list[tuple[int, dict[str, str]]]]:
    """The separator that makes a header appear, and the rows below that, with their line numbers."""
    for separator in ",;\t|":
        rows = _numbered(text, separator)
        for _, header in itertools.islice(rows, _HEADER_WITHIN):
            columns = [_column(cell) for cell in header]
            if "path" not in columns or "label" not in columns:
                continue
            _check_header(header, columns, path)
            found = []
            for line, row in rows:
                named = list(zip(columns, row, strict=False))
                # An open quote swallows the rows below it; only a column that is not used may span lines.
                if any("\n" in cell if name else cell.endswith("\n\n") for name, cell in named):
                    raise core.DataError(f"{path}, line {line}: a quote is left open")
                if any(cell.strip() for cell in row[len(header) :]):
                    raise core.DataError(
                        f"{path}, line {line}: more cells than the header has; quote a value that holds {separator!r}"
                    )
                if any(cell.strip() for cell in row) and row != header:  # lists that were joined repeat it
                    found.append((line, {name: cell.strip() for name, cell in named if name}))
            return separator, found
    raise core.DataError(f"{path} has no header with the columns path and label; the others are optional")


def _numbered(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader, line = (
        csv.reader(io.StringIO(text.replace("\n\ufeff", "\n") + "\n\n"), delimiter=separator, skipinitialspace=True),
        1,
    )
    for row in reader:
        yield line, row
        line = reader.line_num + 1


def _column(heading: str) -> str | None:
    letters = re.sub(r"[\W_]", "", heading.lower())
    return next((name for name, spellings in _COLUMNS.items() if re.fullmatch(spellings, letters)), None)


def _check_header(header: list[str], columns: list[str | None], path: Path) -> None:
    for name in _COLUMNS:
        if columns.count(name) > 1:
            duplicates = " and ".join(
                f'"{cell}"' for cell, column in zip(header, columns, strict=True) if column == name
            )
            raise core.DataError(f"{path}: the columns {duplicates} could each be the {name}; rename one")
    for cell in (cell.strip() for cell, column in zip(header, columns, strict=True) if column is None):
        # Ignoring a misspelt `group` would put one camera on both sides of a split.
        if meant := difflib.get_close_matches(cell.lower(), {"group", "split"} - set(columns), cutoff=0.75):
            raise core.DataError(f'{path}: the column "{cell}" is not known. Did you mean "{meant[0]}"?')
        # Ignoring times would label the whole video.
        if "start" not in columns and re.match(r"(start|begin)", cell.lower()):
            raise core.DataError(f'{path}: the column "{cell}" is not known; times go in start and end, in seconds')
        if cell:
            log.warning('%s: the column "%s" is not used', path, cell)


def _decimal_mark_of(rows: list[dict[str, str]], separator: str) -> str | None:
    """None if the list shows both, or neither. Where the comma marks decimals, spreadsheets part cells otherwise."""
    marks = {mark for cells in rows for name in _TIMES if (mark := decimal_mark(cells.get(name, "")))}
    if separator == ",":
        marks.add(".")
    return marks.pop() if len(marks) == 1 else None


def _keyword(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).lower().removesuffix(".")


def _record(cells: dict[str, str], folder: Path, decimal: str | None) -> core.Record:
    for needed in ("path", "label"):
        if not cells.get(needed):
            raise core.DataError(f"the {needed} is missing")
        if "\0" in cells[needed]:
            raise core.DataError(f"the {needed} holds a NUL character")
    split = _keyword(cells.get("split", ""))
    if split and split not in SPLITS:
        raise core.DataError(f'the split is "{cells["split"]}"; it can be train, validation or test')
    rest = _keyword(cells.get("rest", ""))
    if rest not in ("", core.NORMAL, "unknown"):
        raise core.DataError(f'the rest is "{cells["rest"]}"; it can be normal or unknown')
    times_s = [_seconds(cells, name, decimal) for name in ("start", "end") if cells.get(name)]
    if len(times_s) == 1:
        raise core.DataError("give both a start and an end, or neither")
    return core.Record(
        folder / os.path.expanduser(cells["path"].replace("\\", "/")),  # noqa: PTH111 - pathlib raises for `~old.mp4`
        cells["label"],
        intervals_s=((times_s[0], times_s[1]),) if times_s else (),
        group=cells.get("group") or None,
        split=SPLITS.get(split),
        duration_s=_seconds(cells, "video duration", decimal) if cells.get("video duration") else None,
        rest_unknown=rest == "unknown",
    )


def _seconds(cells: dict[str, str], name: str, decimal: str | None) -> float:
    try:
        return parse_seconds(cells[name], decimal=decimal)
    except ValueError as error:
        raise core.DataError(f'the {name} "{cells[name]}" {error}') from error


def decimal_mark(text: str) -> str | None:
    """The mark that a time shows its writer to put before decimals, if it shows one."""
    marks: list[str] = re.findall(r"[.,](?=[0-9])", _TWO_READINGS.sub("", _plain(text)))
    return marks[-1] if marks else None


def parse_seconds(text: str, *, decimal: str | None = ".") -> float:
    """Read `75.5`, `75,5`, `1:15.5`, `00:01:15` or `1m 15s`. Raises ValueError, with the reason, for anything else.

    `1,200` and `1.200` have two readings, unless their mark is the one that their list is known to use as `decimal`.
    """
    spelt = _plain(text)
    if (unclear := _TWO_READINGS.search(spelt)) and unclear[1] != decimal:
        whole, fraction = unclear[0].split(unclear[1])
        # With more or fewer than three decimals, it has one reading in any list.
        small = f"{whole}.{fraction}0".rstrip("0").rstrip(".") if fraction.endswith("0") else f"{whole}.{fraction}0"
        raise ValueError(f"could be {whole}{fraction} or {small}; write one of those")
    if not unclear:
        spelt = _GROUPED.sub(lambda number: number[0].replace(number[1], ""), spelt)
    if re.search(r"[0-9.,] [0-9.,]", spelt):
        raise ValueError(_NOT_A_TIME)
    spelt = spelt.replace(" ", "").replace(",", ".")
    found = _CLOCK.fullmatch(spelt) or _UNITS.fullmatch(spelt)
    if not spelt or not found:
        raise ValueError(_NOT_A_TIME)
    return 3600 * float(found["h"] or 0) + 60 * float(found["m"] or 0) + float(found["s"] or 0)


def _plain(text: str) -> str:
    """With a space only where it parts two numbers."""
    spelt = " ".join(unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'").split())
    return re.sub(r"(?<![0-9.,]) | (?![0-9.,])", "", spelt).removeprefix("+")
