"""The command line's entry point."""

from typing import Annotated

import typer

from oddframe import __version__
from oddframe.cli.addresses import RedactingGroup
from oddframe.cli.cache import cache
from oddframe.cli.calibrate import calibrate
from oddframe.cli.compare import compare
from oddframe.cli.doctor import doctor
from oddframe.cli.evaluate import evaluate
from oddframe.cli.experiment import experiment
from oddframe.cli.export import export
from oddframe.cli.extract import extract
from oddframe.cli.models import models
from oddframe.cli.new_plugin import new_plugin
from oddframe.cli.options import Command
from oddframe.cli.plugins import plugins
from oddframe.cli.push import push
from oddframe.cli.scan import scan
from oddframe.cli.terminal import reporting_errors
from oddframe.cli.train import train
from oddframe.cli.watch import watch

app = typer.Typer(
    cls=RedactingGroup,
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


for command in (
    scan,
    watch,
    train,
    calibrate,
    evaluate,
    experiment,
    compare,
    extract,
    export,
    push,
    models,
    plugins,
    new_plugin,
    cache,
    doctor,
):
    app.command(cls=Command, short_help=command.__doc__)(reporting_errors(command))  # or the list would cut it short
