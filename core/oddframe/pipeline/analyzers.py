"""One source's state machine: features and gaps in; scores, event starts and event ends out."""

from collections.abc import Iterable, Iterator, Mapping

from oddframe.model.windows import Scorer, Window, Windower, score_windows
from oddframe.pipeline.events import EventTracker
from oddframe.types.events import Event, Scores
from oddframe.types.features import Features
from oddframe.types.labels import Labels
from oddframe.types.notices import Notice
from oddframe.types.recipe import EventConfig, WindowConfig


class SourceTracker:
    """Holds one window of features. Push them; flush at a gap or the end.

    With `any_length`, the scorer takes windows that are not padded to the full length.
    """

    def __init__(
        self,
        scorer: Scorer,
        window: WindowConfig,
        labels: Labels,
        thresholds: Mapping[str, float],
        rule: EventConfig,
        *,
        any_length: bool = False,
        eager: bool = False,
    ) -> None:
        self._scorer, self._labels = scorer, len(labels.names)
        self._steps = None if any_length else window.steps
        self._windower = Windower(window, eager=eager)
        self._begun: list[Event] = []
        self._events = EventTracker(labels, thresholds, rule, begun=self._begun.append)

    def push(self, features: Features) -> Iterator[Scores | Notice]:
        return self._scored(self._windower.push(features))

    def flush(self) -> Iterator[Scores | Notice]:
        yield from self._scored(self._windower.flush())
        yield from self._notices(self._events.flush())

    def _scored(self, windows: Iterable[Window]) -> Iterator[Scores | Notice]:
        for scores in score_windows(list(windows), self._scorer, self._steps, self._labels):
            yield scores
            yield from self._notices(self._events.push(scores))

    def _notices(self, ended: Iterator[Event]) -> Iterator[Notice]:
        while True:
            event = next(ended, None)
            yield from [Notice(begun, over=False) for begun in self._begun]
            self._begun.clear()
            if event is None:
                return
            yield Notice(event, over=True)
