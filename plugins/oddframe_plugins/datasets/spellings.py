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
_GROUPED = re.compile(r"(?<![0-9.,:])[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3})*(?![0-9])")
_TWO_READINGS = re.compile(r"(?<![0-9.,:' ])[1-9][0-9]{0,2}([.,])[0-9]{3}(?![0-9.,])")
_NOT_A_TIME = "is not a time from the start of the video; write seconds (75.5), or 1:15.5, or 0:01:15.5"


def decimal_mark(text: str) -> str | None:
    """The mark that a time shows its writer to put before decimals, if it shows one."""
    marks: list[str] = re.findall(r"[.,](?=[0-9])", _TWO_READINGS.sub("", _plain(text)))
    return marks[-1] if marks else None


def parse_seconds(text: str, *, decimal: str | None = ".") -> float:
    """Read `75.5`, `75,5`, `1:15.5`, `00:01:15` or `1m 15s`. Raises ValueError, with the reason, for anything else.

    `1,200` and `1.200` have two readings, unless their mark is the one that their list is known to use as `decimal`.
    """
    spelt = _plain(text)
    if (unclear := _TWO_READINGS.search(spelt)) and unclear[1] != decimal:
        whole, fraction = unclear[0].split(unclear[1])
        # With more or fewer than three decimals, it has one reading in any list.
        small = f"{whole}.{fraction}0".rstrip("0").rstrip(".") if fraction.endswith("0") else f"{whole}.{fraction}0"
        raise ValueError(f"could be {whole}{fraction} or {small}; write one of those")
    if not unclear:
        spelt = _GROUPED.sub(lambda number: number[0].replace(number[1], ""), spelt)
    if re.search(r"[0-9.,] [0-9.,]", spelt):
        raise ValueError(_NOT_A_TIME)
    spelt = spelt.replace(" ", "").replace(",", ".")
    found = _CLOCK.fullmatch(spelt) or _UNITS.fullmatch(spelt)
    if not spelt or not found:
        raise ValueError(_NOT_A_TIME)
    return 3600 * float(found["h"] or 0) + 60 * float(found["m"] or 0) + float(found["s"] or 0)


def _plain(text: str) -> str:
    """With a space only where it parts two numbers."""
    spelt = " ".join(unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'").split())
    return re.sub(r"(?<![0-9.,]) | (?![0-9.,])", "", spelt).removeprefix("+")
