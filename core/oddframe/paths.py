"""What users give where a path belongs."""

import re
from pathlib import Path

from oddframe.errors import ConfigError
from oddframe.urls import Url


def check_path(path: str | Path, *, what: str, for_addresses: str) -> None:
    """Refuse what is no path at all. An address would be printed as a missing file's name, with its password."""
    if path == "":  # an unset variable in a script; as a path it would mean the current folder
        raise ConfigError(f"{what} is empty")
    if isinstance(path, str) and re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", path) and not Path(path).exists():
        raise ConfigError(f"{Url(path)} is an address, not a file or a folder; {for_addresses}")
