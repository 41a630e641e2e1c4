"""Normal footage, as records and as cached features, for heads that learn from it alone."""

import logging
import re
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from oddframe.data.clips import Clip
from oddframe.data.records import Data, footage_at, read_records, with_one_incident
from oddframe.interfaces.dataset import Record
from oddframe.interfaces.head import Footage
from oddframe.model.extractor import FrozenExtractor
from oddframe.types.errors import DataError
from oddframe.types.labels import NORMAL

log = logging.getLogger(__name__)

# Folders named like this suggest labelled classes, whose incidents must not be learned as normal.
_CLASS_NAME = re.compile(r"normal|anomal|incident|fight|violen", re.IGNORECASE)


def read_with_normal(data: Data, extractor: FrozenExtractor, incident_label: str) -> list[Record]:
    """A video, or a folder with no class called normal, is all normal footage. Any incidents get `incident_label`."""
    if path := footage_at(data):
        sources = extractor.inputs.find(path)
        if not any(part.strip().lower() == NORMAL for source in sources for part in source.relative_to(path).parts[:2]):
            folders = sorted({part for source in sources for part in source.relative_to(path).parts[:-1]})
            if len(folders) > 1 and any(map(_CLASS_NAME.search, folders)):
                raise DataError(f"{data} seems to hold classes ({', '.join(folders[:5])}); give only the normal one")
            log.info("all the footage in %s is taken to be normal", data)
            data = [Record(source, NORMAL) for source in sources]
    records = with_one_incident(read_records(data), incident_label)
    if not any(record.label == NORMAL or record.intervals_s for record in records):
        raise DataError(f'this model learns from footage labelled "{NORMAL}", and the data has none')
    return records


class CachedFootage(Footage):
    def __init__(self, clips: Sequence[Clip], device: str) -> None:
        self._runs, self._device = [(clip.video, run) for clip in clips for run in clip.runs], device

    def __len__(self) -> int:
        return sum(len(run) for _, run in self._runs)

    def chunks(self, steps: range) -> Iterator[Tensor]:
        first = 0
        for video, run in self._runs:
            for chunk in video.chunks(run[max(0, steps.start - first) : max(0, steps.stop - first)]):
                yield torch.from_numpy(chunk.values.copy()).to(self._device)
            first += len(run)
