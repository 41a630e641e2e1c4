"""Names for clips that tell the source, the time and the label, and are safe on any disk and in any shell."""

import itertools
import re
import unicodedata
from pathlib import Path

from oddframe import core

_SOURCE_BYTES, _LABEL_BYTES = 90, 50


class Names:
    def __init__(self) -> None:
        self._first_with: dict[str, Path] = {}

    def stem(self, source: core.Source, event: core.Event) -> str:
        if time := source.time_at(event.start_s):
            when = f"{time:%Y-%m-%dT%H-%M-%S}"
        else:
            minutes, seconds = divmod(int(event.start_s), 60)
            when = f"{minutes // 60:02}h{minutes % 60:02}m{seconds:02}s"
        return f"{safe(self._of(source), _SOURCE_BYTES) or 'video'}_{when}_{safe(event.label, _LABEL_BYTES) or 'event'}"

    def _of(self, source: core.Source) -> str:
        if source.live:
            return re.sub(r"^\w+://([^/]*@)?", "", source.name)
        path = Path(source.path or source.name).absolute()
        # Recorders give each camera a folder, and the files in them the same names.
        name = path.stem if self._first_with.setdefault(path.stem, path) == path else f"{path.parent.name}-{path.stem}"
        return f"{name}-stream{source.stream}" if source.stream else name


def safe(text: str, most_bytes: int) -> str:
    """Letters and digits of any script, with hyphens for the rest. Of a long text, both ends."""
    runs = itertools.groupby(text, lambda letter: letter == "_" or unicodedata.category(letter)[0] in "LMN")
    data = "-".join("".join(run) for wanted, run in runs if wanted).encode()
    if len(data) > most_bytes:
        data = data[: most_bytes // 2] + b"-" + data[1 - (most_bytes + 1) // 2 :]
    return data.decode(errors="ignore")
