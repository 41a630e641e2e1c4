"""What the runner reads: one protocol for a video, a folder of frames, a file of features and a live camera."""

import hashlib
import json
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from oddframe.cache.keys import cache_key, stamp_of
from oddframe.cache.store import cache_folder, touch
from oddframe.types.errors import ConfigError, VideoError, as_video_error
from oddframe.types.features import Features
from oddframe.types.frames import Break, Frame, Gap
from oddframe.types.notices import Notice, Recording
from oddframe.video.container import check_file
from oddframe.video.finder import pictures_in
from oddframe.video.streams import split_stream
from oddframe_registry.files import file_sha256, replacing

if TYPE_CHECKING:
    from oddframe.interfaces.extractor import FeatureReader

_ID_BYTES = 2**20
_FINGERPRINT_LENGTH = 16
_SETTLED_NS = 3 * 10**9  # file times can be as coarse as two seconds, so a newer file may change and keep them

ASSUMED_FPS = 25.0
FPS_RANGE = (0.01, 1000.0)


def check_fps(fps: float | None) -> None:
    if fps is not None and not FPS_RANGE[0] <= fps <= FPS_RANGE[1]:
        raise ConfigError(f"fps is {fps:g}; it must be between {FPS_RANGE[0]:g} and {FPS_RANGE[1]:g}")


Item = Frame | Features | Gap | Break | Notice
"""A `Gap` is one whose end is known. A camera's outage is a `Break`, and a `Notice` as it starts and as it ends."""


class MediaSource(ABC):
    """One camera's footage, to iterate over once. It gives its items in order, or raises `VideoError`."""

    live: ClassVar[bool] = False
    has_frames: ClassVar[bool] = True

    def __init__(self) -> None:
        self.started_at: datetime | None = None
        """The wall-clock time at 0 s, if the source knows it. It is set before the first item."""
        self.notes: list[str] = []
        """What the user should know of how it was read."""

    @abstractmethod
    def __iter__(self) -> Iterator[Item]: ...

    @property
    @abstractmethod
    def camera(self) -> str: ...

    @property
    @abstractmethod
    def id(self) -> str:
        """Its part in the ids of its events."""

    @abstractmethod
    def recording(self) -> Recording | None:
        """A handle on its footage, for sinks."""


class Identity(NamedTuple):
    digest: str
    """Of all that its features depend on: they are cached under it."""
    fingerprint: str
    """Of the footage. Splits, bundles and runs know a video by it."""


class FileSource(MediaSource):
    """Footage on disk, in any number of `files`. It opens nothing until it is iterated over."""

    def __init__(self, path: Path, fps: float | None) -> None:
        super().__init__()
        check_fps(fps)
        self.path, self._fps = path, fps
        self.done = 0.0
        """The share read so far."""
        self.on_skip: Callable[[], None] = lambda: None
        """Called as `done` advances through skipped footage, which may give no item for hours of it."""
        self.threads: int | None = None
        """For decoding; by default one for each core."""

    def files(self) -> list[Path]:
        """The files or folders that it is read from."""
        return [split_stream(self.path)[0]]

    @property
    def camera(self) -> str:
        file, stream = split_stream(Path(os.path.abspath(self.path)))  # noqa: PTH100 - `resolve` would follow links
        return file.stem + (f"#{stream}" if stream else "")

    @cached_property
    def id(self) -> str:
        """From its name and its first bytes. It stays when the file moves or grows, but not when it is overwritten."""
        start = b""
        with suppress(OSError, VideoError):
            for path in filter(Path.is_file, self._all_files()):
                with path.open("rb") as file:
                    start += file.read(_ID_BYTES - len(start))
                if len(start) == _ID_BYTES:
                    break
        return cache_key(self.camera, hashlib.sha256(start).hexdigest())

    @cached_property
    def size(self) -> int:
        """Bytes stand in for the work, since a video's length is not known until it is opened."""
        with suppress(OSError, VideoError):
            return 1 + sum(file.stat().st_size for file in self._all_files())
        return 1

    def identity(self) -> Identity:
        """Reads every byte, unless that is remembered. Raises `VideoError` if it cannot."""
        file, stream = split_stream(self.path)
        digest = cache_key(content_digest(file), stream) if stream else content_digest(file)
        return Identity(digest, digest[:_FINGERPRINT_LENGTH])

    def _all_files(self) -> list[Path]:
        return [file for path in self.files() for file in (sorted(path.iterdir()) if path.is_dir() else [path])]


class FeatureFile(FileSource):
    """Features that were extracted elsewhere. `duration_s` is the length of the video behind them, if known."""

    has_frames = False

    def __init__(self, reader: FeatureReader, path: Path, fps: float | None, duration_s: float | None) -> None:
        super().__init__(path, fps)
        self._reader, self._duration_s = reader, duration_s

    def __iter__(self) -> Iterator[Features]:
        return self._reader.read(self.path, self._duration_s, self._fps, self.notes)

    def files(self) -> list[Path]:
        return self._reader.files(self.path)

    def recording(self) -> None:
        return None

    def identity(self) -> Identity:
        digest = cache_key(*map(content_digest, self.files()), self._duration_s)
        return Identity(digest, self._reader.fingerprint(self.path)[:_FINGERPRINT_LENGTH])


class Video(FileSource):
    """A video file or a folder of frames."""

    @abstractmethod
    def __iter__(self) -> Iterator[Frame | Gap]: ...

    def recording(self) -> Recording:
        from oddframe.video.clips.recordings import recording_of

        return recording_of(self.path, self._fps)

    def _rate_without_timestamps(self, stated: float | None = None) -> float:
        if self._fps:
            return self._fps
        fps = stated if stated and 1 <= stated <= 240 else ASSUMED_FPS
        origin = ", as the stream says" if fps == stated else ""
        self.notes.append(f"no timestamps: assumed {fps:.5g} frames a second{origin}; --fps sets another rate")
        return fps


def content_digest(path: Path) -> str:
    """Remembered while the source stays as it is, so that a second run does not read it all again."""
    try:
        stamp = stamp_of([path])
    except OSError:  # reading it will say why
        return _read_digest(path)
    memo = cache_folder("digests") / f"{stamp.key}.sha256"
    with suppress(OSError, ValueError):
        if len(digest := bytes.fromhex(memo.read_text()).hex()) == 2 * hashlib.sha256().digest_size:
            touch(memo)
            return digest
    settled, digest = time.time_ns() - stamp.changed_ns > _SETTLED_NS, _read_digest(path)
    if settled:
        with suppress(OSError), replacing(memo) as file:
            file.write(digest.encode())
    return digest


def _read_digest(path: Path) -> str:
    """Frames' names count, since they give the order and the times."""
    with as_video_error():
        if not path.is_dir():
            check_file(path)
            return file_sha256(path)
        frames = [(picture.name, picture.is_file() and file_sha256(picture)) for picture in pictures_in(path)]
    return hashlib.sha256(json.dumps(frames).encode()).hexdigest()
