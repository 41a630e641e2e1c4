"""Arguments and options that several commands share."""

import re
import tomllib
from typing import Annotated, Any

import typer

from oddframe.errors import ConfigError

DEFAULT_MODEL, NORMAL_MODEL, FIND_MODEL = "cctv-fast", "cctv-normal", "siglip-find"
MODEL_HELP = "A name from `oddframe models`, a bundle folder, a recipe file or hf://USER/REPO."
RUN_HELP = "A folder to save the split, every score and the plots to."

Model = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
Data = Annotated[str, typer.Argument(metavar="DATA", help="A folder of classes, a CSV file, or NAME:ROOT.")]
Fps = Annotated[
    float | None, typer.Option(help="Frame rate of sources with no timestamps: raw streams and folders of frames.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="L,T,R,B", help="Do not look at this region; shares of the picture, 0 to 1.")
]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Share the files on a Ray cluster; local starts one.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result in DIR.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe, as in head.dropout=0.3.")
]


def parse_regions(regions: list[str] | None) -> list[tuple[float, ...]]:
    parsed = []
    for region in regions or []:
        try:
            words = re.split(r"[\s,;]+", re.sub(r"\s+%", "%", region).strip("[]() "))
            parsed.append(tuple(float(word.removesuffix("%")) / (100 if "%" in word else 1) for word in words))
        except ValueError:
            raise ConfigError(
                f'--ignore takes left, top, right and bottom, as in 0,0,0.4,0.1, not "{region}"'
            ) from None
    return parsed


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """A value is TOML where it can be, and otherwise text, so that names need no quotes."""
    parsed = {}
    for setting in settings or []:
        key, equals, value = (piece.strip() for piece in setting.partition("="))
        if not equals:
            shown = setting.partition("://")[0]  # an address may hold a password
            raise ConfigError(f'--set takes KEY=VALUE, such as head.dropout=0.3, not "{shown}"')
        try:
            parsed[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            parsed[key] = value
    return parsed
