"""Where results go: a report, files, or another program."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from oddframe.detection.events import Event
from oddframe.detection.timeline import Timeline, described, wall_time
from oddframe.detection.windows import Scores
from oddframe.interfaces.config import Component
from oddframe.interfaces.labels import Labels
from oddframe.interfaces.recording import Recording
from oddframe.recipe import EventConfig
from oddframe.video.frames import Gap, Skipped


@dataclass(frozen=True, eq=False)
class Source:
    """A video or a camera, and what it is examined with. `name` holds no password."""

    name: str
    model: str
    labels: Labels
    thresholds: Mapping[str, float]
    rule: EventConfig
    """How its scores become events."""
    path: Path | None = None
    """None for a camera."""
    recording: Recording | None = None
    """None if there are no pictures, as for a file of features."""
    started_at: datetime | None = None
    """The wall-clock time at 0 s, if that is known."""
    stream: int | None = None
    """Which of the video streams in `path`, counted from 1, if `name` picks one."""

    def time_at(self, seconds: float) -> datetime | None:
        return wall_time(self.started_at, seconds)


@dataclass(frozen=True)
class Notice:
    """An event or a gap has begun, or is `over`. Until then, its end and its score are only those so far."""

    about: Event | Gap
    over: bool
    extras: dict[str, Any] = field(default_factory=dict, compare=False)
    """JSON values that a sink adds for those after it, such as the path of a clip."""

    def to_dict(self, source: Source) -> dict[str, Any]:
        """The line that `oddframe watch` prints."""
        kind = "event" if isinstance(self.about, Event) else "skipped" if isinstance(self.about, Skipped) else "gap"
        fields = described(self.about, source.time_at)
        if not self.over:
            fields = {key: value for key, value in fields.items() if not key.startswith("end_")}
        heading = {"type": f"{kind}_{'end' if self.over else 'start'}", "source": source.name, "model": source.model}
        return heading | fields | self.extras


class Sink(Component):
    """Overrides the methods that it needs, which are never called from two threads at once.

    The constructor should refuse a destination that it cannot use, before any footage is read. A file's calls come
    together, once it has been scanned. Cameras' calls come as things happen, and interleave.
    """

    def check_live(self) -> None:
        """Raise `ConfigError`, saying what to use instead, if it cannot serve cameras. A watch asks this first."""

    def begin(self, source: Source) -> None:
        pass

    def scores(self, source: Source, scores: Scores) -> None:
        """Consecutive steps, with no gap among them."""

    def notice(self, source: Source, notice: Notice) -> None:
        """Comes twice for each event, gap and skipped stretch: as it begins, and when it is over."""

    def end(self, source: Source, timeline: Timeline | None) -> None:
        """`timeline` is all that was found in a file, or why it could not be read. A camera has none."""

    def close(self) -> None:
        """Finish its output with what it has had. It is called after an error or an interruption too."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
