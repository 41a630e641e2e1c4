"""Putting a scan's timelines in order, from those that an earlier run kept and those that are found now."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from oddframe.detection.timeline import Timeline
from oddframe.errors import VideoError
from oddframe.runtime.cache import cache_key
from oddframe.storage.results import Results
from oddframe.storage.stamps import stamp_of
from oddframe.video.streams import split_stream

log = logging.getLogger(__name__)

Scan = Callable[[Sequence[str]], Iterator[tuple[int, Timeline]]]
"""Gives each name's index and timeline, in any order."""


def in_order(
    names: Sequence[str], scan: Scan, results: Results | None, files: Callable[[Path], list[Path]]
) -> Iterator[Timeline]:
    """`files` gives those that a source is read from. A failure is not kept, so the next run tries it again."""
    places: dict[int, Path] = {}
    kept: set[int] = set()
    if results:
        for index, name in enumerate(names):
            with suppress(OSError, VideoError):  # scanning it will say why
                # Before it is read: a file that grows meanwhile must not pass for done.
                stamp, (_, stream) = stamp_of(files(Path(name))), split_stream(Path(name))
                places[index] = results.path(name, stamp._replace(key=cache_key(stamp.key, stream)))
        kept = {index for index, place in places.items() if results.has(place)}
    left = [index for index in range(len(names)) if index not in kept]
    if kept:
        log.info("%d of %d videos were done in an earlier run", len(kept), len(names))

    found, early = scan([names[index] for index in left]), dict[int, Timeline]()
    for index, name in enumerate(names):
        while index not in kept and index not in early:
            at, timeline = next(found)
            if results and left[at] in places and not timeline.error:
                results.keep(places[left[at]], timeline)
            early[left[at]] = timeline
        yield results.read(places[index], name) if results and index in kept else early.pop(index)
    if left:
        next(found, None)  # lets it finish
