"""Making sinks by name, and handing them a file's results."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from oddframe.discovery.catalog import installed
from oddframe.interfaces.sink import FaultSink, Sink
from oddframe.model.model import Model
from oddframe.pipeline.analyzers import source_id
from oddframe.pipeline.interrupts import uninterrupted
from oddframe.types.notices import FaultNotice, Recording, Source
from oddframe.types.timeline import Timeline
from oddframe.video.source import MediaSource


def open_sink(name: str, /, **options: Any) -> Sink:
    """The installed sink of this name. Use it in a `with` block, which finishes its output."""
    component = installed().component("sink", name)
    sink: Sink = component(component.Config.parse(options, where=name))
    return sink


def described_source(
    name: str,
    media: MediaSource,
    model: Model,
    thresholds: Mapping[str, float],
    models: Sequence[Model],
    recording: Recording | None,
) -> Source:
    """What sinks are told of one model's view of the footage."""
    return Source(
        name,
        model.name,
        model.head.labels,
        thresholds,
        model.recipe.events,
        recording=recording,
        started_at=media.started_at,
        camera=media.camera,
        live=media.live,
        id=source_id(media, model),
        models={each.name: each.head.labels for each in models},
    )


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
    notices = iter(timeline.notices)
    for first in notices:
        with uninterrupted():  # until all that has started has ended: or an alert could have no end, or a clip no row
            still_open = 0
            for notice in itertools.chain([first], notices):
                own = replace(notice, extras={})
                for sink in sinks:
                    sink.notice(source, own)
                if not (still_open := still_open + (-1 if notice.over else 1)):
                    break
    for sink in sinks:
        sink.end(source, timeline)
