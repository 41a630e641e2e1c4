"""`oddframe plugins`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oddframe.cli.terminal import say
from oddframe.cli.text import counted, printable, table
from oddframe.types.errors import ConfigError, OddframeError, PluginError, did_you_mean

if TYPE_CHECKING:
    from oddframe.discovery.catalog import Catalog, Entry


def plugins(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show this component's options.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Import everything, and exit 1 if any is broken.")] = False,
) -> None:
    """List what the installed plugins supply, or show one component's options."""
    from oddframe.discovery.catalog import installed

    catalog = installed()
    entries = [entry for entry in catalog.entries if name in (None, entry.spec.name)]
    if not entries:
        hint = did_you_mean(str(name), sorted({entry.spec.name for entry in catalog.entries}))
        raise ConfigError(f'no plugin supplies anything named "{name}".{hint} `oddframe plugins` lists them all.')
    if check:
        _check(catalog, entries, broken=len(catalog.broken) if name is None else 0)
    elif name is None:
        _list(catalog)
    else:
        print("\n\n".join(_described(catalog, entry) for entry in entries))


def _list(catalog: Catalog) -> None:
    rows = [(entry.kind, entry.spec.name, entry.plugin, entry.spec.summary) for entry in catalog.entries]
    print(table([("KIND", "NAME", "PLUGIN", "SUMMARY"), *sorted(rows)]))
    for kind, name in sorted({row[:2] for row in rows}):
        try:
            catalog.find(kind, name)
        except PluginError as clash:
            say(f"error: {clash}")


def _described(catalog: Catalog, entry: Entry) -> str:
    heading = printable(f"{entry.kind} {entry.spec.name}, from {entry.plugin}: {entry.spec.summary}")
    if entry.kind == "model":
        return f"{heading}\n`oddframe models {printable(entry.spec.name)}` shows its card."
    schema = catalog.component(entry.kind, entry.spec.name).Config.model_json_schema()
    rows = [
        (
            name,
            _values(field),
            "required" if name in schema.get("required", ()) else _default(field),
            field.get("description", ""),
        )
        for name, field in schema["properties"].items()
    ]
    return f"{heading}\n{table([('OPTION', 'TAKES', 'DEFAULT', 'MEANING'), *rows]) if rows else 'It has no options.'}"


def _default(field: dict[str, Any]) -> str:
    return "" if field.get("default") is None else json.dumps(field["default"])


def _values(field: dict[str, Any]) -> str:
    """A JSON schema in a few words."""
    if "anyOf" in field:
        return " or ".join(_values(choice) for choice in field["anyOf"] if choice.get("type") != "null")
    if "enum" in field:
        return " | ".join(map(str, field["enum"]))
    signs = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
    return ", ".join(
        [field.get("type", "table"), *(f"{sign} {field[key]}" for key, sign in signs.items() if key in field)]
    )


def _check(catalog: Catalog, entries: list[Entry], *, broken: int) -> None:
    """`broken` plugins supplied nothing, and were reported as they failed. Nothing is built or downloaded."""
    for entry in entries:
        try:
            if entry.kind == "model":
                _check_model(catalog.model(entry.spec.name).path)
            else:
                catalog.component(entry.kind, entry.spec.name)
        except OddframeError as error:
            say(f"error: {entry.kind} {entry.spec.name}, from {entry.plugin}: {error}")
            broken += 1
    print(f"{counted(len(entries), 'name')} checked, {broken or 'none'} broken")
    if broken:
        raise typer.Exit(1)


def _check_model(path: Path | str) -> None:
    from oddframe.discovery.catalog import address_of
    from oddframe.model.modules import configured
    from oddframe.types.recipe import Recipe
    from oddframe_registry.bundle import read_bundle

    if isinstance(path, str):
        address_of(path)
        return
    recipe = Recipe.parse(read_bundle(path).manifest.recipe) if path.is_dir() else Recipe.read(path)
    for kind, part in recipe.parts.items():
        configured(kind, part)
