"""From what a user passes as DATA to records, and from one source's records to its labelled intervals."""

import logging
import math
import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from oddframe.discovery.catalog import installed
from oddframe.interfaces.dataset import Dataset, Record
from oddframe.types.errors import DataError, OnlyNormalError, did_you_mean
from oddframe.types.labels import NORMAL, Labels
from oddframe.types.redaction import check_path
from oddframe.video.finder import FEATURES_SUFFIX, may_hold_video

log = logging.getLogger(__name__)

Data = str | Path | Iterable[Record]
"""A folder of classes, a CSV file, `NAME[,OPTION=VALUE]...:ROOT` for a registered data set, or records."""

_ONE_SOURCE = ""  # the layout of a lone video, which no data set reads


def read_records(data: Data) -> list[Record]:
    if isinstance(data, str | Path):
        name, options, root = _layout(data)
        if name == _ONE_SOURCE:
            raise DataError(f"{data} is one video, with no label; give a folder of classes or a CSV file")
        component = installed().component("dataset", name)
        dataset: Dataset = component(component.Config.parse(options, where=name))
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


def footage_at(data: Data) -> Path | None:
    """The video or folder that `data` is, unless it is a list of them or a registered data set."""
    if isinstance(data, str | Path):
        name, _, root = _layout(data)
        if name in ("folder", _ONE_SOURCE) and root == Path(data):
            return root
    return None


def with_one_incident(records: list[Record], label: str) -> list[Record]:
    return [record if record.label == NORMAL else replace(record, label=label) for record in records]


def title_and_credit(data: Data) -> tuple[str, str]:
    """For the model card. Only a published set has them."""
    if not isinstance(data, str | Path) or Path(data).exists():
        return "", ""
    component = installed().component("dataset", _layout(data)[0])
    return component.title, component.credit


def _plain(name: str) -> str:
    """One spelling for `label`, `Label ` and `LABEL.`, and for accents however a file system stores them."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).lower().split()).removesuffix(".")


def _layout(data: str | Path) -> tuple[str, dict[str, str], Path]:
    check_path(data, what="the path of the data", for_addresses="download or record the footage first")
    if (path := Path(data)).exists():
        return "folder" if path.is_dir() else _ONE_SOURCE if _is_source(path) else "csv", {}, path
    named, colon, root = str(data).partition(":")
    name, *pairs = named.split(",")
    known = installed().names("dataset")
    if colon and name in known:
        options = {key.strip(): value.strip() for key, _, value in (pair.partition("=") for pair in pairs)}
        return name, options, Path(os.path.expanduser(root))  # noqa: PTH111 - pathlib raises for an unknown user
    if colon:
        raise DataError(f'there is nothing at {data}, and no data set named "{name}".{did_you_mean(name, known)}')
    raise DataError(f"there is no folder or CSV file at {data}")


def _is_source(file: Path) -> bool:
    try:
        return file.suffix.lower() == FEATURES_SUFFIX or (file.is_file() and may_hold_video(file))
    except OSError as error:
        raise DataError(f"{file}: {error.strerror}") from error


def labels_of(records: list[Record], *, exclusive: bool) -> Labels:
    """The labels to train for. Raises unless there are incidents and normal footage, or several actions."""
    found = sorted({record.label for record in records})
    has_normal = NORMAL in found or any(record.intervals_s for record in records)
    if not has_normal and exclusive and len(found) > 1:
        log.warning('no class is called "%s", so each of the %d classes is an action to report', NORMAL, len(found))
    elif not has_normal:
        raise DataError(
            f'training needs a class called "{NORMAL}" for footage with no incident, and the classes are: '
            f"{', '.join(found[:20])}. Rename the one that is normal, or for actions set labels.exclusive=true."
        )
    if found == [NORMAL]:
        other = installed().default_model("normal footage")
        hint = f"; {other} learns from normal footage alone" if other else ""
        raise OnlyNormalError(f'this model needs a class of incident beside "{NORMAL}"{hint}')
    return Labels(tuple(label for label in found if label != NORMAL), exclusive, has_normal)


@dataclass(frozen=True)
class LabelledInterval:
    start_s: float
    end_s: float
    record: Record
    implied: bool = False
    """No record lists it: it lies between incidents, and so counts as normal."""

    @property
    def label(self) -> str:
        return NORMAL if self.implied else self.record.label


def intervals_of(records: list[Record]) -> list[LabelledInterval]:
    """One source's labelled intervals in order, with the normal ones that its incidents imply."""
    listed = [
        LabelledInterval(start_s, end_s, record)
        for record in records
        for start_s, end_s in record.intervals_s or [(0.0, math.inf)]
    ]
    intervals: list[LabelledInterval] = []
    for interval in sorted(listed, key=lambda interval: interval.start_s):
        if not intervals or interval.start_s >= intervals[-1].end_s:
            intervals.append(interval)
            continue
        last = intervals.pop()
        for what, one, other in [
            ("labels", last.label, interval.label),
            ("groups", last.record.group, interval.record.group),
            ("splits", last.record.split, interval.record.split),
        ]:
            if one != other:
                raise DataError(f"{last.record.source} has two {what} at {interval.start_s:g} s: {one} and {other}")
        intervals.append(LabelledInterval(last.start_s, max(last.end_s, interval.end_s), last.record))
    if any(record.label == NORMAL or record.rest_unknown for record in records):
        return intervals
    edges_s = [0.0, *(edge_s for interval in intervals for edge_s in (interval.start_s, interval.end_s)), math.inf]
    between = zip(edges_s[::2], edges_s[1::2], strict=True)
    intervals += [LabelledInterval(*span, records[0], implied=True) for span in between if span[0] < span[1]]
    return sorted(intervals, key=lambda interval: interval.start_s)
