"""Bundles on the Hugging Face Hub: their addresses, fetching them and publishing them."""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from oddframe_registry.bundle import MOST_WEIGHT_BYTES, WEIGHTS, Bundle, bundle_files, read_weights
from oddframe_registry.downloading import LOG_IN, cached, client_settings, download
from oddframe_registry.errors import BundleError, DownloadError
from oddframe_registry.files import file_sha256
from oddframe_registry.manifest import MANIFEST, MOST_MANIFEST_BYTES, Manifest, parse_manifest

if TYPE_CHECKING:
    from huggingface_hub import HfApi, ModelInfo

log = logging.getLogger(__name__)

SCHEME = "hf://"

_NAME = r"\w[\w.-]*"
_ADDRESS = re.compile(rf"({_NAME}/{_NAME})/?(?:@({_NAME}(?:/{_NAME})*))?(?:#sha256=([0-9a-f]{{64}}))?", re.ASCII)
_TOKEN = re.compile(r"\bhf_[A-Za-z0-9]{30,}|://[^/\s:]*:[^/\s]+@")
_LOCAL_PATH = re.compile(r"(?:^|[\s=\"'`(<\[:,;])(?:~?/[^\s/]|[A-Za-z]:[\\/]|\\\\\w|\.\.?[\\/]\w|file:/)")


@dataclass(frozen=True)
class Address:
    """`hf://USER/REPO[@REVISION][#sha256=DIGEST]`. The digest is the manifest's, which holds that of the weights."""

    repo: str
    revision: str | None = None
    sha256: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _ADDRESS.fullmatch(text.removeprefix(SCHEME))
        if found is None:
            raise BundleError(f'"{text}" is not an address on the Hub; write hf://USER/REPO or hf://USER/REPO@REVISION')
        return cls(found[1], found[2], found[3])

    def __str__(self) -> str:
        revision, digest = self.revision and f"@{self.revision}", self.sha256 and f"#sha256={self.sha256}"
        return f"{SCHEME}{self.repo}{revision or ''}{digest or ''}"


def fetch_manifest(address: Address) -> tuple[Manifest, Address]:
    """And the address with its commit, so that the weights come from the same one even if a branch moves."""
    path = download(address.repo, MANIFEST, address.revision, most_bytes=MOST_MANIFEST_BYTES)
    if address.sha256 not in (None, file_sha256(path)):
        raise DownloadError(f"{address} is corrupt or was changed: {MANIFEST} has another checksum. {_again(path)}")
    return parse_manifest(path, where=str(address)), replace(address, revision=path.parent.name)


def cached_manifest(address: Address) -> Manifest | None:
    """With no request."""
    path = cached(address.repo, MANIFEST, address.revision)
    return parse_manifest(path, where=str(address)) if path else None


def fetch_bundle(address: Address) -> Bundle:
    manifest, pinned = fetch_manifest(address)
    path = download(pinned.repo, WEIGHTS, pinned.revision, most_bytes=MOST_WEIGHT_BYTES)
    try:
        return Bundle(manifest, read_weights(path, manifest, where=str(address)))
    except BundleError as error:
        raise BundleError(f"{error}. {_again(path)}") from error


def _again(path: Path) -> str:
    return f"Delete {path.resolve()} to download it again."


def push_bundle(bundle: Bundle, repo: str, *, private: bool) -> Address:
    """Publish in one commit, and give the address that can only ever mean these bytes."""
    from huggingface_hub import CommitOperationAdd, HfApi
    from huggingface_hub.errors import HfHubHTTPError

    address = Address.parse(repo)
    if address != Address(address.repo):
        raise BundleError(f"a push goes to a repository's main branch; give {address.repo}, not {repo}")
    for key, text in _texts(bundle.manifest.model_dump(mode="json")):
        if kind := (_TOKEN.search(text) and "a token or password") or (_LOCAL_PATH.search(text) and "a local path"):
            raise BundleError(f"nothing was published, because {key.lstrip('.')} of the manifest holds {kind}")
    files, api = bundle_files(bundle, address=str(address)), HfApi()
    try:
        with client_settings(), _repository(api, address.repo, private=private):
            operations = [CommitOperationAdd(name, content) for name, content in files.items()]
            commit = api.create_commit(address.repo, operations, commit_message="Publish an oddframe model")
    except BundleError:
        raise
    except Exception as error:  # the client lets its HTTP library's errors through beside its own
        refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403)
        why = f"this account may not write there; {LOG_IN}, with a token that may" if refused else error
        raise BundleError(f"could not publish to {address.repo}: {why}") from error
    return Address(address.repo, commit.oid, hashlib.sha256(files[MANIFEST]).hexdigest())


@contextmanager
def _repository(api: HfApi, repo: str, *, private: bool) -> Iterator[None]:
    """Inside the block `repo` exists, as visible as was asked. If it is new and the block fails, it is deleted."""
    from huggingface_hub.errors import HfHubHTTPError

    existing = _info(api, repo)
    new = existing is None
    try:
        if new:
            try:
                api.create_repo(repo, private=private)
            except HfHubHTTPError as error:
                if error.response.status_code != 409:
                    raise
                new = False  # someone else has just created it
                existing = api.model_info(repo)
        if existing is not None and bool(existing.private) != private:
            if private:
                problem = "is public, so nothing was published; --public (private=False in Python) allows that"
            else:
                problem = "is private, so nothing was published; make it public on the Hub first, with all its history"
            raise BundleError(f"{repo} exists and {problem}")
        yield
    except BaseException:  # Ctrl-C too, and a creation whose answer was lost
        if new:
            _delete_if_empty(api, repo)
        raise


def _info(api: HfApi, repo: str) -> ModelInfo | None:
    from huggingface_hub.errors import RepositoryNotFoundError

    try:
        return api.model_info(repo)
    except RepositoryNotFoundError:
        return None


def _delete_if_empty(api: HfApi, repo: str) -> None:
    """Files in it are another push's, or those of a commit that arrived though its answer did not."""
    try:
        if (info := _info(api, repo)) is None:
            return
        if info.siblings is not None and all(file.rfilename == ".gitattributes" for file in info.siblings):
            api.delete_repo(repo)
        else:
            log.warning("the new repository %s has received files, so it stays; see on the Hub what it holds", repo)
    except Exception as error:  # it must not hide why the push failed
        log.warning("an empty repository %s may be left on the Hub, as it could not be deleted: %s", repo, error)


def _texts(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield key, name
            yield from _texts(item, f"{key}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)
