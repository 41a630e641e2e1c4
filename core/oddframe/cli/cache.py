"""`oddframe cache`."""

from typing import Annotated

import typer

from oddframe.cli.terminal import say
from oddframe.cli.text import printable, table


def cache(clear: Annotated[bool, typer.Option("--clear", help="Remove all that no run is using.")] = False) -> None:
    """Show what the cache holds, or clear it."""
    from oddframe.cache import store as room
    from oddframe.cache.store import cache_folder

    limit = room.limit_bytes()
    if clear and room.trim(0):
        say("note: what is left is in use by a run, or could not be removed")
    entries = room.entries()
    sizes = {kind: [entry.size for entry in entries if entry.kind == kind] for kind in room.KINDS}
    print(printable(str(cache_folder(""))))
    print(table([("KIND", "ENTRIES", "SIZE"), *((kind, len(each), _size(sum(each))) for kind, each in sizes.items())]))
    print(f"{_size(sum(entry.size for entry in entries))} in all; the limit is {_size(limit)} (ODDFRAME_CACHE_GB)")


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
