"""Which precision a frozen extractor runs in, and how near to float32 it must stay."""

import logging
import os
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddframe.types.errors import ConfigError
from oddframe.types.machine import has_vnni

if TYPE_CHECKING:
    from oddframe.interfaces.extractor import Extractor
    from oddframe.runtime.weightless import Backbone

log = logging.getLogger(__name__)

Precision = Literal["float32", "float16", "int8"]

# Of the length of a step's features. These catch a network that the precision does not suit, or a faulty kernel.
_TOLERANCES = {"float32": 1e-3, "float16": 0.02, "int8": 0.1}


class Offer(NamedTuple):
    """The lowest precision that the user and the hardware allow. It is known without building the extractor."""

    precision: Precision
    requested: bool = False

    def taken_by(self, extractor: Extractor | Backbone) -> Precision:
        accepted = extractor.precisions + (extractor.precisions_on_request if self.requested else ())
        return self.precision if self.precision in accepted else "float32"


def asked_precision(argument: str | None) -> str:
    """The argument, or else the variable."""
    asked = (os.environ.get("ODDFRAME_PRECISION") or "auto") if argument is None else argument
    if asked not in ("auto", "float32", "float16", "int8"):
        where = "ODDFRAME_PRECISION" if argument is None else "the precision"
        raise ConfigError(f'{where} is "{asked}"; it can be auto, float32, float16 or int8')
    return asked


def offer_for(device: str, precision: str | None = None) -> Offer:
    asked = asked_precision(precision)
    # Without VNNI, x86 adds pairs of 8-bit products in 16 bits, which overflow. Arm has not been measured.
    lowest: Precision = "float16" if device != "cpu" else "int8" if has_vnni() else "float32"
    if asked in ("auto", lowest):
        return Offer(lowest, requested=asked == lowest != "float32")
    if asked != "float32":
        needs = "a CUDA device" if asked == "float16" else "the device cpu, on Linux, and a processor with VNNI"
        log.warning("running in float32: %s needs %s", asked, needs)
    return Offer("float32")


def require_near(got: NDArray[Any], expected: NDArray[Any], precision: Precision) -> None:
    """Raises unless each step's features are near those in float32."""
    errors, lengths = (np.linalg.norm(each.reshape(len(each), -1), axis=1) for each in (got - expected, expected))
    if not (errors <= _TOLERANCES[precision] * lengths).all():
        raise ValueError(f"in {precision} its features are more than {_TOLERANCES[precision]:.1%} off")
