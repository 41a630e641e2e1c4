"""The analyzers that run a model on one source.

frames -> steps -> Extractor -> features -> windows -> TemporalHead -> scores -> events
'------- FeatureAnalyzer ------'  '--------------- EventAnalyzer adds ---------------'
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import av

from oddframe.cache.keys import cache_key
from oddframe.model.model import Model
from oddframe.model.windows import Window, Windower, score_windows
from oddframe.pipeline.events import EventTracker
from oddframe.pipeline.runner import Batchers
from oddframe.runtime.batching import Encoder, Lane
from oddframe.types.events import Event, Scores
from oddframe.types.features import Features
from oddframe.types.frames import Break, Frame, Gap, Skipped
from oddframe.types.notices import Notice
from oddframe.types.recipe import WindowConfig
from oddframe.video.inputs import ReadOptions
from oddframe.video.low_rate import Coverage, LowRateFilter
from oddframe.video.sampling import Step, StepSampler
from oddframe.video.source import Item, MediaSource
from oddframe.video.streams import SeveralStreamsError

_FILE_HOP = 30  # steps; longer windows repeat less, but are slower to copy
_ID_LENGTH = 20


@dataclass(frozen=True)
class End:
    """Follows all of a source's results. The fields are those of a `Timeline`."""

    error: str | None = None
    streams: int = 1
    low_rate_s: tuple[tuple[float, float], ...] = ()


class FeatureAnalyzer(Lane):
    """Samples frames at the extractor's rate and size. A subclass's `take` gets their features, on another thread.

    Footage that the extractor cannot use becomes a gap. A source with no frames needs no `encoder`.
    """

    def __init__(self, source: MediaSource, encoder: Encoder | None, batchers: Batchers, options: ReadOptions) -> None:
        self.source, self._encoder, self._options = source, encoder, options
        self._batcher = encoder and batchers(encoder)
        self._sampler: LowRateFilter | None = None
        self._coverage, self._failure = Coverage(), ""
        self._gap: Gap | None = None  # one of its own, which is still growing
        self._unsampled: Gap | None = None  # the footage that the sampler holds

    def push(self, item: Item) -> None:
        if isinstance(item, Frame):
            if self._sampler is None:
                assert self._encoder
                steps = StepSampler(self._encoder.sampling, ignore=self._options.ignore, reuse=self._options.reuse)
                self._sampler = LowRateFilter(steps)
            self._unsampled = Gap((self._unsampled or item).start_s, item.end_s, "")
            self._sample(self._sampler.push(item))
        elif isinstance(item, Gap):
            self._interrupt(in_phase=isinstance(item, Skipped))
            self._put(Notice(item, over=False))
            self._put(Notice(item, over=True))
        elif isinstance(item, Break):
            self._interrupt()
        else:
            self._put(item)

    def finish(self, error: BaseException | None) -> None:
        self._interrupt()
        coverage, problem = self._coverage, error and (str(error) or repr(error))
        if not (coverage.steps if self._options.keep_still else coverage.smooth):
            problem = problem or coverage.reason or (None if coverage.steps else self._failure)
        streams = error.count if isinstance(error, SeveralStreamsError) else 1
        self._put(End(problem or None, streams, coverage.low_rate_s))

    def _put(self, item: Step | Features | Break | Notice | End) -> None:
        if self._batcher:
            self._batcher.put(self, item)
        else:
            self.take(item)

    def _interrupt(self, *, in_phase: bool = False) -> None:
        if self._sampler:
            self._sample(self._sampler.flush(in_phase=in_phase))
        self._unsampled = None
        self._end_gap()
        self._put(Break())

    def _sample(self, items: Iterator[Step | Gap]) -> None:
        try:
            for item in items:
                self._coverage.count(item)
                self._pass_on(item)
        except av.FFmpegError as error:
            assert self._unsampled
            self._sampler, self._failure = None, f"the pictures could not be converted: {error.strerror}"
            self._pass_on(replace(self._unsampled, reason=self._failure))

    def _pass_on(self, item: Step | Gap) -> None:
        """The pieces of a gap are joined."""
        self._unsampled = self._unsampled and Gap(item.end_s, self._unsampled.end_s, "")
        if isinstance(item, Step):
            self._end_gap()
            self._put(item)
            return
        if not (self._gap and self._gap.reason == item.reason):
            self._end_gap()
            self._put(Break())
            self._put(Notice(item, over=False))
        self._gap = replace(self._gap or item, end_s=item.end_s)

    def _end_gap(self) -> None:
        if self._gap:
            self._put(Notice(self._gap, over=True))
            self._gap = None


class EventAnalyzer(FeatureAnalyzer):
    """A whole model. It holds one window of features, and gives each result to a subclass's `emit` at once."""

    def __init__(
        self,
        source: MediaSource,
        model: Model,
        thresholds: Mapping[str, float],
        batchers: Batchers,
        options: ReadOptions,
    ) -> None:
        super().__init__(source, model.extractor.encoder if source.has_frames else None, batchers, options)
        self.model = model
        (self._scorer, reach), window = model.head.scorer(), model.recipe.window
        self._padded_steps: int | None = window.steps
        # A head with a limited receptive field gives the same scores in any window that covers it. So files get long
        # windows, which repeat the least work, and cameras short ones, which wait for the fewest steps.
        if reach is not None and (window.steps - window.hop) // 2 >= reach:
            hop = 1 if source.live else _FILE_HOP
            window, self._padded_steps = WindowConfig.model_construct(steps=2 * reach + hop, hop=hop), None
        self._windower, self._begun = Windower(window, eager=source.live), list[Event]()
        self._events = EventTracker(model.head.labels, thresholds, model.recipe.events, begun=self._begun.append)

    def emit(self, result: Scores | Notice | End) -> None:
        raise NotImplementedError

    def take(self, item: Features | Break | Notice | End) -> None:
        if isinstance(item, Features):
            self._score(self._windower.push(item))
        elif isinstance(item, Break):
            try:
                self._score(self._windower.flush())
            finally:  # so that no event is left open, whatever the head does
                self._announce(self._events.flush())
        else:
            self.emit(item)

    def _score(self, windows: Iterable[Window]) -> None:
        for scores in score_windows(list(windows), self._scorer, self._padded_steps, len(self.model.head.labels.names)):
            self.emit(scores)
            self._announce(self._events.push(scores))

    def _announce(self, ended: Iterator[Event]) -> None:
        """Iterating over `ended` also fills `_begun`, and a start must go before its end."""
        for event in ended:
            self._announce_starts()
            self._notify(event, over=True)
        self._announce_starts()

    def _announce_starts(self) -> None:
        while self._begun:
            self._notify(self._begun.pop(0), over=False)

    def _notify(self, event: Event, *, over: bool) -> None:
        self.emit(Notice(identified(event, self._source_id, self.source.camera), over))

    @cached_property
    def _source_id(self) -> str:
        return source_id(self.source, self.model)


def source_id(source: MediaSource, model: Model) -> str:
    return cache_key(source.id, model.id)


def identified(event: Event, source_id: str, camera: str) -> Event:
    """With its id, which leaves out its end and its score: they change while it lasts."""
    return replace(event, id=cache_key(source_id, event.label, round(event.start_s, 3))[:_ID_LENGTH], camera=camera)
