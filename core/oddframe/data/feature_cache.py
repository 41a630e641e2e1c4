"""Each source's steps on disk, found again by its content: a frozen extractor's features, or a trained one's pixels."""

import errno
import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from oddframe.cache.keys import cache_key, code_digest, library_version
from oddframe.cache.store import Lease, cache_folder, touch
from oddframe.model.extractor import FrozenExtractor
from oddframe.pipeline.analyzers import End, FeatureAnalyzer
from oddframe.pipeline.runner import Batchers, Runner
from oddframe.runtime.batching import Encoder, random_steps
from oddframe.types.errors import OddframeError, VideoError
from oddframe.types.events import Event
from oddframe.types.features import Features, FeatureSpec
from oddframe.types.frames import Break, Gap
from oddframe.types.notices import Notice
from oddframe.types.progress import Progress
from oddframe.video.inputs import ReadOptions
from oddframe.video.source import FileSource, Identity
from oddframe_registry.files import replacing

READING = "reading files"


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
        self._extractor, self._options = extractor, ReadOptions(fps, reuse=not pixels)
        self.lease = None if root else Lease()
        root = root or cache_folder("")
        self._encoder: Encoder | None = None
        self._features = extractor.features
        if not extractor.inputs.has_frames:
            self.folder = root / "features" / cache_key(extractor.key, extractor.code, fps)
        elif pixels:
            sampling = extractor.module.sampling
            self._features = FeatureSpec(dim=math.prod(sampling.step_shape), space="pixels")
            self._encoder = Encoder(_as_rows, sampling, self._features)
            self.folder = root / "pixels" / cache_key(_reading_code(), sampling.model_dump(), fps)
        else:
            self._encoder = extractor.encoder
            reading = [_reading_code(), extractor.encoder.sampling.model_dump(), fps]
            described = [extractor.key, self._features.model_dump(), *reading]
            self.folder = _generation(root / "features" / cache_key(*described), extractor.encoder)
        values = ("values", "u1" if pixels else "<f4", self._features.shape)
        self._row = np.dtype([("start_s", "<f8"), ("end_s", "<f8"), values])

    def load(
        self, durations_s: Mapping[Path, float | None], progress: Progress
    ) -> dict[Path, tuple[str, CachedVideo] | str]:
        """For each source, its fingerprint and its steps, extracted now if need be; or why there are none."""
        results, identities, sources = dict[Path, tuple[str, CachedVideo] | str](), {}, {}
        for count, (path, duration_s) in enumerate(durations_s.items(), start=1):
            try:
                source = self._extractor.inputs.open(path, self._options, duration_s)
                identities[path] = source.identity()
                sources[identities[path].digest] = source
            except VideoError as error:
                results[path] = str(error)
            progress(READING, count / len(durations_s))
        with caching():
            videos = self._fill(
                sources, partial(progress, "extracting features" if self._options.reuse else "decoding")
            )
        for path, (digest, fingerprint) in identities.items():
            results[path] = video if isinstance(video := videos[digest], str) else (fingerprint, video)
        return results

    def _fill(
        self, sources: Mapping[str, FileSource], progress: Callable[[float], None]
    ) -> dict[str, CachedVideo | str]:
        with self.lease.looking() if self.lease else nullcontext():
            results: dict[str, CachedVideo | str] = {entry: video for entry in sources if (video := self.find(entry))}
        missing = {source: entry for entry, source in sources.items() if entry not in results}

        def writers(source: FileSource, batchers: Batchers) -> list[_Writer]:
            path = self.folder / f"{missing[source]}.steps"
            return [_Writer(source, self._encoder, batchers, self._options, path, self._row)]

        for _, (writer,) in Runner().read(list(missing), writers, progress):
            results[writer.path.stem] = writer.error or self.written(writer.path.stem)
        return results

    def written(self, entry: str) -> CachedVideo | str:
        """An entry that has just been written, for which older ones are evicted."""
        video = self.find(entry)
        if video and self.lease:
            self.lease.wrote(video.size)
        return video or "its features did not reach this machine's cache"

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


class _Writer(FeatureAnalyzer):
    """Writes one source's entry. The index is written last, and marks the entry as whole."""

    def __init__(
        self,
        source: FileSource,
        encoder: Encoder | None,
        batchers: Batchers,
        options: ReadOptions,
        path: Path,
        row: np.dtype[Any],
    ) -> None:
        super().__init__(source, encoder, batchers, options)
        self.path, self._row, self._steps, self._gaps = path, row, 0, list[Event | Gap]()
        self.error: str | None = None
        self._open = ExitStack()

    @cached_property
    def _file(self) -> BinaryIO:
        return self._open.enter_context(replacing(self.path))

    def take(self, item: Features | Break | Notice | End) -> None:
        if isinstance(item, Features):
            rows = np.empty(len(item), self._row)
            rows["start_s"], rows["end_s"], rows["values"] = item.start_s, item.end_s, item.values
            self._file.write(rows.tobytes())
            self._steps += len(rows)
        elif isinstance(item, Notice) and item.over:
            self._gaps.append(item.about)
        elif isinstance(item, End):
            with suppress(VideoError), self._open:
                if item.error or (self._batcher and not self._batcher.intact):
                    self.error = item.error
                    raise VideoError(item.error)  # which discards the file
                self._file.flush()
                self._open.close()
                index = {"steps": self._steps, "gaps": list(map(vars, self._gaps)), "notes": self.source.notes}
                with replacing(self.path.with_suffix(".json")) as file:
                    file.write(json.dumps(index).encode())


def identify(path: Path, extractor: FrozenExtractor) -> Identity:
    """Raises `VideoError` if the source cannot be read."""
    return extractor.inputs.open(path, ReadOptions()).identity()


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
    return [
        *(code_digest(f"oddframe.{name}") for name in ("types", "video", "runtime", "pipeline.analyzers")),
        library_version("av"),
    ]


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
