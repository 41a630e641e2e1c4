"""From scores to events."""

from collections.abc import Callable, Iterator, Mapping

from oddframe.types.events import Event, Scores
from oddframe.types.frames import Box
from oddframe.types.labels import Labels
from oddframe.types.recipe import EventConfig

_SLACK_S = 1e-6


class EventTracker:
    """Gives each event as soon as it is over. Push scores; flush at a gap or the end, which no event spans.

    Steps that reach a lower level, `hysteresis` times the threshold, form runs. A run counts if one of its steps
    reaches the threshold itself. Such runs merge, and the result is an event if it is long enough.
    `begun` is given each event as it is so far, as soon as it is sure to be one.
    """

    def __init__(
        self,
        labels: Labels,
        thresholds: Mapping[str, float],
        config: EventConfig,
        *,
        begun: Callable[[Event], None] = lambda _: None,
    ) -> None:
        self._labels = labels
        self._each = [_OneLabel(name, thresholds[name], config, begun) for name in labels.names]
        self._first_s: float | None = None
        self._last_s = 0.0

    def push(self, scores: Scores) -> Iterator[Event]:
        starts_s, ends_s = scores.start_s.tolist(), scores.end_s.tolist()
        boxes = [None] * len(starts_s) if scores.boxes is None else list(map(Box._make, scores.boxes.tolist()))
        self._first_s, self._last_s = starts_s[0] if self._first_s is None else self._first_s, ends_s[-1]
        for label, values in zip(self._each, self._labels.alarms(scores.values).T.tolist(), strict=True):
            for step in zip(starts_s, ends_s, values, boxes, strict=True):
                if event := label.push(*step):
                    yield event

    def flush(self) -> Iterator[Event]:
        footage_s, self._first_s = self._last_s - (self._first_s or 0), None
        yield from filter(None, [label.close(footage_s) for label in self._each])


class _OneLabel:
    def __init__(self, name: str, threshold: float, config: EventConfig, begun: Callable[[Event], None]) -> None:
        self._name, self._high, self._low, self._config = name, threshold, config.hysteresis * threshold, config
        self._run_start_s: float | None = None  # of the steps at the lower level that lead up to now
        self._event: Event | None = None
        self._begun, self._sure = begun, False

    def push(self, start_s: float, end_s: float, score: float, box: Box | None) -> Event | None:
        event = self._event
        if score < self._low:
            self._run_start_s = None
            return self.close() if event and end_s - event.end_s > self._config.merge_s + _SLACK_S else None
        if self._run_start_s is None:
            self._run_start_s = start_s
        if score >= self._high:
            event = event or Event(self._run_start_s, end_s, self._name, score)
            box = event.box.union(box) if event.box and box else box
            self._event = Event(event.start_s, end_s, self._name, max(event.score, score), box)
        elif event and event.end_s > self._run_start_s:
            self._event = Event(event.start_s, end_s, self._name, event.score, event.box)
        self._announce(self._config.min_s)
        return None

    def close(self, footage_s: float = float("inf")) -> Event | None:
        """An event that fills its footage is never too short."""
        self._announce(min(self._config.min_s, footage_s))
        event = self._event if self._sure else None
        self._event, self._run_start_s, self._sure = None, None, False
        return event

    def _announce(self, least_s: float) -> None:
        if (event := self._event) and not self._sure and event.end_s - event.start_s + _SLACK_S >= least_s:
            self._sure = True
            self._begun(event)
