"""The commands that list, write and diagnose plugins: `plugins`, `new-plugin` and `doctor`."""

import importlib.util
import json
import keyword
import pkgutil
import platform
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oddframe import __version__
from oddframe.cli.terminal import counted, printable, say, table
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
    """Builds and downloads nothing. `broken` counts the plugins that failed to load, and are already reported."""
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


_TEMPLATE = Path(__file__).with_name("plugin_template")


def new_plugin(name: Annotated[str, typer.Argument(metavar="NAME", help="Such as oddframe-thermal.")]) -> None:
    """Write a plugin in ./NAME, with one of each component, a model and tests."""
    names, folder = _names(name), Path(name)
    if folder.exists(follow_symlinks=False) and not (folder.is_dir() and not any(folder.iterdir())):
        raise ConfigError(f"./{name} exists, and is not an empty folder")
    for template in _TEMPLATE.rglob("*.tmpl"):
        parts = template.relative_to(_TEMPLATE).with_suffix("").parts
        path = folder.joinpath(*(names["module"] if part == "package" else part for part in parts))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(template.read_text("utf-8")).substitute(names), "utf-8")
    steps = ["", f"cd {name}", "pip install -e '.[test]'", "pytest", f"oddframe plugins {names['name']}"]
    print(f"Wrote ./{name}. Next:" + "\n  ".join(steps))


def _names(package: str) -> dict[str, str]:
    """The plugin's names: as a distribution, as a module, and in recipes."""
    from oddframe.discovery.catalog import installed

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", package) or len(package) > 60:
        raise ConfigError(
            f'"{package}" cannot name a package; use up to 60 letters, digits and dashes, as in my-plugin'
        )
    module = package.lower().replace("-", "_")
    name = module.removeprefix("oddframe_").replace("_", "-")
    found = importlib.util.find_spec(module)
    if keyword.iskeyword(module) or module == "tests" or (found and found.origin):
        raise ConfigError(f'"{module}" already means something to Python; choose another name')
    if any(entry.spec.name == name for entry in installed().entries):
        raise ConfigError(f'an installed plugin already supplies something named "{name}"; choose another name')
    return {"package": package, "module": module, "name": name}


def doctor() -> None:
    """Show the versions, device and fast paths in use, and why."""
    from oddframe.discovery.catalog import installed

    catalog = installed()
    _section("oddframe", _machine())
    broken = dict(catalog.broken)
    for status in catalog.statuses:
        try:
            _section(status.name, pkgutil.resolve_name(status.target)())
        except Exception as error:  # a plugin may raise anything, and must not hide the others' reports
            broken[status.name] = f"{type(error).__name__}: {error}"
    if broken:
        _section("Broken", (f"{name}: {why}" for name, why in broken.items()))
        raise typer.Exit(1)


def _machine() -> Iterator[str]:
    from importlib.metadata import version

    from oddframe.cache.store import cache_folder
    from oddframe.runtime.hardware import best_device
    from oddframe.types.machine import cores

    yield f"version: {__version__}, on Python {platform.python_version()} and {platform.system()} {platform.machine()}"
    yield "libraries: " + ", ".join(f"{name} {version(name)}" for name in ("torch", "timm", "onnxruntime", "av"))
    device, why = best_device()
    yield f"device: {device}, with {counted(cores(), 'core')}; {why}"
    yield f"cache: {cache_folder('')}"


def _section(title: str, lines: Iterable[str]) -> None:
    print(printable(title), flush=True)
    for line in lines:
        print(f"  {printable(line)}", flush=True)
