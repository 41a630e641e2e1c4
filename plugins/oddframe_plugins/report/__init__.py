"""A page to review events in."""

from oddframe import core


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    summary = "A page to watch, rank and mark a scan's events in"
    return [core.ComponentSpec("sink", "report", summary, f"{__name__}.sink:Report")]
