"""What `manifest.json` holds."""

import json
import os
import stat
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from oddframe_registry.errors import BundleError

MANIFEST = "manifest.json"
FORMAT_VERSION = 1
MOST_MANIFEST_BYTES = 2**26  # the fingerprints of two million videos

# Messages tell users to install these, so none may hold an option or an address.
_Package = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TrainingData(_Entry):
    """What a model learned from. It names no file or folder."""

    name: str = Field(default="", description="What a published set is called.")
    clips: dict[str, dict[str, int]] = Field(description="Clips of each label, by split.")
    groups: int
    fingerprints: list[str] = Field(description="Short checksums of the training and validation videos.")
    credit: str = Field(default="", description="Who made the data, and its terms.")


class Manifest(_Entry):
    format_version: Literal[1] = 1
    oddframe_version: str
    recipe: dict[str, Any] = Field(description="With every default filled in, and the backbone pinned.")
    packages: dict[str, _Package] = Field(default={}, description="Who supplies the extractor, the head and the loss.")
    labels: list[str] = Field(min_length=1, max_length=10_000)
    has_normal: bool = Field(default=True, description="False if the labels are actions, one of which always holds.")
    extractor_trained: bool = Field(default=False, description="Whether the extractor too has learned from `data`.")
    thresholds: dict[str, Annotated[float, Field(ge=0, le=1)]]
    data: TrainingData
    metrics: dict[str, dict[str, float | None]] = Field(description="Figures, by how they were measured.")
    limits: str = Field(default="", description="What a user should know before relying on the model.")
    license: str = Field(default="", pattern=r"^[a-z0-9.+-]{0,60}$", description="As the Hub names it.")
    weights_sha256: str = ""

    @model_validator(mode="after")
    def _one_threshold_per_label(self) -> Self:
        if sorted(self.thresholds) != sorted(self.labels):
            raise ValueError(f"the thresholds are for {sorted(self.thresholds)}, but the labels are {self.labels}")
        return self


def read_manifest(folder: Path) -> Manifest:
    return parse_manifest(own_file(folder, MANIFEST), where=str(folder))


def own_file(folder: Path, name: str) -> Path:
    """A file of the bundle, unless it is a link that leads out. The Hub's cache links each file to a blob."""
    path, home = folder / name, folder.resolve()
    target = Path(os.path.realpath(path))
    in_hub_cache = home.parent.name == "snapshots" and len(home.parents) > 2 and target.is_relative_to(home.parents[2])
    if not (target.is_relative_to(home) or (in_hub_cache and "blobs" in target.relative_to(home.parents[2]).parts)):
        raise BundleError(f"{path} is a link that leads out of the bundle; put the file itself there")
    try:
        is_file = stat.S_ISREG(path.stat().st_mode)  # reading a pipe would never end
    except FileNotFoundError, NotADirectoryError:
        is_file = False
    except OSError as error:
        raise BundleError(f"{folder}: {name} could not be read: {error.strerror}") from error
    if not is_file:
        raise BundleError(f"{folder} is not a model bundle: it has no file {name}")
    return path


def read_bounded(path: Path, most_bytes: int, *, where: str) -> bytes:
    try:
        if (size := path.stat().st_size) > most_bytes:
            raise BundleError(f"{where}: {path.name} has {size:,} bytes, and the limit is {most_bytes:,}")
        return path.read_bytes()
    except OSError as error:
        raise BundleError(f"{where}: {path.name} could not be read: {error.strerror}") from error


def parse_manifest(path: Path, *, where: str) -> Manifest:
    try:
        fields = json.loads(read_bounded(path, MOST_MANIFEST_BYTES, where=where))
    except (ValueError, RecursionError) as error:
        raise BundleError(f"{where} is corrupt: {MANIFEST} is not valid JSON: {error}") from error
    match fields:
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise BundleError(
                f"{where} has bundle format {version}; this oddframe reads up to {FORMAT_VERSION}. Upgrade oddframe."
            )
    return checked_manifest(fields, where=f"{where}: {MANIFEST} is not a valid manifest")


def checked_manifest(fields: object, *, where: str) -> Manifest:
    try:
        return Manifest.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise BundleError(f"{where}: {'.'.join(map(str, first['loc'])) or 'the file'}: {first['msg']}") from error
