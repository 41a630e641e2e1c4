"""Typed options, the base of every component that has them, and the TOML files that users write them in."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, field_validator

from oddframe.types.errors import ConfigError, did_you_mean
from oddframe.types.redaction import is_address, remember

_MOST_CHARACTERS = 2**20  # of a TOML file


class Config(BaseModel):
    """A component's options. Unknown keys are rejected, so a misspelt one is never silently ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="wrap")
    @classmethod
    def _true_is_not_a_number(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        value = validate(given)
        if isinstance(given, bool) and isinstance(value, int | float) and not isinstance(value, bool):
            raise ValueError("this takes a number, not true or false")
        return value

    @field_validator("*", mode="wrap")
    @classmethod
    def _an_address_is_not_a_path(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        if isinstance(value := validate(given), Path) and is_address(str(given)):
            raise ValueError("this is an address, not a file or a folder")
        return value

    @classmethod
    def parse(cls, options: Mapping[str, Any], *, where: str = "") -> Self:
        """Validate `options`, or raise a `ConfigError` that names each wrong one under the heading `where`."""
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            problems = []
            for problem in error.errors():
                key = ".".join(map(str, [where, *problem["loc"]])).strip(".")
                reason = problem["msg"].removeprefix("Value error, ")
                if problem["type"] == "extra_forbidden":
                    known = cls._keys_at(problem["loc"][:-1])
                    hint = did_you_mean(str(problem["loc"][-1]), known)
                    problems.append(f"{key} is not an option.{hint} The options are: {', '.join(known) or 'none'}")
                elif isinstance(problem["input"], Mapping):
                    problems.append(f"{key}: {reason}")
                else:
                    problems.append(f"{key} = {problem['input']!r}: {reason}")
            raise ConfigError("; ".join(problems)) from error

    @classmethod
    def _keys_at(cls, location: tuple[int | str, ...]) -> list[str]:
        section: Any = cls
        for name in location:
            field = getattr(section, "model_fields", {}).get(name)
            section = field and field.annotation
        return list(getattr(section, "model_fields", ()))


class Component:
    """Something a plugin supplies. It declares its options in a nested class called `Config`."""

    class Config(Config):
        pass

    config: Any

    def __init__(self, config: BaseModel | None = None) -> None:
        super().__init__()
        self.config = self.Config() if config is None else config


def read_toml(path: Path, *, what: str) -> dict[str, Any]:
    """A recipe or a list of cameras, as `what` says. Errors quote nothing from the file, which may hold passwords."""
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
