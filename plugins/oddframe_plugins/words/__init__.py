"""Finding what some words describe, with no training."""

from pathlib import Path

from oddframe import core


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    return [
        core.ComponentSpec("extractor", "siglip", "SigLIP, whose features text shares", f"{__name__}.siglip:Siglip"),
        core.ComponentSpec("head", "prompts", "Compares each step with words", f"{__name__}.head:Prompts"),
    ]


@core.hookimpl
def oddframe_models() -> list[core.ModelSpec]:
    recipe = Path(__file__).with_name("model.toml")
    return [core.ModelSpec("siglip-find", "Finds what some words describe", recipe, 815, needs="words", default=True)]
