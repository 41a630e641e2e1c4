"""Everything that the installed plugins supply, looked up by name."""

import functools
import importlib
import inspect
import logging
import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import pluggy

from oddframe.discovery import hooks
from oddframe.discovery.hooks import ComponentSpec, Kind, ModelSpec, Needs, StatusSpec
from oddframe.types.config import Config
from oddframe.types.errors import BundleError, ConfigError, PluginError, did_you_mean
from oddframe.types.recipe import LearnsFrom
from oddframe.types.redaction import check_path
from oddframe_registry.manifest import MANIFEST

if TYPE_CHECKING:  # the module imports NumPy, which would slow `--help`
    from oddframe_registry.hub import Address

log = logging.getLogger(__name__)

_INTERFACES = {"extractor": "Extractor", "head": "TemporalHead", "loss": "Loss", "dataset": "Dataset", "sink": "Sink"}
_NOT_TEXT = ("download_mb", "needs", "default")  # of the specs' fields


@dataclass(frozen=True)
class Entry:
    """A spec, the plugin that gave it, and the package that `pip` knows that by."""

    spec: ComponentSpec | ModelSpec
    plugin: str
    distribution: str | None

    @property
    def kind(self) -> Kind | Literal["model"]:
        return self.spec.kind if isinstance(self.spec, ComponentSpec) else "model"


class Catalog:
    def __init__(self, points: Iterable[EntryPoint]) -> None:
        self.entries: list[Entry] = []
        self.statuses: list[StatusSpec] = []
        self.broken: dict[str, str] = {}
        for point in points:
            plugin = f"{point.name} ({point.dist.name} {point.dist.version})" if point.dist else point.name
            distribution = point.dist.name if point.dist else None
            try:
                specs = _specs_of(point)
                self.entries += [
                    Entry(spec, plugin, distribution) for spec in specs if not isinstance(spec, StatusSpec)
                ]
                self.statuses += [spec for spec in specs if isinstance(spec, StatusSpec)]
            except (Exception, SystemExit) as error:
                self.broken[plugin] = f"{type(error).__name__}: {error}"
                log.warning("the plugin %s is broken and was left out: %s", plugin, self.broken[plugin])

    def names(self, kind: str) -> list[str]:
        return sorted({entry.spec.name for entry in self.entries if entry.kind == kind})

    def find(self, kind: str, name: str) -> Entry:
        """The one entry of this name. A clash fails here, so that it costs only the name it is about."""
        found = [entry for entry in self.entries if (entry.kind, entry.spec.name) == (kind, name)]
        if len(found) > 1:
            plugins = " and ".join(entry.plugin for entry in found)
            raise PluginError(f'the {kind} "{name}" is claimed by the plugins {plugins}; uninstall one of them')
        if not found:
            listing = "models" if kind == "model" else "plugins"
            broken = f" It may belong to a broken plugin: {', '.join(self.broken)}." if self.broken else ""
            hint = did_you_mean(name, self.names(kind))
            raise ConfigError(f'no {kind} named "{name}".{hint} `oddframe {listing}` lists them all.{broken}')
        return found[0]

    def model(self, name: str) -> ModelSpec:
        spec = self.find("model", name).spec
        assert isinstance(spec, ModelSpec)
        return spec

    def default_model(self, needs: Needs) -> str | None:
        """The model to use when the user gives this and names none. oddframe's own comes before any other package's."""
        claims = [
            entry
            for entry in self.entries
            if isinstance(entry.spec, ModelSpec) and entry.spec.default and entry.spec.needs == needs
        ]
        if own := [entry for entry in claims if entry.distribution == hooks.PROJECT]:
            return own[0].spec.name
        named = " and ".join(f'"{entry.spec.name}" of the plugin {entry.plugin}' for entry in claims)
        if len(claims) == 1:
            log.warning("the default model that needs %s is %s", needs, named)
            return claims[0].spec.name
        if claims:
            log.warning("%s each claim to be the default model that needs %s, so none is", named, needs)
        return None

    def package(self, kind: Kind, name: str) -> str:
        """The top-level package that holds a component."""
        return self._target(kind, name).partition(":")[0].partition(".")[0]

    def _target(self, kind: Kind, name: str) -> str:
        spec = self.find(kind, name).spec
        assert isinstance(spec, ComponentSpec)
        return spec.target

    def component(self, kind: Kind, name: str) -> type[Any]:
        """Import the class behind a name."""
        target = self._target(kind, name)
        culprit = f'the {kind} "{name}" of the plugin {self.find(kind, name).plugin}'
        try:
            component = pkgutil.resolve_name(target)
        except (Exception, SystemExit) as error:
            raise PluginError(f"{culprit} could not be imported: {type(error).__name__}: {error}") from error
        interface = getattr(importlib.import_module(f"oddframe.interfaces.{kind}"), _INTERFACES[kind])
        if not (isinstance(component, type) and issubclass(component, interface)):
            raise PluginError(f"{culprit} is not a subclass of core.{_INTERFACES[kind]}")
        if not issubclass(getattr(component, "Config", object), Config):
            raise PluginError(f"{culprit} has a Config that is not a subclass of core.Config")
        if kind == "head" and getattr(component, "learns_from", None) not in get_args(LearnsFrom):
            allowed = ", ".join(map(repr, get_args(LearnsFrom)))
            raise PluginError(f"{culprit} must set learns_from to one of {allowed}")
        if inspect.isabstract(component):
            missing = ", ".join(sorted(vars(component)["__abstractmethods__"]))
            raise PluginError(f"{culprit} does not implement {missing}")
        return component


def _specs_of(point: EntryPoint) -> list[ComponentSpec | ModelSpec | StatusSpec]:
    # One manager for each plugin: a shared one stops at the first that raises, and drops a repeated name.
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    plugin = point.load()
    manager.register(plugin)
    manager.check_pending()  # a misspelt hook is otherwise never called
    if not manager.get_hookcallers(plugin):
        raise TypeError("it implements no hook; mark its functions with @core.hookimpl")
    specs: list[Any] = []
    for hook, expected in [
        (manager.hook.oddframe_components, ComponentSpec),
        (manager.hook.oddframe_models, ModelSpec),
        (manager.hook.oddframe_status, StatusSpec),
    ]:
        for spec in (spec for result in hook() for spec in result):
            if not isinstance(spec, expected):
                raise TypeError(f"{hook.name} gave {spec!r}, which is not a {expected.__name__}")
            if not all(isinstance(field, str | Path) for name, field in vars(spec).items() if name not in _NOT_TEXT):
                raise TypeError(f"{hook.name} gave {spec!r}, whose fields must be text")
            specs.append(spec)
    return specs


@functools.cache
def installed() -> Catalog:
    return Catalog(sorted(entry_points(group=hooks.PROJECT), key=lambda point: point.name))


def locate(model: str | Path) -> Path | Address:
    """A bundle folder, a recipe file, or an address on the Hub."""
    from oddframe_registry.hub import SCHEME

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
    location = installed().model(model).path  # if there is none, this raises with the nearest name
    return location if isinstance(location, Path) else address_of(location)


def address_of(text: str) -> Address:
    from oddframe_registry.hub import Address

    try:
        return Address.parse(text)
    except BundleError as error:
        raise ConfigError(str(error)) from error
