"""Filling the cache with features ahead of training, here or on a cluster."""

import logging
import os
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from oddframe.cache.store import cache_folder, limit_bytes
from oddframe.data.feature_cache import READING, CachedVideo, FeatureCache, caching
from oddframe.data.records import read_records
from oddframe.model.extractor import FrozenExtractor
from oddframe.pipeline.cluster import PortableExtractor, Work, check_address, spread
from oddframe.types.errors import ConfigError, VideoError
from oddframe.types.features import Features
from oddframe.types.frames import Gap
from oddframe.types.progress import Progress
from oddframe.video.source import check_fps

log = logging.getLogger(__name__)

_AT_ONCE = 32  # files are read for their digests just before they are decoded, while the system still holds them


@dataclass(frozen=True)
class Extracted:
    """One video's features in the cache, or the `error` that kept them out."""

    source: str
    error: str | None = None
    _video: CachedVideo | None = field(default=None, repr=False)

    @property
    def steps(self) -> int:
        return self._video.steps if self._video else 0

    @property
    def gaps(self) -> list[Gap]:
        return self._video.gaps if self._video else []

    @property
    def notes(self) -> list[str]:
        return self._video.notes if self._video else []

    def read(self) -> Features:
        if self._video is None:
            raise VideoError(f"{self.source}: {self.error}")
        return self._video.read(range(self.steps))


def listed(paths: Iterable[str | Path]) -> Iterator[str | Path]:
    """With each CSV file and each NAME:ROOT replaced by its sources."""
    for path in paths:
        is_list = Path(path).suffix.lower() in (".csv", ".tsv", ".txt") and Path(path).is_file()
        if is_list or (":" in str(path) and not os.path.lexists(path)):
            yield from dict.fromkeys(record.source for record in read_records(path))
        else:
            yield path


def extract(
    extractor: FrozenExtractor, names: Sequence[str], *, fps: float | None, ray: str | None, progress: Progress
) -> Iterator[Extracted]:
    """As they finish. Wrong options raise at once."""
    check_fps(fps)
    if ray is not None:
        check_address(ray)
    if not (extractor.taught_by or extractor.cached_graph or extractor.module.pretrained):
        raise ConfigError(f'the extractor "{extractor.part.name}" has only random weights; train the model first')
    _ = extractor.encoder  # raises if it takes no video
    with caching():
        cache, report = FeatureCache(extractor, fps, pixels=False), partial(progress, "extracting features")
    if ray is None:
        return _extracted(_here(cache, names, report))
    prepare = partial(
        _in_worker, PortableExtractor(extractor), fps, cache_folder("").absolute(), cache.folder.absolute()
    )
    work = Work(prepare, lambda _, why: (None, why), [extractor.package], gpu=extractor.device != "cpu")
    return _extracted(_on_a_cluster(cache, work, names, ray, report))


def _extracted(found: Iterator[tuple[str, CachedVideo | str]]) -> Iterator[Extracted]:
    size = 0
    for name, video in found:
        size += 0 if isinstance(video, str) else video.size
        yield Extracted(name, video) if isinstance(video, str) else Extracted(name, None, video)
    if size > limit_bytes():
        log.warning(
            "these features take %.1f GB, which is above the cache's limit. All are there now, but the next run on "
            "other footage removes some, unless ODDFRAME_CACHE_GB is raised",
            size / 1e9,
        )


def _here(
    cache: FeatureCache, names: Sequence[str], progress: Callable[[float], None]
) -> Iterator[tuple[str, CachedVideo | str]]:
    def share(stage: str, done: float) -> None:
        progress((first + done * len(some) * (stage != READING)) / len(names))

    for first in range(0, len(names), _AT_ONCE):
        loaded = cache.load(dict.fromkeys(map(Path, some := names[first : first + _AT_ONCE])), share)
        yield from ((name, found if isinstance(found := loaded[Path(name)], str) else found[1]) for name in some)


def _on_a_cluster(
    cache: FeatureCache,
    work: Work[Path, tuple[str | None, str]],
    names: Sequence[str],
    address: str,
    progress: Callable[[float], None],
) -> Iterator[tuple[str, CachedVideo | str]]:
    """Workers write into this machine's cache, and say only under which entry, or why not."""
    for count, (index, (entry, why)) in enumerate(spread(address, work, [Path(name).absolute() for name in names]), 1):
        progress(count / len(names))
        yield names[index], cache.written(entry) if entry else why


def _in_worker(
    portable: PortableExtractor, fps: float | None, root: Path, folder: Path, device: str
) -> Callable[[Path], tuple[str | None, str]]:
    if not folder.is_dir():
        raise ConfigError(f"{platform.node()} cannot see the cache {root}; set ODDFRAME_CACHE to a shared folder")
    cache = FeatureCache(portable.on(device), fps, pixels=False, root=root)
    if cache.folder != folder:
        raise ConfigError(
            f"{platform.node()} would cache other features than this machine reads; "
            "--precision float32 makes all machines agree"
        )

    def one(path: Path) -> tuple[str | None, str]:
        ((_, video),) = _here(cache, [str(path)], lambda _: None)
        return (None, video) if isinstance(video, str) else (video.path.stem, "")

    return one
