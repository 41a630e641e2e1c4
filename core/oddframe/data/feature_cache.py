"""Each source's steps on disk, found again by its content: a frozen extractor's features, or a trained one's pixels."""

import errno
import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddframe.cache.keys import cache_key, code_digest, library_version
from oddframe.cache.store import Lease, cache_folder, touch
from oddframe.model.extractor import FrozenExtractor
from oddframe.pipeline.runner import Ended, Item, encode_sources
from oddframe.runtime.batching import Encoder, random_steps
from oddframe.types.errors import OddframeError, VideoError
from oddframe.types.features import Features, FeatureSpec
from oddframe.types.frames import Gap
from oddframe.video.inputs import ReadOptions
from oddframe_registry.files import replacing

Source = tuple[Path, float | None]
"""A path, and the length of the video behind it if that is stated."""


@dataclass(frozen=True)
class CachedVideo:
    """One source's steps, as rows in a file. They are read as they are needed, never all at once."""

    path: Path
    row: np.dtype[Any]
    space: str
    steps: int
    gaps: list[Gap]
    notes: list[str]
    lease: Lease | None = field(default=None, compare=False, repr=False)
    """Keeps it in the cache."""

    @property
    def size(self) -> int:
        return self.steps * self.row.itemsize

    @property
    def name(self) -> tuple[str, ...]:
        """Says what the steps are of and how they were made, wherever the cache is."""
        return self.path.relative_to(cache_folder("")).parts

    def read(self, steps: range) -> Features:
        rows = np.fromfile(self.path, self.row, count=len(steps), offset=steps.start * self.row.itemsize)
        return Features(rows["values"], rows["start_s"], rows["end_s"], self.space)

    def chunks(self, steps: range) -> Iterator[Features]:
        size = max(1, 2**22 // self.row.itemsize)
        return (self.read(steps[at : at + size]) for at in range(0, len(steps), size))

    def times_s(self) -> NDArray[np.float64]:
        """Each step's start and end, [N, 2]."""
        return np.concatenate([np.c_[chunk.start_s, chunk.end_s] for chunk in self.chunks(range(self.steps))])


class FeatureCache:
    """With `pixels` it keeps what the extractor would be given, so that training can take any window at once.

    A worker gives the `root` of the cache of the run that it works for, which then sees to the limit.
    """

    def __init__(
        self, extractor: FrozenExtractor, fps: float | None, *, pixels: bool, root: Path | None = None
    ) -> None:
        self._extractor, self._fps = extractor, fps
        self.lease = None if root else Lease()
        root = root or cache_folder("")
        self._pixels: Encoder | None = None
        self._features = extractor.features
        if extractor.reader:
            self.folder = root / "features" / cache_key(extractor.key, extractor.code, fps)
        elif pixels:
            sampling = extractor.module.sampling
            self._features = FeatureSpec(dim=math.prod(sampling.step_shape), space="pixels")
            self._pixels = Encoder(_as_rows, sampling, self._features)
            self.folder = root / "pixels" / cache_key(_reading_code(), sampling.model_dump(), fps)
        else:
            reading = [_reading_code(), extractor.encoder.sampling.model_dump(), fps]
            described = [extractor.key, self._features.model_dump(), *reading]
            self.folder = _generation(root / "features" / cache_key(*described), extractor.encoder)
        values = ("values", "u1" if pixels else "<f4", self._features.shape)
        self._row = np.dtype([("start_s", "<f8"), ("end_s", "<f8"), values])

    def entry(self, digest: str, duration_s: float | None) -> str:
        """The name that a source is kept under. Only a file of features takes its times from a stated length."""
        return cache_key(digest, duration_s) if self._extractor.reader else digest

    def fill(self, sources: Mapping[str, Source], progress: Callable[[float], None]) -> dict[str, CachedVideo | str]:
        """For each entry, its steps, extracted now if need be, or why there are none."""
        results: dict[str, CachedVideo | str] = {}
        with self.lease.looking() if self.lease else nullcontext():
            results |= {entry: video for entry in sources if (video := self.find(entry))}
        missing = {entry: source for entry, source in sources.items() if entry not in results}
        if self._pixels:
            paths = [path for path, _ in missing.values()]
            items = encode_sources(paths, self._pixels, ReadOptions(self._fps, reuse=False), progress)
        else:
            items = self._extractor.extract(list(missing.values()), ReadOptions(self._fps), progress)
        for entry in missing:
            try:
                results[entry] = self._store(entry, items)
            except VideoError as error:
                results[entry] = str(error)
        next(items, None)  # lets the pipeline finish
        return results

    def find(self, entry: str) -> CachedVideo | None:
        path = self.folder / f"{entry}.steps"
        try:
            index = json.loads(path.with_suffix(".json").read_bytes())
            whole = path.stat().st_size == index["steps"] * self._row.itemsize
        except OSError, ValueError:
            return None
        if not whole:
            return None
        touch(path)
        gaps = [Gap(**gap) for gap in index["gaps"]]
        return CachedVideo(path, self._row, self._features.space, index["steps"], gaps, index["notes"], self.lease)

    def _store(self, entry: str, items: Iterator[Item]) -> CachedVideo:
        """Take one source's items. The index is written last, and marks the entry as whole."""
        path, steps, gaps = self.folder / f"{entry}.steps", 0, []
        with replacing(path) as file:
            while not isinstance(item := next(items), Ended):
                if isinstance(item, Gap):
                    gaps.append(item)
                else:
                    rows = np.empty(len(item), self._row)
                    rows["start_s"], rows["end_s"], rows["values"] = item.start_s, item.end_s, item.values
                    file.write(rows.tobytes())
                    steps += len(rows)
            if item.error:
                raise VideoError(item.error)
        with replacing(path.with_suffix(".json")) as file:
            file.write(json.dumps({"steps": steps, "gaps": list(map(vars, gaps)), "notes": item.notes}).encode())
        video = CachedVideo(path, self._row, self._features.space, steps, gaps, list(item.notes), self.lease)
        self.count(video)
        return video

    def count(self, video: CachedVideo) -> None:
        """Make room for an entry that has been written."""
        if self.lease:
            self.lease.wrote(video.size)


@contextmanager
def caching() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        unwritable = isinstance(error, PermissionError) or error.errno == errno.EROFS
        room = "" if unwritable else ", and `oddframe cache --clear` frees this one. What was finished is kept"
        raise OddframeError(
            f"steps could not be cached in {cache_folder('')}: {error.strerror or error}. "
            f"ODDFRAME_CACHE sets another folder{room}"
        ) from error


def _reading_code() -> list[str | None]:
    """Stands for all that turns a file into steps."""
    return [code_digest("oddframe.video"), code_digest("oddframe.runtime"), library_version("av")]


def _as_rows(steps: NDArray[np.uint8]) -> NDArray[Any]:
    return steps.reshape(len(steps), 1, -1)


def _generation(parent: Path, encoder: Encoder) -> Path:
    """The folder whose extractor answered a fixed probe as this one does.

    Equal settings do not promise equal features: code gets edited, and devices differ in precision.
    """
    probe = encoder.run(random_steps(encoder.sampling, 1)).ravel()
    for path in sorted(parent.glob("*/probe")):
        known = np.fromfile(path, np.float32)
        if known.shape == probe.shape and np.abs(known - probe).max() <= 1e-4 * np.abs(probe).max():
            return path.parent
    folder = parent / hashlib.sha256(probe.tobytes()).hexdigest()[:16]
    with replacing(folder / "probe") as file:
        file.write(probe.tobytes())
    return folder
