"""Plain heads: a linear probe, Sultani's scorer, and the Bi-GRU. And two models that learn from weak labels."""

from pathlib import Path

from oddframe import core

_MODELS = Path(__file__).with_name("models")


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    return [
        core.ComponentSpec("head", "linear", "A linear probe: the baseline", f"{__name__}.linear:LinearProbe"),
        core.ComponentSpec("head", "scorer", "Three dense layers on each step alone", f"{__name__}.scorer:Scorer"),
        core.ComponentSpec("head", "bi-gru", "A bidirectional GRU, then the scorer", f"{__name__}.bi_gru:BiGRU"),
    ]


@core.hookimpl
def oddframe_models() -> list[core.ModelSpec]:
    return [
        core.ModelSpec(name, summary, _MODELS / f"{name}.toml", download_mb, needs="labelled data")
        for name, summary, download_mb in [
            ("mil-mobilenet", "Learns when incidents happen, from one label for each recording", 22),
            ("mil-npy", "The same, from .npy files of features", 0),
        ]
    ]
