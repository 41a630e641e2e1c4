"""Sinks that tell another program: a webhook, and MQTT."""

from oddframe import core


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    return []
