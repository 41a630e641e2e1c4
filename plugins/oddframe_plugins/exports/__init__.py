"""Sinks that write files to hand over: clips, and tables of events and of scores."""

from oddframe import core


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    return []
