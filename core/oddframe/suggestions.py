"""The hint that follows a misspelt name."""

import difflib
from collections.abc import Iterable


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A sentence with a leading space, or nothing when no known name is close."""
    close = difflib.get_close_matches(typed.lower(), list(known), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""
