"""Write the ONNX graphs that ship inside the package, so that a first scan exports nothing.

    python bench/ship_graphs.py

Run it when tests/runtime/test_shipped_graphs.py says that one is out of date, and commit what changes.
It needs the backbones of the trained BiLT models, which it downloads.
"""

import json
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import cast

import onnx

from oddframe import core
from oddframe.api import open_model
from oddframe.cache.keys import library_version, weights_digest
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.model import Head
from oddframe.runtime.compiler import require_agreement
from oddframe.runtime.graphs import GraphKey
from oddframe.runtime.rewrites import extractor_examples
from oddframe.runtime.weightless import Backbone, add_weights, metadata_of
from oddframe.types.features import FeatureSpec
from oddframe.types.labels import Labels

PLUGINS = Path(__file__).resolve().parent.parent / "plugins"
BILT = ("bilt-mobilenet", "bilt-convnext-tiny", "bilt-densenet", "bilt-vit")


def parts() -> tuple[list[FrozenExtractor], list[Head], list[GraphKey]]:
    """The extractors and heads that have graphs shipped, and those graphs."""
    fast, normal = (core.load(name, device="cpu") for name in ("cctv-fast", "cctv-normal"))
    as_trained = normal.recipe.model_copy(update={"head": normal.recipe.head.as_built(normal._head.module.config)})
    memory = Head(as_trained, normal._extractor, Labels((normal._head.module.incident_label,)), None)
    extractors, heads = [fast._extractor, normal._extractor], [fast._head, memory]
    keys = [*(each.graph_key for each in extractors), *(each.graph_key(weights=False) for each in heads)]
    return extractors, heads, [*keys, fast._head.graph_key()]


def bilt_files(name: str) -> list[Path]:
    """The model's weightless backbone and head, or only the first if that is missing. Downloads nothing."""
    detector = open_model(name, device="cpu")
    if not (backbone := file_of(detector._extractor.weightless_key)).exists():
        return [backbone]
    features = FeatureSpec.model_validate_json(metadata_of(onnx.load(backbone))["features"])
    unfetched = cast(FrozenExtractor, SimpleNamespace(features=features, device="cpu"))
    head = Head(detector.recipe, unfetched, detector._head.labels, None)
    return [backbone, file_of(head.graph_key(weights=False))]


def weightless_backbone(extractor: FrozenExtractor) -> onnx.ModelProto:
    from oddframe.runtime.onnx_export import to_onnx
    from oddframe_plugins.backbones.timm_extractor import NEGLIGIBLE

    module = extractor.module
    model = to_onnx(module, extractor_examples(module.sampling)[0], free_axes=1, weights=False)
    add_weights(model, {name: values.numpy() for name, values in module.named_buffers(recurse=False)})
    backbone = Backbone(
        pin=module.config.pin,
        prefix="network.",
        negligible=NEGLIGIBLE,
        precisions=module.precisions,
        precisions_on_request=module.precisions_on_request,
        libraries={name: library_version(name) for name in ("timm", "torch")},
    )
    described = {"backbone": backbone, "sampling": module.sampling, "features": module.features}
    onnx.helper.set_model_props(model, {name: each.model_dump_json() for name, each in described.items()})
    return model


def file_of(key: GraphKey) -> Path:
    assert key.shipped
    return key.shipped


def ship(model: onnx.ModelProto, key: GraphKey, **metadata: str) -> None:
    metadata["sources"] = "{}"  # they are this machine's files
    onnx.helper.set_model_props(model, metadata_of(model) | metadata)
    (file := file_of(key)).parent.mkdir(exist_ok=True)
    onnx.save(model, file)
    print(file)


def ship_bilt(name: str) -> None:
    detector = open_model(name, device="cpu")
    extractor, head = detector._extractor, detector._head
    ship(weightless_backbone(extractor), extractor.weightless_key)
    try:
        assert extractor.cached_graph, "it cannot be filled from the pinned file"
        require_agreement(extractor.cached_graph, extractor.module, extractor_examples(extractor.module.sampling))
    except Exception:
        file_of(extractor.weightless_key).unlink()
        raise
    reach, key = head.scorer().reach, head.graph_key(weights=False)
    ship(onnx.load(key.cached), key, reach=json.dumps(reach), checked_with=weights_digest(head.weights))


def on_disk() -> set[Path]:
    return set(PLUGINS.glob("*/*/graphs/*.onnx"))


def main() -> None:
    for file in on_disk():
        file.unlink()
    with tempfile.TemporaryDirectory() as os.environ["ODDFRAME_CACHE"]:
        extractors, heads, keys = parts()
        for extractor in extractors:
            module = extractor.module
            assert not module.precisions + module.precisions_on_request, "a shipped graph serves every precision"
            _ = extractor.encoder
        for head in heads:
            head.scorer()
        for key in keys:
            ship(onnx.load(key.cached), key)
        for name in BILT:
            ship_bilt(name)


if __name__ == "__main__":
    main()
