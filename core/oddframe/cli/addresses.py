"""Addresses on the command line: hidden in all that is printed, and refused where they do not belong."""

import re
import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import typer
from typer.core import TyperGroup

from oddframe.types.redaction import is_address, redact_stream, redacted, remember, secret_address
from oddframe.types.urls import masked

# A parameter's metavar tells what kind of value it takes.
_TAKES_ADDRESS, _TAKES_PATH = re.compile(r"URL|ADDRESS"), re.compile(r"PATH|DIR|FILE|DATA|RUN|FOOTAGE")
_CITES_LINKS = ("credit", "limits")  # text for a model card; the push itself refuses a link with a login


class RedactingGroup(TyperGroup):
    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> Any:
        for argument in sys.argv[1:] if args is None else args:
            remember(argument)
            with suppress(tomllib.TOMLDecodeError):  # as --set reads it
                remember(tomllib.loads(argument))
        for stream in filter(None, (sys.stdout, sys.stderr)):
            redact_stream(stream)
        for parameter in (each for command in self.commands.values() for each in command.params):
            parameter.callback = partial(_checked, parameter.callback)
        return super().main(args, *more, **options)

    def make_context(self, *arguments: Any, **options: Any) -> Any:
        with _redacting_usage_errors():
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: Any) -> Any:
        with _redacting_usage_errors():
            return super().invoke(ctx)


@contextmanager
def _redacting_usage_errors() -> Iterator[None]:
    """Typer bypasses `sys.stderr` on a Windows console, and when its encoding is ASCII."""
    try:
        yield
    except typer.TyperException as error:
        error.message = redacted(error.message)
        raise


def _checked(callback: Callable[..., Any] | None, context: Any, parameter: Any, value: Any) -> Any:
    """Refuses an address given as a path or a name: its password would end up in file names, tables or labels."""
    metavar = parameter.metavar or ""
    if not _TAKES_ADDRESS.search(metavar) and parameter.name != "model":  # which has a hint of its own
        for each in value if isinstance(value, list | tuple) else [value]:
            _refuse_address(str(each), metavar, cites_links=parameter.name in _CITES_LINKS)
    return callback(context, parameter, value) if callback else value


def _refuse_address(text: str, metavar: str, *, cites_links: bool) -> None:
    address = secret_address(text)
    if address and cites_links and address.startswith(("http://", "https://")):
        return
    if "=" in metavar:  # in KEY=VALUE, the value may be an address
        address, problem = address if address == text.strip() else None, f"and this takes {metavar}"
    elif _TAKES_PATH.search(metavar):
        address, problem = text.strip() if is_address(text) else address, "not a file or a folder"
    else:
        problem = "and this takes none"
    if address:
        hint = "`watch` follows cameras, and --webhook and --mqtt send alerts"
        raise typer.BadParameter(f"{masked(address)[0]} is an address, {problem}; {hint}")
