"""Losses."""

from oddframe import core


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    summary = "Binary focal loss on each window; cross-entropy at gamma 0"
    return [core.ComponentSpec("loss", "focal", summary, f"{__name__}.focal:FocalLoss")]
