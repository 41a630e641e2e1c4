"""The sink that gathers a scan's results and previews, and writes the page."""

import heapq
import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from oddframe import core
from oddframe_plugins.report.folder import Folder
from oddframe_plugins.report.previews import Excerpt, event_excerpts, near_misses, write_preview
from oddframe_plugins.report.rendering import described, rendered

log = logging.getLogger(__name__)

_FEWEST_MISSES = 4  # and one more for each minute of footage, so that they add little to a short scan too


class _Miss(NamedTuple):
    nearness: float
    number: int
    excerpt: Excerpt
    recording: core.Recording
    video: dict[str, Any]


class Report(core.Sink):
    """A page that opens from disk, to watch a scan's events in, try other thresholds and mark events for training."""

    class Config(core.Config):
        to: Path = Field(description="The folder to write index.html and its previews to.")
        overwrite: bool = Field(default=False, description="Replace an earlier report there. Other files stay.")
        size: int = Field(default=480, ge=64, le=1920, description="A preview's longer side, in pixels.")
        preview_s: float = Field(default=20, ge=1, description="Of a longer event, this much is previewed.")
        near_misses: int = Field(default=24, ge=0, description="The most previews of scores below the threshold.")

    config: Config

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._folder = Folder(config.to.absolute(), overwrite=config.overwrite)
        self._videos: list[dict[str, Any]] = []
        self._misses: list[_Miss] = []  # a heap of the nearest so far; only the last ones standing are encoded
        self._numbers = itertools.count()
        self._finished, self._closed = True, False

    def check_live(self) -> None:
        raise core.ConfigError(
            "a report is of files, not of live cameras; watch with --clips DIR, and then `scan DIR --report REVIEW`"
        )

    def begin(self, source: core.Source) -> None:
        if source.live:
            self.check_live()

    def end(self, source: core.Source, timeline: core.Timeline | None) -> None:
        if timeline is None:
            return
        names = source.labels.names
        scores = [timeline.label_scores.get(name, timeline.scores) for name in names]  # none if it was not read
        alarms = source.labels.alarms(np.stack(scores, axis=1))
        self._videos.append(video := described(source, timeline, alarms))
        if timeline.error or source.recording is None:
            return
        excerpts = event_excerpts(source, timeline, alarms, self.config.preview_s)
        for excerpt in excerpts:
            self._preview(source.recording, excerpt, video)
        for nearness, excerpt in itertools.islice(
            near_misses(source, timeline, alarms, excerpts), self.config.near_misses
        ):
            heapq.heappush(self._misses, _Miss(nearness, next(self._numbers), excerpt, source.recording, video))
            if len(self._misses) > self.config.near_misses and heapq.heappop(self._misses).excerpt is excerpt:
                break

    def __exit__(self, *failure: object) -> None:
        self._finished = not any(failure)
        self.close()

    def close(self) -> None:
        if self._closed:
            return
        self._closed, page = True, self._folder.page
        if page.exists() and all(video["error"] for video in self._videos):
            log.warning("nothing was examined, so the earlier report in %s was kept", self.config.to)
            self._folder.abandon()
        elif not self._videos:
            self._folder.abandon()
        else:
            try:
                if self._finished:  # whoever stopped the scan wants no more work
                    self._preview_misses()
            finally:
                with self._writing():
                    self._folder.publish(rendered(self._videos, finished=self._finished))
                log.info("the report is at %s", self.config.to / page.name)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"the report could not be written to {self.config.to}: {error.strerror}"
            raise core.OddframeError(problem) from error

    def _preview_misses(self) -> None:
        minutes = int(sum({video["path"]: video["duration"] for video in self._videos}.values()) / 60)
        in_order = sorted(
            heapq.nlargest(_FEWEST_MISSES + minutes, self._misses),
            key=lambda miss: (id(miss.recording), miss.excerpt.start_s),
        )
        for recording, own in itertools.groupby(in_order, key=lambda miss: miss.recording):
            try:
                for miss in own:
                    self._preview(recording, miss.excerpt, miss.video)
            finally:
                recording.close()

    def _preview(self, recording: core.Recording, excerpt: Excerpt, video: dict[str, Any]) -> None:
        stem = self._folder.previews / str(next(self._numbers))
        try:
            with self._writing():
                excerpt = write_preview(recording, excerpt, stem, self.config.size)
        except core.VideoError as error:
            log.warning("%s: the report has no preview at %.1f s: %s", video["name"], excerpt.peak_s, error)
        else:
            video["previews"].append(
                (excerpt.start_s, excerpt.end_s, excerpt.peak_s, f"{stem.parent.name}/{stem.name}")
            )
