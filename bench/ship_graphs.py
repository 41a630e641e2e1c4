"""Write the ONNX graphs that ship inside the package, so that a first scan exports nothing.

    python bench/ship_graphs.py

Run it when tests/runtime/test_shipped_graphs.py says that one is out of date, and commit what changes.
"""

import os
import tempfile
from pathlib import Path

import onnx

from oddframe import core
from oddframe.interfaces.labels import Labels
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.head import Head
from oddframe.runtime.graphs import GraphKey
from oddframe.training.normal_footage import ANOMALY

PLUGINS = Path(__file__).resolve().parent.parent / "plugins"


def parts() -> tuple[list[FrozenExtractor], list[Head], list[GraphKey]]:
    """The extractors and heads that have graphs shipped, and those graphs."""
    fast, normal = (core.load(name, device="cpu") for name in ("cctv-fast", "cctv-normal"))
    as_trained = normal.recipe.model_copy(update={"head": normal.recipe.head.as_built(normal._head.module.config)})
    memory = Head(as_trained, normal._extractor, Labels((ANOMALY,)), None)
    extractors, heads = [fast._extractor, normal._extractor], [fast._head, memory]
    keys = [*(each.graph_key for each in extractors), *(each.graph_key(weights=False) for each in heads)]
    return extractors, heads, [*keys, fast._head.graph_key()]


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
            model = onnx.load(key.cached)
            metadata = {each.key: each.value for each in model.metadata_props}
            onnx.helper.set_model_props(model, metadata | {"sources": "{}"})  # they are this machine's files
            assert key.shipped
            key.shipped.parent.mkdir(exist_ok=True)
            onnx.save(model, key.shipped)
            print(key.shipped)


if __name__ == "__main__":
    main()
