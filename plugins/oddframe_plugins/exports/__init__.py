"""Sinks that write files to hand over: clips, and tables of events and of scores."""

from oddframe import core

_SINKS = [
    ("clips", "Saves a clip of each event", "clips:Clips"),
    ("csv", "Writes events and gaps as CSV", "events:EventTable"),
    ("scores", "Writes every step's score as CSV", "scores:ScoreTable"),
]


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    return [core.ComponentSpec("sink", name, summary, f"{__name__}.{target}") for name, summary, target in _SINKS]
