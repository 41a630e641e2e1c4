"""A frozen extractor's features on disk, found again by the video's content and the extractor's settings."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddframe.errors import VideoError
from oddframe.interfaces.features import Features
from oddframe.runtime.cache import cache_folder, cache_key, replacing
from oddframe.runtime.fingerprints import code_digest
from oddframe.runtime.pipeline import Encoder, Ended, Item, encode_sources, random_steps
from oddframe.video.container import as_video_error, check_file
from oddframe.video.frames import Gap
from oddframe.video.listing import pictures_in
from oddframe_registry.checksums import file_sha256


def content_digest(source: Path) -> str:
    """The same for a copy under another name. Frames' names count, since they give the order and the times."""
    with as_video_error():
        if not source.is_dir():
            check_file(source)
            return file_sha256(source)
        frames = [(picture.name, picture.is_file() and file_sha256(picture)) for picture in pictures_in(source)]
    return hashlib.sha256(json.dumps(frames).encode()).hexdigest()


@dataclass(frozen=True)
class CachedVideo:
    """One source's steps, as rows in a file. They are read as they are needed, never all at once."""

    path: Path
    row: np.dtype[Any]
    space: str
    steps: int
    gaps: list[Gap]
    notes: list[str]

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
    def __init__(self, encoder: Encoder, settings_key: str, fps: float | None) -> None:
        self._encoder, self._fps = encoder, fps
        self._row = np.dtype([("start_s", "<f8"), ("end_s", "<f8"), ("values", "<f4", encoder.features.shape)])
        reading = [code_digest("oddframe.video"), encoder.sampling.model_dump(), fps]
        described = [settings_key, encoder.features.model_dump(), *reading]
        self.folder = self._generation(cache_folder("features") / cache_key(*described))

    def _generation(self, parent: Path) -> Path:
        """The folder whose extractor answered a fixed probe as this one does.

        Equal settings do not promise equal features: code gets edited, and devices differ in precision.
        """
        probe = self._encoder.run(random_steps(self._encoder.sampling, 1)).ravel()
        for path in sorted(parent.glob("*/probe")):
            known = np.fromfile(path, np.float32)
            if known.shape == probe.shape and np.abs(known - probe).max() <= 1e-4 * np.abs(probe).max():
                return path.parent
        folder = parent / hashlib.sha256(probe.tobytes()).hexdigest()[:16]
        with replacing(folder / "probe") as file:
            file.write(probe.tobytes())
        return folder

    def fill(self, sources: Mapping[str, Path], progress: Callable[[float], None]) -> dict[str, CachedVideo | str]:
        """For each content digest, its features, extracted now if need be, or why there are none."""
        results: dict[str, CachedVideo | str] = {}
        for digest in sources:
            if video := self._find(digest):
                results[digest] = video
        missing = [digest for digest in sources if digest not in results]
        items = encode_sources([sources[digest] for digest in missing], self._encoder, fps=self._fps, progress=progress)
        for digest in missing:
            try:
                results[digest] = self._store(digest, items)
            except VideoError as error:
                results[digest] = str(error)
        next(items, None)  # lets the pipeline finish
        return results

    def _find(self, digest: str) -> CachedVideo | None:
        path = self.folder / f"{digest}.steps"
        try:
            index = json.loads(path.with_suffix(".json").read_bytes())
            whole = path.stat().st_size == index["steps"] * self._row.itemsize
        except (OSError, ValueError):
            return None
        gaps = [Gap(**gap) for gap in index["gaps"]]
        space = self._encoder.features.space
        return CachedVideo(path, self._row, space, index["steps"], gaps, index["notes"]) if whole else None

    def _store(self, digest: str, items: Iterator[Item]) -> CachedVideo:
        """Take one source's items. The index is written last, and marks the entry as whole."""
        path, steps, gaps = self.folder / f"{digest}.steps", 0, []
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
        return CachedVideo(path, self._row, self._encoder.features.space, steps, gaps, list(item.notes))
