"""The hooks that a plugin implements, and the light specs that they return.

A plugin is a module named by an entry point in the group `oddframe`. Every command imports it, so it should
import nothing heavy: a spec points to its component by import path.
"""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Literal, get_args

import pluggy

PROJECT = "oddframe"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)

Kind = Literal["extractor", "head", "loss", "dataset", "sink"]
Needs = Literal["nothing", "labelled data", "normal footage", "words"]


@dataclass(frozen=True)
class ComponentSpec:
    """A component that recipes and commands can name. `target` is its class, as `package.module:Class`."""

    kind: Kind
    name: str
    summary: str
    target: str

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise ValueError(f'"{self.kind}" is not a kind of component; the kinds are {", ".join(get_args(Kind))}')


@dataclass(frozen=True)
class ModelSpec:
    """A model that `load` knows by name.

    `path` is a bundle folder, a recipe file if it is untrained, or the `hf://` address that a push gave.
    `download_mb` is what its first use downloads, if that is known. `needs` is what the user must give it before it
    can scan. A `default` model is used when the user gives just that, and names no model.
    """

    name: str
    summary: str
    path: Path | str
    download_mb: int | None = None
    _: KW_ONLY
    needs: Needs | None = None
    default: bool = False

    def __post_init__(self) -> None:
        if self.needs not in get_args(Needs) and (self.default or self.needs is not None):
            allowed = ", ".join(map(repr, get_args(Needs)))
            raise ValueError(f'the model "{self.name}" has needs={self.needs!r}; give one of {allowed}')
        if not (isinstance(self.path, str) and self.path.startswith("hf://")):
            object.__setattr__(self, "path", Path(self.path))


@dataclass(frozen=True)
class StatusSpec:
    """A part of `oddframe doctor`'s report. `target` is a function that gives its lines, as `package.module:name`."""

    name: str
    target: str


@hookspec
def oddframe_components() -> Iterable[ComponentSpec]:
    """The extractors, heads, losses, data sets and sinks that this plugin supplies."""
    return ()


@hookspec
def oddframe_models() -> Iterable[ModelSpec]:
    """The named models that this plugin supplies."""
    return ()


@hookspec
def oddframe_status() -> Iterable[StatusSpec]:
    """What this plugin has to say about the machine."""
    return ()
