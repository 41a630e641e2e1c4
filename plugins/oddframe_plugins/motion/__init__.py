"""Models that look at how things move: the default detector of fights, and one that needs only normal footage."""

from pathlib import Path

from oddframe import core

_MODELS = Path(__file__).with_name("models")


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    return [
        core.ComponentSpec("extractor", "motion", "Maps of optical flow; no weights", f"{__name__}.extractor:Motion"),
        core.ComponentSpec(
            "head", "grid-conv", "A small network over cells and time", f"{__name__}.grid_conv:GridConv"
        ),
        core.ComponentSpec("head", "memory", "Flags what normal footage never showed", f"{__name__}.memory:Memory"),
    ]


@core.hookimpl
def oddframe_models() -> list[core.ModelSpec]:
    return [
        core.ModelSpec(
            "cctv-fast", "Finds fights by how people move", _MODELS / "cctv-fast", 0, needs="nothing", default=True
        ),
        core.ModelSpec(
            "cctv-normal",
            "Learns a camera from normal footage alone",
            _MODELS / "cctv-normal.toml",
            0,
            needs="normal footage",
            default=True,
        ),
    ]
