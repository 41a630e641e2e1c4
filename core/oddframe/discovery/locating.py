"""Where a model is, from what the user calls it."""

import logging
from pathlib import Path

from oddframe.discovery.catalog import installed
from oddframe.errors import BundleError, ConfigError
from oddframe.paths import check_path
from oddframe_registry.hub import SCHEME, Address
from oddframe_registry.manifest import MANIFEST

log = logging.getLogger(__name__)


def locate(model: str | Path) -> Path | Address:
    """A bundle folder, a recipe file, or an address on the Hub."""
    path = Path(model)
    if isinstance(model, str) and model.startswith(SCHEME):
        return address_of(model)
    check_path(model, what="the model's name", for_addresses=f"for a model on the Hub, write {SCHEME}USER/REPO")
    if isinstance(model, str) and model in installed().names("model"):
        if (path / MANIFEST).exists():
            log.warning('using the installed model "%s"; for the folder of that name, write ./%s', model, model)
    elif path.exists():
        return path
    elif isinstance(model, Path) or path.name != model or path.suffix == ".toml":
        hub = f"; for a model on the Hub, write {SCHEME}{model}" if len(path.parts) == 2 and not path.suffix else ""
        raise ConfigError(f"there is no bundle folder or recipe file at {model}{hub}")
    place = installed().model(model).path  # if there is none, this raises with the nearest name
    return place if isinstance(place, Path) else address_of(place)


def address_of(text: str) -> Address:
    try:
        return Address.parse(text)
    except BundleError as error:
        raise ConfigError(str(error)) from error
