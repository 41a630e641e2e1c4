"""Calling the Hub's client: its settings, and downloading one file, with a plain message when that fails."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oddframe_registry.errors import DownloadError

LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"


def cached(repo: str, filename: str, revision: str | None) -> Path | None:
    """With no request, not even to refresh a login."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(repo, filename, revision=revision)
    return Path(path) if isinstance(path, str) else None


def download(repo: str, filename: str, revision: str | None, *, most_bytes: int) -> Path:
    """Its place in the client's cache, in a folder named for the commit. The client does not check its content."""
    from huggingface_hub import hf_hub_download

    try:
        path = cached(repo, filename, revision)
        if path and path.parent.name == revision:  # a commit cannot have changed
            return path
        with client_settings():
            latest = hf_hub_download(repo, filename, revision=revision, dry_run=True)
            if path and path.parent.name == latest.commit_hash:
                return path
            if (size := latest.file_size) is None or size <= most_bytes:
                return Path(hf_hub_download(repo, filename, revision=revision))
    except Exception as error:  # the client lets its HTTP library's errors through beside its own
        raise DownloadError(_why_not(error, repo, filename, revision)) from error
    raise DownloadError(f"{filename} of {repo} has {size:,} bytes, and the most that is downloaded is {most_bytes:,}")


def _why_not(error: Exception, repo: str, filename: str, revision: str | None) -> str:
    from huggingface_hub import errors

    match error:
        case errors.GatedRepoError():  # a kind of the next
            return f"{repo} is gated: ask for access on its page on the Hugging Face Hub, then {LOG_IN}"
        case errors.RepositoryNotFoundError():
            return f"there is no repository {repo} on the Hugging Face Hub. If it is private, {LOG_IN}"
        case errors.RevisionNotFoundError():
            return f'{repo} has no branch, tag or commit "{revision}"'
        case errors.RemoteEntryNotFoundError():
            return f"{repo} has no file {filename}"
        case errors.LocalEntryNotFoundError(__cause__=errors.HfHubHTTPError(response=response)):
            return f"the Hugging Face Hub would not give {filename} of {repo}: it answered {response.status_code}"
        case errors.LocalEntryNotFoundError():
            return (
                f"{filename} of {repo} is not cached, and this machine is offline or cannot reach the Hugging Face "
                "Hub. Load the model once with a connection, and it works offline from then on"
            )
    return f"could not download {filename} of {repo} from the Hugging Face Hub: {error}"


_LOCK = threading.RLock()  # or one thread would restore the settings under another
_LONGEST_TIMEOUT_S = 86_400  # a user may set years to mean "never", and `poll` takes no more than 24 days


@contextmanager
def client_settings() -> Iterator[None]:
    """No telemetry: by default the client fetches a list of coding agents, names the one that it runs under, and lets
    Xet report. It reads its variables only as it is imported, and setting them would reach the rest of the program.
    """
    from huggingface_hub import constants

    with _LOCK:
        timeouts = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
        ours = {name: min(getattr(constants, name), _LONGEST_TIMEOUT_S) for name in timeouts}
        ours["HF_HUB_DISABLE_TELEMETRY"] = True
        before = {name: getattr(constants, name) for name in ours}
        vars(constants).update(ours)
        try:
            yield
        finally:
            vars(constants).update(before)
