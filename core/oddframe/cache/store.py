"""The cache folder, and eviction from it.

The folder has a subfolder for each of `KINDS`. An entry is the files that share a key, and their time of change says
when it was last used. `evict` removes the least recently used, but spares all that has been used since the oldest
`Lease` was taken, so any number of runs can share the cache.
"""

import math
import os
import re
import time
import uuid
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
from filelock import FileLock

from oddframe.types.errors import ConfigError

DEFAULT_LIMIT_GB = 20

# Only files with these names are ever removed: ODDFRAME_CACHE may be a folder that holds the user's own too.
_KEY = "[0-9a-f]{32,64}"
_STEPS = rf"({_KEY}/(?:[0-9a-f]{{16}}/)?{_KEY})\.(?:steps|json)"
_ENTRY_NAMES = {
    "features": _STEPS,
    "pixels": _STEPS,
    "graphs": rf"({_KEY})\.onnx",
    "runs": rf"({_KEY})\.checkpoint",
    "digests": rf"({_KEY})\.sha256",
}
KINDS = tuple(_ENTRY_NAMES)
_WRITING_S = 60  # a partial file that is older than this, and under no lease, was left by a killed run
_SLACK = 0.05  # of the limit: how much a run writes between two evictions


@dataclass
class Entry:
    """The files that share a key, and are evicted together."""

    kind: str = ""
    files: list[Path] = field(default_factory=list)
    size: int = 0
    used_s: float = 0.0


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("ODDFRAME_CACHE") or platformdirs.user_cache_path("oddframe")) / kind


def limit_bytes() -> float:
    text = os.environ.get("ODDFRAME_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if (limit_gb := float(text)) >= 0:
            return limit_gb * 1e9
    raise ConfigError(f'ODDFRAME_CACHE_GB is "{text}"; it must be a number of gigabytes, such as 50 or 0.5')


def entries(kinds: Sequence[str] = KINDS) -> list[Entry]:
    """The least recently used first."""
    found: dict[tuple[str, ...], Entry] = defaultdict(Entry)
    for kind in kinds:
        root, ours = cache_folder(kind), re.compile(_ENTRY_NAMES[kind] + r"(\.[0-9a-f]{8}\.partial)?")
        for folder, _, names in os.walk(root):
            within = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
            for name in filter(None, (ours.fullmatch(within + each) for each in names)):
                with suppress(OSError):
                    known = (file := root / name[0]).stat()
                    entry = found[kind, name[1], name[2]]
                    entry.kind, entry.size = kind, entry.size + known.st_size
                    entry.files.append(file)
                    entry.used_s = max(entry.used_s, known.st_mtime)
    return sorted(found.values(), key=lambda entry: entry.used_s)


def evict(most_bytes: float, kinds: Sequence[str] = KINDS) -> int:
    """Remove what killed runs left, and the least recently used down to this size. Gives the size that is left."""
    with _locked():
        in_use_since_s, everything = _oldest_lease_s(), entries(kinds)
        size = sum(entry.size for entry in everything)
        for entry in everything:
            partial = entry.files[0].suffix == ".partial"
            unwanted = time.time() - entry.used_s > _WRITING_S if partial else size > most_bytes
            if unwanted and entry.used_s < in_use_since_s:
                with suppress(OSError):
                    for file in entry.files:
                        file.unlink(missing_ok=True)
                    size -= entry.size
    return size


def touch(path: Path) -> None:
    """Mark an entry as used now."""
    with suppress(OSError):  # a cache that is only read is never evicted from by this user
        os.utime(path)


class Lease:
    """While one exists, in any process, nothing is removed that has been written or touched since it was made."""

    def __init__(self) -> None:
        self._limit, self._unchecked = limit_bytes(), math.inf
        with _locked(), suppress(OSError):
            (now := cache_folder("leases") / "now").touch()  # by the file system's clock, which stamps the entries
            lock = FileLock(now.with_name(f"{now.stat().st_mtime_ns}-{uuid.uuid4().hex}.lease"), thread_local=False)
            lock.acquire()
            weakref.finalize(self, _release, lock)

    @contextmanager
    def looking(self) -> Iterator[None]:
        """Holds eviction off, so that no entry is removed between being found and being touched."""
        with _locked():
            yield

    def wrote(self, size: int) -> None:
        """Count bytes that were added to the cache, and evict once there are enough."""
        self._unchecked += size
        if self._unchecked > _SLACK * self._limit:
            # Once a run's own entries outgrow the limit, nothing more can go.
            self._unchecked = -math.inf if evict((1 - _SLACK) * self._limit) > self._limit else 0


def _release(lock: FileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()


def _oldest_lease_s() -> float:
    """When the oldest live lease was taken. One whose lock is free was left by a killed process, and is removed."""
    oldest_s = math.inf
    try:
        leases = [path for path in cache_folder("leases").iterdir() if path.match("[0-9]*-*.lease")]
    except FileNotFoundError:
        return oldest_s
    except OSError:  # they cannot be listed, so anything may be in use
        return -math.inf
    for path in leases:
        try:
            (lock := FileLock(path, blocking=False)).acquire()
        except OSError:  # it is held, or is another user's
            oldest_s = min(oldest_s, int(path.name.partition("-")[0]) / 1e9 - 1e-3)
        else:
            _release(lock)
    return oldest_s


@contextmanager
def _locked() -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # a cache that cannot be written
            stack.enter_context(FileLock(cache_folder("leases") / "all.lock"))
        yield
