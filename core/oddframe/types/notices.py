"""What sinks are given: the source, a handle on its footage, and each event, gap or fault as it starts and ends."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from oddframe.types.events import Event
from oddframe.types.frames import Frame, Gap, Skipped
from oddframe.types.labels import Labels
from oddframe.types.recipe import EventConfig


@dataclass(frozen=True)
class Cut:
    """A clip that was written, and the times that it really covers."""

    path: Path
    start_s: float
    end_s: float


class Recording(ABC):
    """Times are those of the source's events. Asking for intervals in the order of their starts is fastest.

    A camera's holds only its last minutes. Both methods raise `VideoError` if nothing of the interval can be had.
    """

    @abstractmethod
    def frames(self, start_s: float, end_s: float) -> Iterator[Frame]:
        """The frames that are on show at any time in the interval."""

    @abstractmethod
    def cut(self, start_s: float, end_s: float, stem: Path, *, most_bytes: int | None = None) -> Cut:
        """Write the interval to `stem` plus a suffix that suits its codec, without re-encoding if that is possible.

        A copy begins at the keyframe before `start_s`, which must be within a minute of it. The clip ends early rather
        than outgrow `most_bytes`. Raises `FileExistsError` rather than replace a file.
        """

    def close(self) -> None:  # noqa: B027 - most hold nothing open
        """Let go of any open file."""


def wall_time(started_at: datetime | None, seconds: float) -> datetime | None:
    return started_at and started_at + timedelta(seconds=round(seconds, 3))


def described(found: Event | Gap, time_at: Callable[[float], datetime | None]) -> dict[str, Any]:
    """As JSON values."""
    fields = rounded(vars(found))
    if box := fields.pop("box", None):
        fields["box"] = [round(edge, 3) for edge in box]
    for key, seconds in [("start_time", found.start_s), ("end_time", found.end_s)]:
        if time := time_at(seconds):
            fields[key] = iso_time(time)
    return fields


def iso_time(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds")


def rounded(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: round(value, 3 if key.endswith("_s") else 6) if isinstance(value, float) else value
        for key, value in fields.items()
    }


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
    """The file or folder, if it is one."""
    recording: Recording | None = None
    """None if there are no pictures, as for a file of features."""
    started_at: datetime | None = None
    """The wall-clock time at 0 s, if that is known."""
    stream: int | None = None
    """Which of the video streams in `path`, counted from 1, if `name` picks one."""
    camera: str = ""
    """The camera's name; for a file, the file's name without its suffix."""
    live: bool = False
    """Whether it is a camera that is being watched, whose calls come as things happen."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The same whenever this model examines this footage again."""
    models: Mapping[str, Labels] = field(default_factory=dict)
    """All the models that examine this footage. Each has a `Source` of its own."""
    clock: Callable[[float], datetime] | None = field(default=None, repr=False)
    """A live camera's wall-clock times, from which `started_at` plus its seconds would drift over days."""

    def time_at(self, seconds: float) -> datetime | None:
        return self.clock(seconds) if self.clock else wall_time(self.started_at, seconds)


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
        fields |= {"event_id": fields.pop("id")} if kind == "event" else {}
        return heading | fields | {"camera": source.camera} | self.extras

    def alert_id(self, source: Source) -> str:
        """A UUID that a rescan gives it again, so that a receiver can drop repeats."""
        about = self.about
        subject = (about.id or source.id, about.label) if isinstance(about, Event) else (source.id, about.reason)
        # The end counts, so that a file that has grown since can correct it.
        return _uuid_of(*subject, round(about.start_s, 3), round(about.end_s, 3) if self.over else None)


@dataclass(frozen=True)
class Fault:
    """A time in which a sink could not save its output. The footage was still examined."""

    start_s: float
    """On the clock of the source that the sink was serving. The fault concerns every source."""
    end_s: float
    sink: str
    reason: str
    started_at: datetime


@dataclass(frozen=True)
class FaultNotice:
    """A fault has begun, or is `over`. It has the attributes of a `Notice`."""

    about: Fault
    over: bool
    extras: dict[str, Any] = field(default_factory=dict, compare=False)

    def to_dict(self, source: Source) -> dict[str, Any]:
        """The line that `oddframe watch` prints."""
        fault = self.about
        ended_at = fault.started_at + timedelta(seconds=fault.end_s - fault.start_s)
        fields = {
            "type": "fault_end" if self.over else "fault_start",
            "source": source.name,
            "model": source.model,
            "camera": source.camera,
            "start_s": round(fault.start_s, 3),
            "end_s": round(fault.end_s, 3),
            "sink": fault.sink,
            "reason": fault.reason,
            "start_time": iso_time(fault.started_at),
            "end_time": iso_time(ended_at),
        }
        return {key: value for key, value in fields.items() if self.over or not key.startswith("end_")} | self.extras

    def alert_id(self, source: Source) -> str:
        return _uuid_of(source.id, self.about.sink, self.about.started_at.isoformat(), self.over)


def _uuid_of(*parts: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, ascii(parts)))
