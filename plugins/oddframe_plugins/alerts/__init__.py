"""Sinks that tell another program: a webhook, and MQTT."""

from oddframe import core


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    return [
        core.ComponentSpec("sink", "mqtt", "Publishes events and gaps to an MQTT broker", f"{__name__}.mqtt:Mqtt"),
        core.ComponentSpec("sink", "webhook", "Posts events and gaps as JSON", f"{__name__}.webhook:Webhook"),
    ]
