"""The TOML files that users write: recipes, and lists of cameras."""

import re
import tomllib
from pathlib import Path
from typing import Any

from oddframe.errors import ConfigError
from oddframe.redaction import remember

_MOST_CHARACTERS = 2**20


def read_toml(path: Path, *, what: str) -> dict[str, Any]:
    """Its errors quote nothing from the file, which may hold passwords."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_CHARACTERS + 1)
        if len(text) <= _MOST_CHARACTERS:
            remember(document := tomllib.loads(text))  # errors will quote its wrong keys and values
            return document
        problem = f"it is over the limit of {_MOST_CHARACTERS} characters"
    except OSError as error:
        problem = str(error.strerror).lower()
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text"
    except tomllib.TOMLDecodeError as error:  # which quotes the file
        problem = "it is not valid TOML: " + re.sub(r"""\s*\(?['"].*['"](,?\))?""", "", str(error))
    except RecursionError:
        problem = "its lists are nested too deeply"
    # Raised out here so as not to carry those errors along, which hold the file's text.
    raise ConfigError(f"{path}: {problem}. {what} is a TOML file in UTF-8")
