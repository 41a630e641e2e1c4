"""The command line's entry point."""

from collections.abc import Callable
from typing import Annotated

import typer

from oddframe import __version__
from oddframe.cli.addresses import RedactingGroup
from oddframe.cli.cache import cache, extract
from oddframe.cli.evaluation import calibrate, compare, evaluate, experiment
from oddframe.cli.help import CommandWithHelp, GroupWithHelp
from oddframe.cli.models import models
from oddframe.cli.plugins import doctor, new_plugin, plugins
from oddframe.cli.publish import export, push
from oddframe.cli.scan import scan
from oddframe.cli.terminal import reporting_errors
from oddframe.cli.train import train
from oddframe.cli.watch import watch


class _Group(RedactingGroup, GroupWithHelp):
    pass


app = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"oddframe {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Find incidents in surveillance video, and say when they happen."""


def _add(heading: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(cls=CommandWithHelp, rich_help_panel=heading)(reporting_errors(command))


_add("Find incidents (operators)", scan, watch, calibrate, models, cache, doctor)
_add("Train, measure and publish (researchers)", train, evaluate, experiment, compare, extract, export, push)
_add("Add your own components (contributors)", plugins, new_plugin)
