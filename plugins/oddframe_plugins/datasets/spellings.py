"""Splits and times, as people write them."""

import re
import unicodedata

from oddframe import core

SPLITS: dict[str, core.Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}

_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_CLOCK = re.compile(r"(?:(?P<h>[0-9]+):(?=[0-5]?[0-9]:))?(?P<m>[0-9]+):(?P<s>[0-5]?[0-9](?:\.[0-9]+)?)")
_UNITS = re.compile(
    rf"(?:(?P<h>{_NUMBER})h)?(?:(?P<m>{_NUMBER})m(?:in)?)?(?:(?P<s>{_NUMBER}(?:e[+-]?[0-9]{{1,2}})?)(?:s|secs?|seconds?)?)?"
)


def parse_seconds(text: str) -> float:
    """Read `75.5`, `75,5`, `1:15.5`, `00:01:15` or `1m 15s`. Raises ValueError, with the reason, for anything else."""
    spelt = "".join(unicodedata.normalize("NFKC", text).lower().split()).removeprefix("+")
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}s?", spelt):
        whole, fraction = spelt.removesuffix("s").split(",")
        raise ValueError(f"could be {whole}{fraction} or {whole}.{fraction} seconds; write one of those")
    if "," in spelt and "." in spelt:  # the first of the two marks the thousands
        spelt = spelt.replace(min(",.", key=spelt.index), "")
    spelt = spelt.replace(",", ".")
    found = _CLOCK.fullmatch(spelt) or _UNITS.fullmatch(spelt)
    if not spelt or not found:
        raise ValueError("is not a time from the start of the video; write seconds (75.5), or 1:15.5, or 0:01:15.5")
    return 3600 * float(found["h"] or 0) + 60 * float(found["m"] or 0) + float(found["s"] or 0)
