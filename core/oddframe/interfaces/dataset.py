"""Lists of labelled footage."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, get_args

from oddframe.types.config import Component
from oddframe.types.errors import DataError

Split = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Record:
    """One label on one source: a video, a folder of frames or a file of features.

    With no `intervals_s` the label covers the whole source. With them, it covers those intervals, and the rest of the
    source is normal, unless another record lists its normal intervals, or one sets `rest_unknown`. Sources of one
    `group` (a camera, a scene) always fall on the same side of a split. `duration_s` is the length of the video behind
    a file of features, whose rows are then spread over it.
    """

    source: Path
    label: str
    intervals_s: tuple[tuple[float, float], ...] = ()
    group: str | None = None
    split: Split | None = None
    duration_s: float | None = None
    rest_unknown: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", Path(self.source))
        object.__setattr__(self, "intervals_s", tuple((float(start), float(end)) for start, end in self.intervals_s))
        if self.split not in (None, *get_args(Split)):
            raise DataError(f'{self.source}: the split is "{self.split}"; it can be train, validation or test')
        if self.duration_s is not None and not 0 < self.duration_s < math.inf:
            raise DataError(f"{self.source}: {self.duration_s:g} s is not the length of a video")
        for start_s, end_s in self.intervals_s:
            if not 0 <= start_s < end_s:
                raise DataError(f"{self.source}: {start_s:g} s to {end_s:g} s is not an interval of time")


class Dataset(Component, ABC):
    """Knows one layout of labelled footage. It lists and labels, and decodes nothing."""

    title: ClassVar[str] = ""
    credit: ClassVar[str] = ""
    """What a published set is called, and who made it. They go on the card of each model that is trained on it."""

    @abstractmethod
    def records(self, root: Path) -> Iterable[Record]:
        """The records under `root`. Raises `DataError`, saying what was expected, if it is laid out otherwise."""
