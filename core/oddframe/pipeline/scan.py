"""A scan of files: what an earlier run has kept, and for the rest the runner, here or on Ray; then the sinks."""

import logging
from array import array
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np

from oddframe.cache.keys import cache_key, code_digest
from oddframe.interfaces.sink import Sink
from oddframe.model.model import Model
from oddframe.pipeline.analyzers import End, EventAnalyzer
from oddframe.pipeline.cluster import PortableExtractor, Work, check_address, spread
from oddframe.pipeline.delivery import deliver, described_source
from oddframe.pipeline.results import Results
from oddframe.pipeline.runner import Batchers, Runner
from oddframe.pipeline.start_times import StartTimes
from oddframe.types.errors import ConfigError, VideoError
from oddframe.types.events import Scores
from oddframe.types.notices import Notice
from oddframe.types.progress import Progress, silent
from oddframe.types.timeline import Timeline, found_in
from oddframe.video.inputs import ReadOptions
from oddframe.video.regions import checked_regions
from oddframe.video.source import FileSource
from oddframe.video.streams import split_stream, stream_names

log = logging.getLogger(__name__)

Timelines = tuple[Timeline, ...]
"""One file's, from each model."""


class ScanOptions(TypedDict, total=False):
    fps: float | None
    threshold: float | None
    ignore: Iterable[Sequence[float]]
    quick: bool
    reuse: bool
    start_time: datetime | str | None
    out: str | Path | None
    ray: str | None
    sinks: Sequence[Sink]
    progress: Progress


def scan_files(
    models: Sequence[Model],
    names: Sequence[str],
    *,
    fps: float | None = None,
    threshold: float | None = None,
    ignore: Iterable[Sequence[float]] = (),
    quick: bool = False,
    reuse: bool = True,
    start_time: datetime | str | None = None,
    out: str | Path | None = None,
    ray: str | None = None,
    sinks: Sequence[Sink] = (),
    progress: Progress = silent,
    each_stream: bool = True,
) -> Generator[Timelines]:
    """In the order of `names`. Wrong options raise at once, not when the first result is asked for."""
    options = ReadOptions(fps, checked_regions(ignore), quick, reuse, keep_still=True)
    scan = Scan(models, [model.thresholds_with(threshold) for model in models], options)
    start_times = StartTimes(start_time, len(names))
    if ray is not None:
        check_address(ray)
    if out == "":  # an unset variable in a script
        raise ConfigError("the folder for results is an empty path")
    kept = [] if out is None else [Results(Path(out), *each) for each in scan.result_keys()]
    run = scan.here if ray is None else partial(scan.on_ray, ray)

    def timelines() -> Generator[Timelines]:
        streams: list[str] = []
        # Streams come last: to know of them sooner, every file would have to be opened twice.
        for stage, some in [("scanning", names), ("scanning streams", streams)]:
            with closing(scan.resumed(some, kept, partial(run, progress=partial(progress, stage)))) as results:
                for found in results:
                    if (first := found[0]).streams == 1:
                        yield scan.delivered(tuple(map(start_times.dated, found)), sinks)
                    elif each_stream:
                        streams += stream_names(first.source, first.streams)
                    else:
                        raise VideoError(f"{first.source}: {first.error}; `scan_all` gives a timeline for each")

    return timelines()


@dataclass(frozen=True)
class Scan:
    """Everything that decides a file's timelines, apart from the file."""

    models: Sequence[Model]
    thresholds: Sequence[Mapping[str, float]]
    options: ReadOptions

    def open(self, name: str) -> FileSource:
        return self.models[0].extractor.inputs.open(Path(name), self.options)

    def result_keys(self) -> Iterator[tuple[str, str]]:
        """Each model's name, and the key that its results are kept under."""
        for model, thresholds in zip(self.models, self.thresholds, strict=True):
            rules = model.recipe.model_dump(mode="json", include={"window", "events"})
            parts = [model.extractor.key, model.extractor.code, model.head.key()]
            yield model.name, cache_key(parts, code_digest("oddframe"), rules, vars(self.options), dict(thresholds))

    def here(self, names: Sequence[str], progress: Callable[[float], None]) -> Generator[tuple[int, Timelines]]:
        """Each name's index and timelines, as they finish."""

        def analyzers(source: FileSource, batchers: Batchers) -> list[_Recorder]:
            models = zip(self.models, self.thresholds, strict=True)
            return [_Recorder(source, model, thresholds, batchers, self.options) for model, thresholds in models]

        for index, recorders in Runner().read(list(map(self.open, names)), analyzers, progress):
            yield index, tuple(recorder.timeline(names[index]) for recorder in recorders)

    def on_ray(
        self, address: str, names: Sequence[str], progress: Callable[[float], None]
    ) -> Generator[tuple[int, Timelines]]:
        """As `here`, which each worker runs on a file at a time."""
        extractors = [PortableExtractor(model.extractor) for model in self.models]
        work = Work(
            partial(self._in_worker, extractors),
            lambda name, why: tuple(Timeline(name, model.name, error=why) for model in self.models),
            [package for model in self.models for package in model.packages],
            gpu=any(model.extractor.device != "cpu" for model in self.models),
        )
        sizes = [self.open(name).size for name in names]
        total, finished = sum(sizes), 0
        for index, found in spread(address, work, [str(Path(name).absolute()) for name in names]):
            progress((finished := finished + sizes[index]) / total)
            yield index, tuple(replace(timeline, source=names[index]) for timeline in found)

    def _in_worker(self, extractors: list[PortableExtractor], device: str) -> Callable[[str], Timelines]:
        models = [model.with_extractor(each.on(device)) for model, each in zip(self.models, extractors, strict=True)]
        return lambda name: dict(replace(self, models=models).here([name], lambda _: None))[0]

    def resumed(
        self,
        names: Sequence[str],
        kept: Sequence[Results],
        run: Callable[[Sequence[str]], Generator[tuple[int, Timelines]]],
    ) -> Generator[Timelines]:
        """In order, with `run` for those that not every model has kept. A failure is not kept, so is tried again."""
        paths: dict[int, list[Path]] = {}
        for index, name in enumerate(names if kept else ()):
            with suppress(OSError, VideoError):  # scanning it will say why
                # Before it is read: a file that grows meanwhile must not pass for done.
                paths[index] = [results.path(self.open(name)) for results in kept]
        done = {index for index, own in paths.items() if all(map(Results.has, kept, own, strict=True))}
        left = [index for index in range(len(names)) if index not in done]
        if done:
            log.info("%d of %d videos were done in an earlier run", len(done), len(names))

        early: dict[int, Timelines] = {}
        with closing(run([names[index] for index in left])) as running:
            for index, name in enumerate(names):
                if index in done:
                    early[index] = tuple(each.read(path, name) for each, path in zip(kept, paths[index], strict=True))
                while index not in early:
                    at, found = next(running)
                    for results, path, timeline in zip(kept, paths.get(left[at], ()), found, strict=False):
                        if not timeline.error:
                            results.keep(path, timeline)
                    early[left[at]] = found
                yield early.pop(index)
            if left:
                next(running, None)  # lets it finish

    def delivered(self, found: Timelines, sinks: Sequence[Sink]) -> Timelines:
        if sinks:
            media = self.open(name := found[0].source)
            (path, stream), recording = split_stream(media.path), media.recording()
            with closing(recording) if recording else nullcontext():
                for model, thresholds, timeline in zip(self.models, self.thresholds, found, strict=True):
                    source = described_source(name, media, model, thresholds, self.models, recording)
                    deliver(replace(source, path=path, stream=stream, started_at=timeline.started_at), timeline, sinks)
        return found


class _Recorder(EventAnalyzer):
    """Keeps a file's notices, and of each step only its times and scores."""

    def __init__(
        self,
        source: FileSource,
        model: Model,
        thresholds: Mapping[str, float],
        batchers: Batchers,
        options: ReadOptions,
    ) -> None:
        super().__init__(source, model, thresholds, batchers, options)
        self._times_s, self._values, self._notices = array("d"), array("f"), list[Notice]()
        self._end = End("it was not read to its end")

    def emit(self, result: Scores | Notice | End) -> None:
        if isinstance(result, Scores):
            self._times_s.frombytes(np.stack([result.start_s, result.end_s], axis=1).tobytes())
            self._values.frombytes(result.values.tobytes())
        elif isinstance(result, Notice):
            self._notices.append(result)
        else:
            self._end = result

    def timeline(self, name: str) -> Timeline:
        source, labels, end = self.source, self.model.head.labels, self._end
        if end.error:
            return Timeline(name, self.model.name, error=end.error, streams=end.streams, camera=source.camera)
        scores = np.array(self._values, np.float32).reshape(-1, len(labels.names))
        return Timeline(
            name,
            self.model.name,
            times_s=np.array(self._times_s).reshape(-1, 2),
            scores=labels.overall(scores),
            label_scores=dict(zip(labels.names, scores.T, strict=True)),
            notes=list(source.notes),
            ignored=self._options.ignore,
            started_at=source.started_at,
            low_rate_s=end.low_rate_s,
            camera=source.camera,
            **found_in(self._notices),
        )
