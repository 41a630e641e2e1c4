"""The result of scanning one source."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddframe.types.events import Event, Scores
from oddframe.types.frames import Box, Gap, Skipped
from oddframe.types.notices import Notice, described, iso_time, rounded, wall_time


@dataclass(frozen=True, eq=False)
class Timeline:
    """Times are seconds from the first frame. Steps, gaps and skipped intervals cover the source exactly."""

    source: str
    model: str
    events: list[Event] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    times_s: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 2)), repr=False)
    """Each step's start and end, [N, 2]."""
    scores: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32), repr=False)
    """Each step's score for any label, [N]: the highest, or for exclusive incidents their sum."""
    label_scores: dict[str, NDArray[np.float32]] = field(default_factory=dict, repr=False)
    """Each label's score at each step, [N]."""
    notes: list[str] = field(default_factory=list)
    """How the source was read, where that involved an assumption."""
    error: str | None = None
    """Why the source could not be examined at all."""
    skipped: list[Skipped] = field(default_factory=list)
    """What a quick scan did not decode."""
    ignored: tuple[Box, ...] = ()
    """The regions of the picture that were not looked at."""
    started_at: datetime | None = None
    """The wall-clock time at 0 s, if that is known."""
    low_rate_s: tuple[tuple[float, float], ...] = field(default=(), repr=False)
    """Where frames are too few to show movement: those gaps, and the still footage round them. It is not kept."""
    streams: int = field(default=1, repr=False)
    """If its `error` is that it has several video streams, how many."""
    camera: str = ""
    notices: list[Notice] = field(default_factory=list, repr=False)
    """The start and the end of each event and gap, in the order in which they were found. Sinks get these."""

    @property
    def score(self) -> float | None:
        return None if self.error else float(self.scores.max())

    @property
    def duration_s(self) -> float | None:
        """To the end of the last frame, or of a gap that stands where the last frames should be."""
        last = [gap.end_s for gap in [*self.gaps[-1:], *self.skipped[-1:]]]
        return None if self.error else max([float(self.times_s[-1, 1]), *last])

    def time_at(self, seconds: float) -> datetime | None:
        return wall_time(self.started_at, seconds)

    def runs(self) -> list[Scores]:
        """Its steps, divided at each gap."""
        if self.error:
            return []
        columns, breaks = (np.stack(list(self.label_scores.values()), axis=1), *self.times_s.T), breaks_in(self.times_s)
        return [Scores(*run) for run in zip(*(np.split(each, breaks) for each in columns), strict=True)]

    def to_dict(self) -> dict[str, Any]:
        """The line that `oddframe scan --json` prints."""
        return {
            "source": self.source,
            "camera": self.camera,
            "model": self.model,
            **rounded({"duration_s": self.duration_s, "score": self.score}),
            "error": self.error,
            "events": [described(event, self.time_at) for event in self.events],
            "gaps": [described(gap, self.time_at) for gap in self.gaps],
            "skipped": [described(gap, self.time_at) for gap in self.skipped],
            "notes": self.notes,
            **({"ignored": list(map(list, self.ignored))} if self.ignored else {}),
            **({"start_time": iso_time(self.started_at)} if self.started_at else {}),
        }


def found_in(notices: Iterable[Notice]) -> dict[str, Any]:
    """The fields of a `Timeline` that follow from its notices."""
    notices = list(notices)
    ended = [notice.about for notice in notices if notice.over]
    return {
        "notices": notices,
        "events": sorted(each for each in ended if isinstance(each, Event)),
        "gaps": [each for each in ended if type(each) is Gap],
        "skipped": [each for each in ended if isinstance(each, Skipped)],
    }


def breaks_in(times_s: NDArray[np.float64]) -> NDArray[np.intp]:
    """Among steps' starts and ends, [N, 2], the indices of those that follow a gap."""
    return np.flatnonzero(times_s[1:, 0] != times_s[:-1, 1]) + 1
