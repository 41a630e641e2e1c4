"""The contract of a sink."""

import contextlib
import io
import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from oddframe.interfaces.sink import Sink
from oddframe.pipeline.delivery import deliver, open_sink
from oddframe.testing.promises import Options, require, write_clip
from oddframe.types.errors import ConfigError
from oddframe.types.events import Event
from oddframe.types.frames import Box, Gap, Skipped
from oddframe.types.labels import Labels
from oddframe.types.notices import Notice, Source
from oddframe.types.recipe import EventConfig
from oddframe.types.timeline import Timeline, found_in
from oddframe.video.clips.recordings import recording_of

_LABEL = '=<b>"día"/..'


def check_sink(name: str, options: Options = None) -> None:
    """It takes all that a scan or a watch can give, leaves the footage as it was, and prints nothing to stdout."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as printed:
        video = write_clip(Path(folder, "a video.mp4"), incident=True, seconds=4)
        before, scores = video.read_bytes(), np.array([0.1, 0.9], np.float32)
        found: list[Event | Gap] = [
            Event(1.0, 2.0, _LABEL, 0.9, Box(0.1, 0.2, 0.3, 0.4), "1"),
            Gap(2.0, 3.0, "damaged data"),
            Skipped(3.0, 4.0),
        ]
        timeline = Timeline(
            str(video),
            "model",
            times_s=np.array([[0.0, 1.0], [1.0, 2.0]]),
            scores=scores,
            label_scores={_LABEL: scores},
            **found_in(Notice(about, over) for about in found for over in (False, True)),
        )
        bare = Source(str(video), "model", Labels((_LABEL,)), {_LABEL: 0.5}, EventConfig(), video)
        with open_sink(name, **(options or {})) as sink, contextlib.closing(recording_of(video, None)) as recording:
            cases = {
                "a video": (replace(bare, recording=recording, started_at=datetime.now(UTC)), timeline),
                "a source with no pictures": (replace(bare), timeline),
                "a file that could not be read": (replace(bare), Timeline(str(video), "model", error="empty")),
            }
            for case, (source, result) in cases.items():
                try:
                    deliver(source, result, [sink])
                except Exception as error:
                    raise AssertionError(f"it must take {case}") from error
            try:
                _as_a_camera(
                    sink, replace(bare, name="gate", path=None, live=True, started_at=datetime.now(UTC)), timeline
                )
            except ConfigError:  # it says that it is only for files
                pass
            except Exception as error:
                raise AssertionError("it must take a camera, or raise core.ConfigError") from error
        require(video.read_bytes() == before, "it must not change the footage")
    require(not printed.getvalue(), "it must not print to stdout, which holds the command's results")


def _as_a_camera(sink: Sink, source: Source, timeline: Timeline) -> None:
    sink.begin(source)
    sink.scores(source, *timeline.runs())
    for about in (timeline.events[0], timeline.gaps[0]):
        for over in (False, True):
            sink.notice(source, Notice(about, over))
    sink.end(source, None)
