"""The labelled intervals of one source, from its records."""

import math
from dataclasses import dataclass

from oddframe.interfaces.dataset import Record
from oddframe.types.errors import DataError
from oddframe.types.labels import NORMAL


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
