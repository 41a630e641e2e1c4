"""Weights that stay on the Hugging Face Hub, and that a bundle refers to instead of copying."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from oddframe_registry.downloading import download
from oddframe_registry.errors import DownloadError
from oddframe_registry.files import file_sha256

_MOST_BYTES, _MOST_BYTES_BESIDE = 2**34, 2**28


class Pretrained(BaseModel):
    """One file on the Hub. With a commit and a checksum it can only ever mean the same bytes."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    repo: str
    filename: str = Field(default="model.safetensors", pattern=r"^\w[\w.-]*\.safetensors$")
    commit: str | None = Field(default=None, pattern=r"^[0-9a-f]{40}$")
    sha256: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")

    def beside(self, filename: str) -> Path:
        """Download a small file of the same commit, such as a tokenizer's."""
        return download(self.repo, filename, self.commit, most_bytes=_MOST_BYTES_BESIDE)

    def fetch(self) -> tuple[Path, Self]:
        """Download the file unless it is cached; return its path, and this reference fully pinned."""
        path = download(self.repo, self.filename, self.commit, most_bytes=_MOST_BYTES)
        digest = file_sha256(path)
        if self.sha256 not in (None, digest):
            raise DownloadError(
                f"{self.filename} of {self.repo} has checksum {digest}, not {self.sha256}. "
                f"Delete {path.resolve()} to download it again."
            )
        return path, self.model_copy(update={"commit": path.parent.name, "sha256": digest})
