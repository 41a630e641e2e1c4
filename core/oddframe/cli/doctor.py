"""`oddframe doctor`."""

import pkgutil
import platform
from collections.abc import Iterable, Iterator

import typer

from oddframe import __version__
from oddframe.cli.text import counted, printable


def doctor() -> None:
    """Say what oddframe runs on here, which fast paths are in use, and why."""
    from oddframe.discovery.catalog import installed

    catalog = installed()
    _section("oddframe", _machine())
    broken = dict(catalog.broken)
    for status in catalog.statuses:
        try:
            _section(status.name, pkgutil.resolve_name(status.target)())
        except Exception as error:  # a plugin may raise anything, and the others still have their say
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
