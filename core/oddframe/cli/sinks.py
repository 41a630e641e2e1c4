"""The options that send results somewhere, which `scan` and `watch` share."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oddframe.cli.options import parse_settings
from oddframe.errors import ConfigError

if TYPE_CHECKING:
    from oddframe.interfaces.sink import Sink

Clips = Annotated[str | None, typer.Option(metavar="DIR", help="Save a clip of each event.")]
Csv = Annotated[str | None, typer.Option(metavar="FILE", help="Write events and gaps as CSV.")]
Scores = Annotated[str | None, typer.Option(metavar="FILE", help="Write every step's score as CSV.")]
Webhook = Annotated[str | None, typer.Option(metavar="URL", help="Post events and gaps there as JSON.")]
Mqtt = Annotated[str | None, typer.Option(metavar="URL", help="Publish them to mqtt://HOST/TOPIC.")]
Others = Annotated[
    list[str] | None, typer.Option("--sink", metavar="NAME[=TO]", help="Send results to a sink of `oddframe plugins`.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="SINK.KEY=VALUE", help="A sink's option, as in clips.before_s=10.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]


@contextmanager
def opened_sinks(
    destinations: Mapping[str, str | None], others: list[str] | None, settings: list[str] | None, *, overwrite: bool
) -> Iterator[list[Sink]]:
    """Those of `destinations` that have one, in that order, and then the `others`."""
    from oddframe.detection.delivering import open_sink
    from oddframe.discovery.catalog import installed

    wanted: list[tuple[str, dict[str, Any]]] = [
        (name, {"to": to}) for name, to in destinations.items() if to is not None
    ]
    for name, equals, to in (other.partition("=") for other in others or []):
        wanted.append((name, {"to": to} if equals else {}))
    for key, value in parse_settings(settings).items():
        name, _, option = key.partition(".")
        if not option or name not in dict(wanted):
            used = ", ".join(dict(wanted)) or "none"
            raise ConfigError(f'--set takes SINK.KEY=VALUE for a sink that is in use ({used}), not "{key}"')
        for options in (options for each, options in wanted if each == name):
            options[option] = value
    with ExitStack() as stack:
        sinks = []
        for name, options in wanted:
            if options.get("to") == "":  # an unset variable in a script
                raise ConfigError(f"the destination of the sink {name} is empty")
            if options.get("to") == "-":
                raise ConfigError(f"the sink {name} cannot write to stdout; give it a name, or use --json")
            if overwrite and "overwrite" in installed().component("sink", name).Config.model_fields:
                options["overwrite"] = True
            sinks.append(stack.enter_context(open_sink(name, **options)))
        yield sinks
