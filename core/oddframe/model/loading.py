"""From a model's name, path or address to a Detector."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oddframe.discovery.catalog import installed
from oddframe.discovery.locating import locate
from oddframe.errors import BundleError, ConfigError, PluginError
from oddframe.model.detector import Detector
from oddframe.recipe import Recipe
from oddframe_registry.bundle import Bundle, read_bundle
from oddframe_registry.hub import Address, fetch_bundle


def load(model: str | Path, *, settings: Mapping[str, Any] | None = None, device: str = "auto") -> Detector:
    """The detector for a name, a bundle folder, a recipe file or `hf://USER/REPO@REVISION`.

    `settings` change its recipe, as in `{"head.dropout": 0.3}`; a change to the extractor, the head, the labels or the
    window's length leaves it untrained. `device` is auto, cpu, cuda or cuda:N.
    """
    detector = open_model(model, settings=settings, device=device)
    detector.check()
    return detector


def open_model(model: str | Path, *, settings: Mapping[str, Any] | None = None, device: str = "auto") -> Detector:
    """Like `load`, but nothing is built yet, and no backbone is downloaded."""
    place = locate(model)
    if isinstance(place, Path) and not place.is_dir():
        return Detector(Recipe.read(place).changed(settings or {}), name=str(model), device=device)
    bundle = fetch_bundle(place) if isinstance(place, Address) else read_bundle(place)
    try:
        stored = Recipe.parse(bundle.manifest.recipe)
    except ConfigError as error:
        raise BundleError(f"{model} has a recipe that cannot be used: {error}") from error
    recipe = stored.changed(settings or {})
    _require_plugins(model, bundle, stored, recipe)
    return Detector(recipe, name=str(model), bundle=bundle, device=device)


def _require_plugins(model: str | Path, bundle: Bundle, stored: Recipe, recipe: Recipe) -> None:
    """Scanning needs no loss."""
    catalog = installed()
    for kind in ("extractor", "head"):
        name, package = getattr(stored, kind).name, bundle.manifest.packages.get(kind)
        if package is None or name != getattr(recipe, kind).name or name in catalog.names(kind):
            continue
        if broken := [f"{plugin}: {why}" for plugin, why in catalog.broken.items() if f"({package} " in plugin]:
            advice = f"which is installed but broken: {broken[0]}"
        elif any(entry.distribution == package for entry in catalog.entries):
            advice = f"whose installed version lacks it: pip install --upgrade {package}"
        else:
            advice = f"which is not installed. If you trust its makers: pip install {package}"
        raise PluginError(f'{model} needs the {kind} "{name}" from the package {package}, {advice}')
