"""`oddframe models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oddframe.cli.terminal import counted, printable, table
from oddframe.types.errors import BundleError

if TYPE_CHECKING:
    from oddframe.discovery.hooks import ModelSpec


def models(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show this model's card.")] = None,
) -> None:
    """List the named models, or show one's card."""
    from oddframe.discovery.catalog import installed
    from oddframe.discovery.hooks import ModelSpec

    if name is not None:
        print("\n".join(map(printable, _card(name).splitlines())))
        return
    specs = [entry.spec for entry in installed().entries if isinstance(entry.spec, ModelSpec)]
    rows = [(spec.name, *_state(spec), _download(spec), spec.summary) for spec in specs]
    rows.sort(key=lambda row: row[1] == "no")
    print(table([("NAME", "TRAINED", "MEASURED", "DOWNLOAD", "SUMMARY"), *rows]))


def _state(spec: ModelSpec) -> tuple[str, str]:
    """It asks the Hub nothing."""
    from oddframe_registry.manifest import read_manifest

    if isinstance(spec.path, Path) and spec.path.is_file():
        return "no", ""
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
    aucs = [(how, auc) for how, figures in manifest.metrics.items() if (auc := figures.get("video_auc")) is not None]
    aucs.sort(key=lambda measured: measured[0] == "validation")  # those figures flatter, so any other comes first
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

    place = locate(name)
    if isinstance(place, Address):
        return card_text(fetch_manifest(place)[0], name)
    if place.is_dir():
        return card_text(read_manifest(place), name)
    from oddframe.model.model import what_it_needs

    recipe = f"```toml\n{place.read_text('utf-8-sig').strip()}\n```"
    return f"# {name}\n\n{what_it_needs(name, Recipe.read(place))}\n\n## Recipe\n\n{recipe}"
