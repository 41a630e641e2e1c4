"""Fused graphs on ONNX Runtime, shipped or built once and cached. Loading one imports no torch."""

import importlib.resources
import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from oddframe.cache.keys import cache_key, code_digest, dependencies_digest, editable_sources, unchanged
from oddframe.cache.store import cache_folder, evict, limit_bytes, touch
from oddframe.runtime.precision import Precision
from oddframe_registry.files import replacing

# ONNX Runtime sends telemetry by default. It reads this variable once, as it is imported, and that holds for the life
# of the process (its Privacy.md), so the program's environment can be put back.
_TELEMETRY = "ORT_DISABLE_TELEMETRY"
_before, os.environ[_TELEMETRY] = os.environ.get(_TELEMETRY), "1"
try:
    import onnxruntime
finally:
    if _before is None:
        del os.environ[_TELEMETRY]
    else:
        os.environ[_TELEMETRY] = _before

onnxruntime.disable_telemetry_events()  # in case the program had loaded it already

log = logging.getLogger(__name__)

_SHARE_OF_CACHE = 0.25

SHARED_CODE = (
    *(f"oddframe.interfaces.{name}" for name in ("extractor", "head", "layers")),
    *("oddframe.types.features", "oddframe.types.labels"),
    "oddframe.runtime.eager",
)
"""The modules of the core that a first-party component's graph is computed by."""


class GraphKey(NamedTuple):
    """Where a graph would be. The file's name stands for all that it is made from, so a stale one is never found.

    Graphs are shipped beside the component's code, and are trusted as that is. A bundle cannot bring one.
    """

    name: str
    shipped: Path | None = None

    @classmethod
    def of(cls, module: str, settings: object, offer: object = None) -> Self:
        """`module` defines the component. `settings` are its options, its weights' digest and the like, as JSON."""
        package = module.partition(".")[0]
        name = cache_key(module, settings, offer, dependencies_digest(package))
        if package != "oddframe_plugins":
            return cls(name)
        # No offer and no library: a shipped graph has no lower precision, or is weightless and is lowered when filled.
        plugin = module.rpartition(".")[0]
        key = cache_key(module, settings, [code_digest(each) for each in (plugin, *SHARED_CODE)])
        return cls(name, Path(str(importlib.resources.files(plugin)), "graphs", f"{key}.onnx"))

    @property
    def cached(self) -> Path:
        return cache_folder("graphs") / f"{self.name}.onnx"

    def files(self) -> Iterator[Path]:
        """Those to try, in order. Either may be absent or damaged."""
        if self.shipped:
            yield self.shipped
        touch(self.cached)
        yield self.cached


class Graph:
    """Runs on the calling thread alone. Callers run one batch on each core, which beats splitting each operator."""

    def __init__(self, model: bytes | Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # failures arrive as exceptions
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.precision = cast(Precision, self.metadata.get("precision", "float32"))

    def __call__(self, *inputs: NDArray[Any]) -> NDArray[np.float32]:
        if self.precision == "int8" and len(inputs[0]) > 1:
            # The size of a batch can change the last bit of a float32 sum, and rounding would make a whole level of it.
            return np.concatenate([self(*(given[None] for given in step)) for step in zip(*inputs, strict=True)])
        return self.outputs(*inputs)[0]

    def outputs(self, *inputs: NDArray[Any]) -> list[NDArray[np.float32]]:
        """Every output. Those after the first serve only to check the graph against its module."""
        return list(self._session.run(None, {f"input{at}": given for at, given in enumerate(inputs)}))

    @classmethod
    def find(cls, key: GraphKey) -> Self | None:
        for file in key.files():
            with suppress(Exception):  # ONNX Runtime's errors share no base
                if is_current((graph := cls(file)).metadata):
                    return graph
        return None


def is_current(metadata: Mapping[str, str]) -> bool:
    """Whether the files that were imported as a graph was built are still as they were."""
    return unchanged(json.loads(metadata["sources"]))


def source_stamps() -> dict[str, str]:
    """The metadata that `is_current` checks."""
    return {"sources": json.dumps(editable_sources())}


def store_graph(key: str, model: bytes, metadata: Mapping[str, str]) -> None:
    """Cache it, unless its code changed on disk after it was imported."""
    if json.loads(metadata["sources"]) is None:
        return
    # Evict only graphs: a scan may not know of the higher limit that features were extracted under.
    evict(_SHARE_OF_CACHE * limit_bytes() - len(model), ["graphs"])
    try:
        with replacing(GraphKey(key).cached) as file:
            file.write(model)
    except OSError as error:
        log.warning("the model will be compiled on every run, as the cache cannot be written: %s", error)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
