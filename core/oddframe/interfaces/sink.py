"""Where results go: a report, files, or another program."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Self

from oddframe.types.config import Component
from oddframe.types.events import Scores
from oddframe.types.notices import Fault, FaultNotice, Notice, Source
from oddframe.types.timeline import Timeline

log = logging.getLogger(__name__)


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
        """Comes twice for each event, gap and skipped interval: as it begins, and when it is over."""

    def end(self, source: Source, timeline: Timeline | None) -> None:
        """`timeline` is all that was found in a file, or why it could not be read. A camera has none."""

    def close(self) -> None:
        """Finish its output with what it has had. It is called after an error or an interruption too."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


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
