"""A folder of finished scans: for each video, what `scan --json` prints, and every step's score beside it."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from oddframe.cache.keys import cache_key, stamp_of
from oddframe.pipeline.analyzers import identified
from oddframe.types.errors import ConfigError, DataError, OddframeError
from oddframe.types.events import Event
from oddframe.types.frames import Box, Gap, Skipped
from oddframe.types.notices import Notice
from oddframe.types.timeline import Timeline, found_in
from oddframe.video.finder import OUTPUT_MARK
from oddframe.video.source import FileSource
from oddframe_registry.files import replacing

_FORMAT = 2
_KINDS: dict[str, type[Event | Gap]] = {"event": Event, "gap": Gap, "skipped": Skipped}
_NAME_BYTES = 80
_SCAN_KEY, _VIDEO_KEY = 12, 20  # hexadecimal digits


class Results:
    """The part of `folder` for one model and one set of options, which `key` stands for.

    A result is named for the state of its video, so none is ever replaced by that of other footage.
    """

    def __init__(self, folder: Path, model: str, key: str) -> None:
        self._folder = folder / f"scan-{key[:_SCAN_KEY]}"
        self._model = model
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / OUTPUT_MARK).touch()
        except OSError as error:
            raise ConfigError(f"results cannot be kept in {folder}: {error.strerror}") from error

    def path(self, source: FileSource) -> Path:
        key = cache_key(stamp_of(source.files()).key, source.camera)
        name = re.sub(r"[^\w-]+", "_", source.path.resolve().name).encode()[:_NAME_BYTES].decode(errors="ignore")
        return self._folder / f"{name}-{key[:_VIDEO_KEY]}.json"

    def has(self, path: Path) -> bool:
        try:
            _read(path, mapped=True)
        except DataError:  # absent, or damaged
            return False
        return True

    def read(self, path: Path, source: str) -> Timeline:
        """Under the names that this scan uses."""
        return _read(path, source=source, model=self._model)

    def keep(self, path: Path, timeline: Timeline) -> None:
        """The JSON is written last, and marks the result as whole."""
        stored = {"format": _FORMAT, **timeline.to_dict(), "labels": list(timeline.label_scores)}
        stored["notices"] = [[type(it.about).__name__.lower(), it.over, vars(it.about)] for it in timeline.notices]
        steps = np.column_stack([timeline.times_s, timeline.scores, *timeline.label_scores.values()])
        try:
            with replacing(path.with_suffix(".npy"), sync=True) as file:
                np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(steps))
                file.write(steps.data)  # `np.save` would not say why a write failed
            with replacing(path) as file:
                file.write(json.dumps(stored).encode() + b"\n")
        except OSError as error:
            raise OddframeError(
                f"the result of {timeline.source} could not be written to {self._folder}: {error.strerror}. "
                "Those before it are whole, and the same command goes on from there"
            ) from error


def read_scans(folder: str | Path) -> Iterator[Timeline]:
    """Every result that scans have kept in `folder`, of any model, and of videos that have since changed or gone."""
    try:  # `glob` would pass over a folder that cannot be read
        scans = [each for each in Path(folder).iterdir() if each.name.startswith("scan-") and not each.is_file()]
        return map(_read, sorted(file for scan in scans for file in scan.iterdir() if file.suffix == ".json"))
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and Path(error.filename) == Path(folder):
            raise DataError(f"there is no folder of results at {folder}") from error
        raise DataError(f"the results in {error.filename} could not be read: {error.strerror}") from error


def _read(path: Path, *, mapped: bool = False, **names: str) -> Timeline:
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes()) | names
        if stored["format"] == 1:
            stored |= _from_format_1(stored, path)
        elif stored["format"] != _FORMAT:
            raise DataError(f"{path} has format {stored['format']}, which needs a later oddframe")
        steps = np.load(path.with_suffix(".npy"), mmap_mode="r" if mapped else None)
        overall, *scores = steps[: 1 if mapped else None, 2:].T.astype(np.float32, order="C")
        return Timeline(
            stored["source"],
            stored["model"],
            times_s=steps[:, :2],
            scores=overall,
            label_scores=dict(zip(stored["labels"], scores, strict=True)),
            notes=stored["notes"],
            ignored=tuple(map(Box._make, stored.get("ignored", ()))),
            started_at=datetime.fromisoformat(stored["start_time"]) if "start_time" in stored else None,
            camera=stored["camera"],
            **found_in(Notice(_about(kind, fields), over) for kind, over, fields in stored["notices"]),
        )
    except (OSError, EOFError, ValueError, LookupError, TypeError) as error:
        raise DataError(f"{path} is not a whole result of a scan: {error}") from error


def _about(kind: str, fields: dict[str, Any]) -> Event | Gap:
    if fields.get("box"):
        fields = fields | {"box": Box(*fields["box"])}
    return _KINDS[kind](**fields)


def _from_format_1(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    """It has no notices, cameras or ids. The footage may be gone, so ids come from the kept file's name."""
    camera, exact = Path(stored["source"]).stem, stored["exact"]
    events = [vars(identified(Event(**each), path.parent.name + path.stem, camera)) for each in exact["events"]]
    found = {"event": events, "gap": exact["gaps"], "skipped": exact["skipped"]}
    notices = [(kind, over, fields) for kind, own in found.items() for fields in own for over in (False, True)]
    return {"camera": camera, "notices": sorted(notices, key=lambda notice: notice[2]["start_s"])}
