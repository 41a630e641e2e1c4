"""`oddframe models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oddframe.cli.terminal import counted, printable, table
from oddframe.types.errors import BundleError

if TYPE_CHECKING:
    from oddframe.discovery.hooks import ModelSpec, Needs

_DEFAULTS: dict[Needs, str] = {
    "nothing": "; the default",
    "normal footage": "; the default for --normal",
    "words": "; the default for --find",
}


def models(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show this model's card.")] = None,
) -> None:
    """List the named models, or show one's card."""
    from oddframe.discovery.catalog import installed
    from oddframe.discovery.hooks import ModelSpec

    if name is not None:
        print("\n".join(map(printable, _card(name).splitlines())))
        return
    catalog = installed()
    specs = [entry.spec for entry in catalog.entries if isinstance(entry.spec, ModelSpec)]
    defaults = {catalog.default_model(needs): words for needs, words in _DEFAULTS.items()}
    specs.sort(key=lambda spec: (_is_recipe(spec), spec.name not in defaults))
    rows = [(spec.name, *_state(spec), _download(spec), spec.summary + defaults.get(spec.name, "")) for spec in specs]
    print(table([("NAME", "TRAINED", "MEASURED", "DOWNLOAD", "SUMMARY"), *rows]))


def _is_recipe(spec: ModelSpec) -> bool:
    return isinstance(spec.path, Path) and spec.path.is_file()


def _state(spec: ModelSpec) -> tuple[str, str]:
    """Its TRAINED and MEASURED columns, without asking the Hub."""
    from oddframe_registry.manifest import read_manifest

    if _is_recipe(spec):
        return f"no, needs {spec.needs}" if spec.needs else "no, see its card", ""
    try:
        if isinstance(spec.path, Path):
            manifest = read_manifest(spec.path)
        else:
            from oddframe_registry.hub import Address, cached_manifest

            if (cached := cached_manifest(Address.parse(spec.path))) is None:
                return "yes, on the Hub", "see its card"
            manifest = cached
    except BundleError as error:
        return "broken", str(error)
    aucs = [(how, auc) for how, metrics in manifest.metrics.items() if (auc := metrics.get("video_auc")) is not None]
    aucs.sort(key=lambda measured: measured[0] == "validation")  # those metrics flatter, so any other comes first
    data = manifest.data.name or counted(sum(manifest.data.clips.get("train", {}).values()), "clip")
    return f"yes, on {data}", "".join(f"AUC {auc:.2f} ({how.partition(',')[0]})" for how, auc in aucs[:1])


def _download(spec: ModelSpec) -> str:
    return {None: "?", 0: "none"}.get(spec.download_mb, f"{spec.download_mb} MB")


def _card(name: str) -> str:
    from oddframe.discovery.catalog import locate
    from oddframe.types.recipe import Recipe
    from oddframe_registry.card import card_text
    from oddframe_registry.hub import Address, fetch_manifest
    from oddframe_registry.manifest import read_manifest

    location = locate(name)
    if isinstance(location, Address):
        return card_text(fetch_manifest(location)[0], name)
    if location.is_dir():
        return card_text(read_manifest(location), name)
    from oddframe.model.model import what_it_needs

    recipe = f"```toml\n{location.read_text('utf-8-sig').strip()}\n```"
    return f"# {name}\n\n{what_it_needs(name, Recipe.read(location))}\n\n## Recipe\n\n{recipe}"
