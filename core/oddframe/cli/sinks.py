"""The options that send results somewhere, which `scan` and `watch` share."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oddframe.cli.options import parse_settings
from oddframe.cli.terminal import say
from oddframe.pipeline.interrupts import uninterrupted
from oddframe.types.errors import ConfigError, OddframeError

if TYPE_CHECKING:
    from oddframe.interfaces.sink import Sink

Clips = Annotated[str | None, typer.Option(metavar="DIR", help="Save a clip of each event.")]
Csv = Annotated[str | None, typer.Option(metavar="FILE", help="Write events and gaps as CSV.")]
Scores = Annotated[str | None, typer.Option(metavar="FILE", help="Write every step's score as CSV.")]
Webhook = Annotated[list[str] | None, typer.Option(metavar="URL", help="Post events and gaps as JSON. Repeatable.")]
Mqtt = Annotated[list[str] | None, typer.Option(metavar="URL", help="Publish them to mqtt://HOST/TOPIC. Repeatable.")]
Others = Annotated[
    list[str] | None, typer.Option("--sink", metavar="NAME[=TO]", help="Send results to a sink of `oddframe plugins`.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="SINK.KEY=VALUE", help="A sink's option, as in clips.before_s=10.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]


@contextmanager
def opened_sinks(
    destinations: Mapping[str, list[str] | str | None],
    others: list[str] | None,
    settings: list[str] | None,
    *,
    overwrite: bool,
) -> Iterator[list[Sink]]:
    """Those of `destinations` that have any, in that order, and then the `others`.

    The exit status is 1 if one of them loses a result.
    """
    from oddframe.discovery.catalog import installed
    from oddframe.interfaces.sink import FaultSink
    from oddframe.pipeline.delivery import open_sink

    sinks: list[Sink] = []
    failed = False

    def close(sink: Sink, *failure: object) -> None:
        """One sink's error must not hide another's, or be taken by the next for an interruption."""
        nonlocal failed
        try:
            sink.__exit__(*failure)
        except OddframeError as error:
            say(f"error: {error}")
            failed = True
        failed |= isinstance(sink, FaultSink) and sink.lost > 0

    stack = ExitStack()
    try:
        for name, options in _wanted(destinations, others or [], parse_settings(settings)):
            if options.get("to") == "":  # an unset variable in a script
                raise ConfigError(f"the destination of the sink {name} is empty")
            if options.get("to") == "-":
                raise ConfigError(f"the sink {name} cannot write to stdout; give it a name, or use --json")
            if overwrite and "overwrite" in installed().component("sink", name).Config.model_fields:
                options["overwrite"] = True
            sinks.append((sink := open_sink(name, **options)).__enter__())
            stack.push(partial(close, sink))
        yield sinks
    except BaseException as error:
        with uninterrupted():
            stack.__exit__(type(error), error, error.__traceback__)
        raise
    with uninterrupted():
        stack.close()
    if failed:
        raise typer.Exit(1)


def _wanted(
    destinations: Mapping[str, list[str] | str | None], others: list[str], settings: dict[str, Any]
) -> list[tuple[str, dict[str, Any]]]:
    """Each sink's name and options. `SINK.N.KEY` is for the Nth of that name alone, and outranks `SINK.KEY`."""
    given: list[tuple[str, str | None]] = [
        (name, to) for name, tos in destinations.items() for to in ([tos] if isinstance(tos, str) else tos or [])
    ]
    given += [(name, to if equals else None) for name, equals, to in (other.partition("=") for other in others)]
    wanted = [(name, {} if to is None else {"to": to}) for name, to in dict.fromkeys(given)]
    for key, value in sorted(settings.items(), key=lambda setting: setting[0].count(".")):
        name, _, option = key.partition(".")
        chosen = [options for each, options in wanted if each == name]
        if not option or not chosen:
            used = ", ".join(dict(wanted)) or "none"
            raise ConfigError(f'--set takes SINK.KEY=VALUE for a sink that is in use ({used}), not "{key}"')
        if numbered := re.fullmatch(r"([0-9]{1,9})\.(.+)", option):
            if not 0 < (number := int(numbered[1])) <= len(chosen):
                raise ConfigError(f"--set {key} is for {name} number {number}, but {len(chosen)} are in use")
            chosen, option = [chosen[number - 1]], numbered[2]
        for options in chosen:
            if option == "to" and options.get("to", value) != value:
                raise ConfigError(f"--set {key} would replace the destination that {name} already has; give only one")
            options[option] = value
    return wanted
