"""From one source's records to the stretches of it that have a label."""

import math
from dataclasses import dataclass

from oddframe.interfaces.dataset import Record
from oddframe.types.errors import DataError
from oddframe.types.labels import NORMAL


@dataclass(frozen=True)
class Stretch:
    start_s: float
    end_s: float
    record: Record
    implied: bool = False

    @property
    def label(self) -> str:
        return NORMAL if self.implied else self.record.label


def stretches_of(records: list[Record]) -> list[Stretch]:
    """One source's labelled stretches in order, with the normal ones that its incidents imply."""
    listed = [
        Stretch(start_s, end_s, record)
        for record in records
        for start_s, end_s in record.intervals_s or [(0.0, math.inf)]
    ]
    stretches: list[Stretch] = []
    for stretch in sorted(listed, key=lambda stretch: stretch.start_s):
        if not stretches or stretch.start_s >= stretches[-1].end_s:
            stretches.append(stretch)
            continue
        last = stretches.pop()
        for what, one, other in [
            ("labels", last.label, stretch.label),
            ("groups", last.record.group, stretch.record.group),
            ("splits", last.record.split, stretch.record.split),
        ]:
            if one != other:
                raise DataError(f"{last.record.source} has two {what} at {stretch.start_s:g} s: {one} and {other}")
        stretches.append(Stretch(last.start_s, max(last.end_s, stretch.end_s), last.record))
    if any(record.label == NORMAL or record.rest_unknown for record in records):
        return stretches
    edges_s = [0.0, *(edge_s for stretch in stretches for edge_s in (stretch.start_s, stretch.end_s)), math.inf]
    between = zip(edges_s[::2], edges_s[1::2], strict=True)
    stretches += [Stretch(*span, records[0], implied=True) for span in between if span[0] < span[1]]
    return sorted(stretches, key=lambda stretch: stretch.start_s)
