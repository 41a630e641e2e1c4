"""BiLT: its head, and the paper's five models."""

from pathlib import Path

from oddframe import core

_MODELS = Path(__file__).with_name("models")


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    summary = "BiLSTM with multi-head attention, then a modified Transformer encoder"
    return [core.ComponentSpec("head", "bilt", summary, f"{__name__}.head:BiLT")]


@core.hookimpl
def oddframe_models() -> list[core.ModelSpec]:
    return [
        core.ModelSpec("bilt-mobilenet", "BiLT on MobileNetV3-Large; finds fights", _MODELS / "mobilenet", 22),
        core.ModelSpec("bilt-densenet", "BiLT on DenseNet-121; finds fights", _MODELS / "densenet", 32),
        core.ModelSpec("bilt-convnext-tiny", "BiLT on ConvNeXt-Tiny; finds fights", _MODELS / "convnext-tiny", 114),
        core.ModelSpec(
            "bilt-convnext-large", "BiLT on ConvNeXt-Large", _MODELS / "convnext-large.toml", 791, needs="labelled data"
        ),
        core.ModelSpec("bilt-vit", "BiLT on ViT-B/16; finds fights", _MODELS / "vit", 346),
    ]
