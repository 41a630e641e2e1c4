"""A trained model, ready to examine sources: what scans of files and watches of cameras share."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from oddframe.cache.keys import cache_key, code_digest
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.head import Head
from oddframe.pipeline.analyzers import SourceTracker
from oddframe.pipeline.runner import Ended, Item
from oddframe.types.errors import ConfigError
from oddframe.types.events import Event, Scores
from oddframe.types.features import Features
from oddframe.types.frames import Gap, Skipped
from oddframe.types.notices import Source
from oddframe.types.recipe import Recipe, WindowConfig
from oddframe.types.recording import Recording
from oddframe.types.timeline import Timeline
from oddframe.video.inputs import ReadOptions
from oddframe.video.streams import split_stream

_FILE_HOP = 30  # steps; longer windows repeat less, but are slower to copy


@dataclass(frozen=True)
class Scanner:
    model: str
    recipe: Recipe
    extractor: FrozenExtractor
    head: Head
    own_thresholds: Mapping[str, float]

    def thresholds(self, threshold: float | None) -> dict[str, float]:
        """The model's, or this one for every label."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise ConfigError(f"the threshold is {threshold:g}; it must be between 0 and 1")
        return {label: own if threshold is None else threshold for label, own in self.own_thresholds.items()}

    def key(self, reading: ReadOptions, thresholds: Mapping[str, float]) -> str:
        """Stands for everything that decides a timeline, apart from its video."""
        rules = self.recipe.model_dump(mode="json", include={"window", "events"})
        code = [code_digest("oddframe.video"), code_digest("oddframe.pipeline"), self.extractor.code]
        return cache_key(self.extractor.key, code, self.head.key(), rules, vars(reading), dict(thresholds))

    def files(self, source: Path) -> list[Path]:
        return self.extractor.reader.files(source) if self.extractor.reader else [split_stream(source)[0]]

    def trackers(self, thresholds: Mapping[str, float], *, live: bool = False) -> Callable[[], SourceTracker]:
        """Makes one for each source.

        A head of limited reach gives the same scores in any window that leaves it that reach. So files get long
        windows, which repeat the least work, and cameras short ones, which wait for the fewest steps.
        """
        (scorer, reach), window = self.head.scorer(), self.recipe.window
        if any_length := reach is not None and (window.steps - window.hop) // 2 >= reach:
            hop = 1 if live else _FILE_HOP
            window = WindowConfig.model_construct(steps=2 * (reach or 0) + hop, hop=hop)
        labels, rule = self.head.labels, self.recipe.events
        return lambda: SourceTracker(scorer, window, labels, thresholds, rule, any_length=any_length, eager=live)

    def source(
        self,
        name: str,
        thresholds: Mapping[str, float],
        *,
        path: Path | None = None,
        recording: Recording | None = None,
        started_at: datetime | None = None,
    ) -> Source:
        file, stream = split_stream(path) if path else (None, None)
        labels, rule = self.head.labels, self.recipe.events
        return Source(name, self.model, labels, thresholds, rule, file, recording, started_at, stream)

    def timelines(
        self,
        names: Sequence[str],
        reading: ReadOptions,
        thresholds: Mapping[str, float],
        progress: Callable[[float], None],
    ) -> Iterator[Timeline]:
        new_tracker = self.trackers(thresholds)
        items = self.extractor.extract([(Path(name), None) for name in names], reading, progress)
        for name in names:
            yield self._timeline(name, items, new_tracker(), reading)
        next(items, None)  # lets the pipeline finish

    def _timeline(self, name: str, items: Iterator[Item], tracker: SourceTracker, reading: ReadOptions) -> Timeline:
        """Takes one source's items, and keeps of them only each step's times and scores."""
        times_s, values, labels = array("d"), array("f"), self.head.labels
        events: list[Event] = []
        gaps: list[Gap] = []
        for item in items:
            if isinstance(item, Ended) and item.error:
                return Timeline(name, self.model, error=item.error, streams=item.streams)
            for found in tracker.push(item) if isinstance(item, Features) else tracker.flush():
                if isinstance(found, Scores):
                    times_s.frombytes(np.stack([found.start_s, found.end_s], axis=1).tobytes())
                    values.frombytes(found.values.tobytes())
                elif found.over and isinstance(found.about, Event):
                    events.append(found.about)
            if isinstance(item, Ended):
                break
            if isinstance(item, Gap):
                gaps.append(item)
        assert isinstance(item, Ended)
        scores = np.array(values, np.float32).reshape(-1, len(labels.names))
        return Timeline(
            name,
            self.model,
            events=sorted(events),
            gaps=[gap for gap in gaps if not isinstance(gap, Skipped)],
            times_s=np.array(times_s).reshape(-1, 2),
            scores=labels.overall(scores),
            label_scores=dict(zip(labels.names, scores.T, strict=True)),
            notes=list(item.notes),
            skipped=[gap for gap in gaps if isinstance(gap, Skipped)],
            ignored=reading.ignore,
            started_at=item.started_at,
            low_rate_s=item.low_rate_s,
        )
