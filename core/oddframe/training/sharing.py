"""Dividing the extraction among the processes that have one cache folder."""

import uuid
from contextlib import suppress
from functools import partial

from oddframe.cache.store import cache_folder
from oddframe.data.clips import Clip, load_clips
from oddframe.data.feature_cache import caching
from oddframe.interfaces.dataset import Record
from oddframe.model.extractor import FrozenExtractor
from oddframe.runtime.distributed import DistributedContext
from oddframe.training.logs import quiet
from oddframe.types.errors import DataError
from oddframe.types.progress import Progress


def load_together(
    team: DistributedContext,
    records: list[Record],
    extractor: FrozenExtractor,
    *,
    fps: float | None,
    progress: Progress,
    pixels: bool,
) -> tuple[list[Clip], dict[str, str]]:
    """As `load_clips`. Each first extracts a share, and then finds the rest in the cache."""
    load = partial(load_clips, extractor=extractor, fps=fps, progress=progress, pixels=pixels)
    if team.size == 1:
        return load(records)
    peers, held = _sharing_the_cache(team), []  # while clips are held, the cache's limit spares their steps
    sources = set(sorted({record.source for record in records})[peers.index(team.rank) :: len(peers)])
    if sources and len(peers) > 1:
        with quiet(), suppress(DataError):  # whatever is wrong is said once, of all the data, below
            held.append(load([record for record in records if record.source in sources]))
    team.gather(None)
    return load(records)


def _sharing_the_cache(team: DistributedContext) -> list[int]:
    """The ranks whose files this one can see. Neither a path nor a machine's name would tell."""
    folder = cache_folder("runs")
    own = folder / f"{uuid.uuid4().hex}.present"
    with caching():
        folder.mkdir(parents=True, exist_ok=True)
        own.touch()
    try:
        peers = [rank for rank, name in enumerate(team.gather(own.name)) if (folder / name).exists()]
        team.gather(None)  # all have looked
    finally:
        own.unlink(missing_ok=True)
    return peers
