"""Fused graphs on ONNX Runtime, built once and cached. Loading one imports no torch."""

import json
import logging
import os
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from oddframe.runtime.cache import cache_folder, replacing
from oddframe.runtime.fingerprints import unchanged
from oddframe.runtime.precision import Precision
from oddframe.storage.room import limit_bytes, touch, trim

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as the library loads; it reports home by default
import onnxruntime

onnxruntime.disable_telemetry_events()  # in case the program had loaded it already

log = logging.getLogger(__name__)

_SHARE_OF_CACHE = 0.25


class Graph:
    """Runs on the calling thread alone. Callers run one batch on each core, which beats splitting each operator."""

    def __init__(self, model: bytes | Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # failures arrive as exceptions
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._inputs = [int(given.name.removeprefix("input")) for given in self._session.get_inputs()]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.precision = cast(Precision, self.metadata.get("precision", "float32"))

    def __call__(self, *inputs: NDArray[Any]) -> NDArray[np.float32]:
        if self.precision == "int8" and len(inputs[0]) > 1:
            # The size of a batch can change the last bit of a float32 sum, and rounding would make a whole level of it.
            return np.concatenate([self(*(given[None] for given in step)) for step in zip(*inputs, strict=True)])
        # An input that the module ignores, such as a head's mask, is not in its graph.
        output: NDArray[np.float32] = self._session.run(None, {f"input{at}": inputs[at] for at in self._inputs})[0]
        return output

    @classmethod
    def cached(cls, key: str) -> Self | None:
        try:
            graph = cls(_path(key))
        except Exception:  # absent or damaged, and ONNX Runtime's errors share no base: either way, build it
            return None
        touch(_path(key))
        return graph if unchanged(json.loads(graph.metadata["sources"])) else None


def store_graph(key: str, model: bytes) -> None:
    # Only other graphs make room: a scan may not know of the higher limit that features were extracted under.
    trim(_SHARE_OF_CACHE * limit_bytes() - len(model), ["graphs"])
    try:
        with replacing(_path(key)) as file:
            file.write(model)
    except OSError as error:
        log.warning("the model will be compiled on every run, as the cache cannot be written: %s", error)


def _path(key: str) -> Path:
    return cache_folder("graphs") / f"{key}.onnx"
