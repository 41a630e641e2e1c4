"""Arguments and options that several commands share."""

from typing import Annotated

import typer

DEFAULT_MODEL = "bilt-mobilenet"
MODEL_HELP = "A name from `oddframe models`, a bundle folder or a recipe file."

Model = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
Data = Annotated[str, typer.Argument(metavar="DATA", help="A folder of classes, a CSV file, or NAME:ROOT.")]
Fps = Annotated[
    float | None, typer.Option(help="Frame rate of sources with no timestamps: raw streams and folders of frames.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
