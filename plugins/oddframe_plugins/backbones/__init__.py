"""Pretrained image networks as extractors."""

from oddframe import core


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    summary = "Any pretrained timm image network, frozen, one frame at a time"
    return [core.ComponentSpec("extractor", "timm", summary, f"{__name__}.timm_extractor:TimmExtractor")]
