"""Dividing the extraction among the processes that have one cache folder."""

import uuid
from contextlib import suppress

from oddframe.detection.network import FrozenExtractor
from oddframe.errors import DataError
from oddframe.interfaces.dataset import Record
from oddframe.progress import Progress
from oddframe.runtime.cache import cache_folder
from oddframe.training.clips import load_clips
from oddframe.training.logs import quiet
from oddframe.training.team import Team


def extract_share(
    team: Team,
    records: list[Record],
    extractor: FrozenExtractor,
    *,
    fps: float | None,
    progress: Progress,
    pixels: bool,
) -> None:
    """Afterwards `load_clips` finds in the cache what any of them could read, and reports the rest once."""
    if team.size == 1:
        return
    peers = _sharing_the_cache(team)
    sources = set(sorted({record.source for record in records})[peers.index(team.rank) :: len(peers)])
    if sources and len(peers) > 1:
        with quiet(), suppress(DataError):
            own = [record for record in records if record.source in sources]
            load_clips(own, extractor, fps=fps, progress=progress, pixels=pixels)
    team.gather(None)


def _sharing_the_cache(team: Team) -> list[int]:
    """The ranks whose files this one can see. Neither a path nor a machine's name would tell."""
    folder = cache_folder("runs")
    own = folder / f"{uuid.uuid4().hex}.present"
    folder.mkdir(parents=True, exist_ok=True)
    own.touch()
    try:
        peers = [rank for rank, name in enumerate(team.gather(own.name)) if (folder / name).exists()]
        team.gather(None)  # all have looked
    finally:
        own.unlink(missing_ok=True)
    return peers
