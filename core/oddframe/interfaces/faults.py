"""Alerts that sinks raise about their own output, such as a disk with no room for clips."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from oddframe.interfaces.sink import Sink, Source

log = logging.getLogger(__name__)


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
            "start_s": round(fault.start_s, 3),
            "end_s": round(fault.end_s, 3),
            "sink": fault.sink,
            "reason": fault.reason,
            "start_time": fault.started_at.isoformat(timespec="milliseconds"),
            "end_time": ended_at.isoformat(timespec="milliseconds"),
        }
        return {key: value for key, value in fields.items() if self.over or not key.startswith("end_")} | self.extras


class FaultSink(Sink):
    """A sink that raises faults, or passes on those of others."""

    lost = 0
    """How many results it has lost for good, each with a warning. With any, a command's exit status is 1."""
    on_fault: Callable[[Source, FaultNotice], None] | None = None
    """Set by the scan or the watch that it serves."""
    _open_fault: tuple[Source, Fault, float] | None = None

    def fault(self, source: Source, notice: FaultNotice) -> None:
        """Comes twice for each fault of any sink: as it begins, and when it is over."""

    def begin_fault(self, source: Source, at_s: float, *, sink: str, reason: str) -> None:
        """Does nothing while this sink's last fault is not over."""
        if self._open_fault is None:
            fault = Fault(at_s, at_s, sink, reason, datetime.now().astimezone())
            self._open_fault = source, fault, time.monotonic()
            if self.on_fault:
                self.on_fault(source, FaultNotice(fault, over=False))
            log.warning("%s", reason)

    def end_fault(self) -> None:
        """Does nothing if there is none."""
        if self._open_fault:
            (source, fault, began_s), self._open_fault = self._open_fault, None
            fault = replace(fault, end_s=fault.start_s + time.monotonic() - began_s)
            if self.on_fault:
                self.on_fault(source, FaultNotice(fault, over=True))
            log.info("the sink %s is saving again", fault.sink)
