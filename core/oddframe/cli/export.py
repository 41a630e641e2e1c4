"""`oddframe export`."""

from pathlib import Path
from typing import Annotated

import typer

from oddframe.cli import options
from oddframe.cli.terminal import say


def export(
    model: options.Model,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .onnx file to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier FILE.")] = False,
) -> None:
    """Write a model as ONNX, with its preprocessing."""
    from oddframe.api import load

    load(model, device="cpu").export(out, overwrite=overwrite)
    say(f"saved to {out}")
