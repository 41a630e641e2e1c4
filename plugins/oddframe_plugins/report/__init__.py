"""A page to review events in."""

from oddframe import core


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    return []
