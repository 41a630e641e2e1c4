"""Arguments and options that several commands share."""

import copy
import re
import tomllib
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from oddframe.types.errors import ConfigError

MODEL_HELP = "A name from `oddframe models`, a bundle folder, a recipe file or hf://USER/REPO."
RUN_HELP = "A folder to save the split, every score and the plots to."

Model = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
Data = Annotated[str, typer.Argument(metavar="DATA", help="A folder of classes, a CSV file, or NAME:ROOT.")]
Fps = Annotated[
    float | None, typer.Option(help="Frame rate of sources with no timestamps: raw streams and folders of frames.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[
    str | None, typer.Option(help="auto, float32, float16 or int8. By default, ODDFRAME_PRECISION or auto.")
]
Models = Annotated[list[str] | None, typer.Option("--model", help=f"{MODEL_HELP} Repeatable; decoding is shared.")]
Find = Annotated[list[str] | None, typer.Option(metavar="TEXT", help='Look for this, as in "a car crash".')]
Normal = Annotated[
    list[str] | None, typer.Option(metavar="PATH", help="Flag what departs from this footage of the same camera.")
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="L,T,R,B", help="Do not look at this region; shares of the picture, 0 to 1.")
]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Share the files on a Ray cluster; local starts one.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result in DIR.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe, as in head.dropout=0.3.")
]


class Command(TyperCommand):
    """Refuses two values for an option that takes one. The parser by itself keeps the last, and says nothing."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [copy.copy(each) for each in self.params if isinstance(each, TyperOption) and not each.multiple]
        parser = self.make_parser(ctx)
        for option in single:  # each takes the place of its original, and collects every value
            option.multiple = True
            option.add_to_parser(parser, ctx)
        given = parser.parse_args(list(args))[0]
        for option in single:
            if len(set(given.get(option.name or "", ()))) > 1:
                names = " or ".join([*option.opts, *option.secondary_opts])
                ctx.fail(f"{names} is given more than once, with different values; it takes only one.")
        return super().parse_args(ctx, args)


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
    parsed: dict[str, Any] = {}
    for setting in settings or []:
        key, equals, value = (piece.strip() for piece in setting.partition("="))
        if not equals:
            shown = setting.partition("://")[0]  # an address may hold a password
            raise ConfigError(f'--set takes KEY=VALUE, such as head.dropout=0.3, not "{shown}"')
        try:
            typed = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            typed = value
        if key in parsed and parsed[key] != typed:
            raise ConfigError(f"--set {key} is given more than once, with different values; it takes only one")
        parsed[key] = typed
    return parsed
