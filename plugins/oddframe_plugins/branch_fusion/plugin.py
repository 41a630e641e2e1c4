"""The hooks: five extractors, and an untrained model for each with and without CSAM."""

from pathlib import Path

from oddframe import core

_MODELS = Path(__file__).with_name("models")

# Each extractor's name, its class, what it is called and what it is.
_NETWORKS = [
    ("branch-fusion", "BranchFusionExtractor", "Branch-Fusion Net", "a 3D network of grouped convolutions"),
    ("c3d", "C3DExtractor", "C3D", "eight plain 3D convolutions"),
    ("r3d", "R3DExtractor", "R3D", "a 3D ResNet-18"),
    ("r2plus1d", "R2Plus1DExtractor", "R(2+1)D", "a ResNet-18 that convolves space, then time"),
    ("p3d", "P3DExtractor", "P3D", "a ResNet-50 of pseudo-3D blocks"),
]


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    return [
        core.ComponentSpec("extractor", name, f"{title}: {summary}", f"{__package__}.extractors:{component}")
        for name, component, title, summary in _NETWORKS
    ]


@core.hookimpl
def oddframe_models() -> list[core.ModelSpec]:
    return [
        core.ModelSpec(
            name + suffix,
            f"Bi-GRU on {title}{attention}",
            _MODELS / f"{name}{suffix}.toml",
            download_mb=0,
            needs="labelled data",
        )
        for name, _, title, _ in _NETWORKS
        for suffix, attention in [("", ""), ("-csam", " with CSAM")]
    ]


@core.hookimpl
def oddframe_status() -> list[core.StatusSpec]:
    return [core.StatusSpec("Branch-Fusion Net's operators", "oddframe_plugins.kernels.autotune:describe")]
