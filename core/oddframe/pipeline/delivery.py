"""Making sinks by name, and handing them a file's results."""

from collections.abc import Sequence
from typing import Any

from oddframe.discovery.catalog import installed
from oddframe.interfaces.sink import FaultSink, Sink
from oddframe.pipeline.interrupts import uninterrupted
from oddframe.types.events import Event
from oddframe.types.frames import Gap
from oddframe.types.notices import FaultNotice, Notice, Source
from oddframe.types.timeline import Timeline


def open_sink(name: str, /, **options: Any) -> Sink:
    """The installed sink of this name. Use it in a `with` block, which finishes its output."""
    component = installed().component("sink", name)
    sink: Sink = component(component.Config.parse(options, where=name))
    return sink


def deliver(source: Source, timeline: Timeline, sinks: Sequence[Sink]) -> None:
    """Each call goes to all the sinks in turn, so that one can add to a notice for those after it."""
    listeners = [sink for sink in sinks if isinstance(sink, FaultSink)]

    def pass_on(source: Source, notice: FaultNotice) -> None:
        for sink in listeners:
            sink.fault(source, notice)

    for listener in listeners:
        listener.on_fault = pass_on
    for sink in sinks:
        sink.begin(source)
    for scores in timeline.runs():
        for sink in sinks:
            sink.scores(source, scores)
    found: list[Event | Gap] = [*timeline.events, *timeline.gaps, *timeline.skipped]
    for about in sorted(found, key=lambda each: each.start_s):
        with uninterrupted():  # or an alert could have no end, or a clip no row
            for notice in (Notice(about, over=False), Notice(about, over=True)):
                for sink in sinks:
                    sink.notice(source, notice)
    for sink in sinks:
        sink.end(source, timeline)
