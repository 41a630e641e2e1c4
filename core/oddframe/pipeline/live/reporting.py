"""From one camera's frames and outages to its steps, and the notices of its gaps."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace

import av

from oddframe.pipeline.live.feed import STOPPED, Outage, Unwatched
from oddframe.pipeline.live.scoring import Break, Item
from oddframe.types.frames import Frame, Gap
from oddframe.types.notices import Notice
from oddframe.video.low_rate import LowRateFilter
from oddframe.video.sampling import Step, StepSampler

_UNCONVERTED = "the pictures could not be converted"


class Reporter:
    """An outage is one gap, with the reason that it began with. Later reasons go to the log."""

    def __init__(
        self, new_sampler: Callable[[], StepSampler], put: Callable[[Item], None], log: Callable[[int, str], None]
    ) -> None:
        self._new_sampler, self._put, self._log = new_sampler, put, log
        self._sampler = LowRateFilter(new_sampler())
        self._open: Gap | None = None
        self._low_rate: Gap | None = None
        self._unwatched: Gap | None = None
        self._said = {STOPPED}
        self._size: tuple[int, int] | None = None

    def take(self, item: Frame | Gap | Outage | Unwatched) -> None:
        if isinstance(item, Unwatched):  # a gap that lasts as long as the watch, and interrupts no event
            if self._unwatched is None:
                self._unwatched = Gap(item.start_s, item.start_s, item.reason)
                self._put(Notice(self._unwatched, over=False))
            return
        if not isinstance(item, Frame):
            self._begin_gap(item.start_s, item.reason)
            return
        try:
            steps = list(self._sampler.push(item))
        except av.FFmpegError:
            self._sampler = LowRateFilter(self._new_sampler())
            self._begin_gap(item.start_s, _UNCONVERTED)
            return
        self._end_gap(item.start_s)
        self._note_size(item)
        self._pass_on(steps)

    def close(self, now_s: float) -> None:
        self._flush()
        self._end_gap(now_s)
        if self._unwatched:
            self._put(Notice(replace(self._unwatched, end_s=now_s), over=True))

    def _flush(self) -> None:
        self._pass_on(self._sampler.flush())
        self._end_low_rate()
        self._put(Break())

    def _pass_on(self, items: Iterable[Step | Gap]) -> None:
        for item in items:
            if isinstance(item, Step):
                self._end_low_rate()
                self._put(item)
                continue
            if self._low_rate is None:
                self._put(Break())
                self._put(Notice(item, over=False))
            self._low_rate = replace(self._low_rate or item, end_s=item.end_s)

    def _end_low_rate(self) -> None:
        if self._low_rate:
            self._put(Notice(self._low_rate, over=True))
            self._low_rate = None

    def _begin_gap(self, start_s: float, reason: str) -> None:
        if self._open is None:
            self._flush()
            self._open = Gap(start_s, start_s, reason)
            self._put(Notice(self._open, over=False))
        if reason not in self._said:
            self._said.add(reason)
            self._log(logging.WARNING, reason)

    def _end_gap(self, end_s: float) -> None:
        if self._open:
            self._put(Notice(replace(self._open, end_s=end_s), over=True))
            self._open, self._said = None, {STOPPED}

    def _note_size(self, frame: Frame) -> None:
        """A change is a gap of no length. As in a scan, it interrupts no event."""
        before, self._size = self._size, (frame.image.width, frame.image.height)
        if before is None:
            self._log(logging.INFO, "watching at {}x{}".format(*self._size))
        elif before != self._size:
            change = Gap(
                frame.start_s, frame.start_s, "the size changed from {}x{} to {}x{}".format(*before, *self._size)
            )
            self._put(Notice(change, over=False))
            self._put(Notice(change, over=True))
