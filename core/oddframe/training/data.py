"""From what a user passes as DATA to records."""

import os
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from oddframe.discovery.catalog import installed
from oddframe.errors import DataError
from oddframe.interfaces.dataset import NORMAL, Dataset, Record
from oddframe.suggestions import did_you_mean

Data = str | Path | Iterable[Record]
"""A folder of classes, a CSV file, `NAME:ROOT` for a registered data set, or records."""


def read_records(data: Data) -> list[Record]:
    if isinstance(data, str | Path):
        name, root = _layout(data)
        component = installed().component("dataset", name)
        dataset: Dataset = component(component.Config.parse({}, where=name))
        try:
            data = list(dataset.records(root))
        except OSError as error:
            raise DataError(f"{error.filename or root}: {error.strerror}") from error
    records = [
        replace(record, label=_plain(record.label), group=record.group and _plain(record.group)) for record in data
    ]
    if not records:
        raise DataError("the data set lists no videos")
    return records


def _plain(name: str) -> str:
    """One spelling for `fight`, `Fight ` and `FIGHT.`, and for accents however a file system stores them."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).lower().split()).removesuffix(".")


def _layout(data: str | Path) -> tuple[str, Path]:
    if (path := Path(data)).exists():
        return "folder" if path.is_dir() else "csv", path
    name, colon, root = str(data).partition(":")
    known = installed().names("dataset")
    if colon and name in known:
        return name, Path(os.path.expanduser(root))  # noqa: PTH111 - pathlib raises for an unknown user
    if colon:
        raise DataError(f'there is nothing at {data}, and no data set named "{name}".{did_you_mean(name, known)}')
    raise DataError(f"there is no folder or CSV file at {data}")


def incident_labels(records: list[Record]) -> tuple[str, ...]:
    """The labels to train for. Raises unless there is footage both of incidents and without any."""
    found = sorted({record.label for record in records})
    if NORMAL not in found and not any(record.intervals_s for record in records):
        raise DataError(
            f'training needs a class called "{NORMAL}" for footage with no incident, and the classes are: '
            f"{', '.join(found[:20])}. Rename the one that is normal."
        )
    if found == [NORMAL]:
        raise DataError(f'training needs at least one class of incident beside "{NORMAL}"')
    return tuple(label for label in found if label != NORMAL)
