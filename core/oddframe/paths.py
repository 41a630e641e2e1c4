"""What users give where a path belongs."""

from pathlib import Path

from oddframe.errors import ConfigError
from oddframe.redaction import is_address
from oddframe.urls import masked


def check_path(path: str | Path, *, what: str, for_addresses: str) -> None:
    """Refuse what is no path at all. An address would be printed as a missing file's name, with its password."""
    if path == "":  # an unset variable in a script; as a path it would mean the current folder
        raise ConfigError(f"{what} is empty")
    if isinstance(path, str) and is_address(path):
        raise ConfigError(f"{masked(path.strip())[0]} is an address, not a file or a folder; {for_addresses}")
