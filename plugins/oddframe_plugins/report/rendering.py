"""The page: one file that holds its style, its script and every score."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from datetime import UTC
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray

from oddframe import core
from oddframe_plugins.report.folder import SIGNATURE

# Browsers refuse modules from file://, so these are joined into one script. Each uses only those before it.
_SCRIPTS = ["text", "videos", "events", "marks", "csv", "timeline", "lists", "player", "exporting", "review"]


def described(source: core.Source, timeline: core.Timeline, alarms: NDArray[np.float32]) -> dict[str, Any]:
    """A video as the script reads it. Scores keep every bit, so that the slider finds exactly what a scan does."""
    path = Path(source.path or source.name).absolute()
    if source.stream:
        # `train` takes this name. A browser finds no such file, where it would have played the first stream for any.
        path = path.with_name(f"{path.name}#{source.stream}")
    runs = timeline.runs()
    edges_s = np.concatenate([np.empty(0), *(np.append(run.start_s, run.end_s[-1]) for run in runs)])
    arrays = {"edges": edges_s.astype("<f8").tobytes(), "alarms": alarms.T.astype("<f4").tobytes()}
    identity = hashlib.sha256(ascii((str(path), source.labels.names)).encode() + arrays["edges"] + arrays["alarms"])
    started_at = source.started_at
    return {
        "id": identity.hexdigest()[:16],
        "name": f"{source.name} ({source.model})" if len(source.models) > 1 else source.name,
        "path": path.as_posix(),
        "url": path.as_uri() if source.recording else None,
        "model": source.model,
        "error": timeline.error,
        "notes": timeline.notes,
        "ignored": timeline.ignored,
        "duration": timeline.duration_s or 0,
        # The page shows the clock of the recording, not that of its reader.
        "clock": started_at and started_at.replace(tzinfo=UTC).timestamp(),
        "zone": started_at and started_at.tzname(),
        "labels": source.labels.names,
        "thresholds": [source.thresholds[label] for label in source.labels.names],
        "rule": source.rule.model_dump(),
        "gaps": [(gap.start_s, gap.end_s, gap.reason) for gap in timeline.gaps],
        "skipped": [(gap.start_s, gap.end_s) for gap in timeline.skipped],
        "boxes": [(event.start_s, event.end_s, event.label, event.box) for event in timeline.events if event.box],
        "runs": [len(run.start_s) for run in runs],
        "previews": [],
    } | {name: base64.b64encode(data).decode() for name, data in arrays.items()}


def rendered(videos: Sequence[dict[str, Any]], *, finished: bool) -> Iterator[str]:
    def read(name: str) -> str:
        return (resources.files(__package__) / "page" / name).read_text(encoding="utf-8")

    script = '"use strict";\n' + "\n".join(read(f"{name}.js") for name in _SCRIPTS)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(read("index.html")).generate(
        signature=SIGNATURE,
        style=read("style.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        videos=videos,
        finished=finished,
    )
