import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from oddframe import core
from oddframe.pipeline.events import EventTracker
from oddframe.types.events import Scores
from oddframe.types.recipe import EventConfig


def events_of(values, thresholds, chunk=1000, boxes=None, **config):
    """With one step to a second."""
    tracker, events = EventTracker(core.Labels(tuple(thresholds)), thresholds, EventConfig(**config)), []
    values, times_s = np.array(values, np.float32).reshape(-1, len(thresholds)), np.arange(len(values), dtype=float)
    for at in range(0, len(values), chunk):
        part = slice(at, at + chunk)
        events += tracker.push(Scores(values[part], times_s[part], times_s[part] + 1, boxes and np.array(boxes[part])))
    return [*events, *tracker.flush()]


@given(
    st.lists(st.sampled_from([0, 0.25, 0.5, 0.75, 1]), min_size=1),
    st.sampled_from([0, 0.5, 0.7, 1]),
    st.sampled_from([0.4, 0.8, 1]),
    *[st.integers(0, 4)] * 2,
    st.integers(1, 9),
)
def test_events_are_runs_that_reach_the_threshold_merged_and_long_enough(
    values, threshold, share, merge_s, min_s, chunk
):
    spans = []
    for raised, steps in itertools.groupby(range(len(values)), lambda step: values[step] >= share * threshold):
        steps = list(steps)
        if raised and max(values[step] for step in steps) >= threshold:
            start = spans.pop()[0] if spans and steps[0] - spans[-1][1] <= merge_s else steps[0]
            spans.append((start, steps[-1] + 1))
    expected = [core.Event(a, b, "fight", max(values[a:b])) for a, b in spans if b - a >= min(min_s, len(values))]
    assert events_of(values, {"fight": threshold}, chunk, merge_s=merge_s, hysteresis=share, min_s=min_s) == expected


def test_each_label_has_its_own_threshold_and_events():
    events = events_of([[0.5, 0], [0.5, 0.25], [0, 0.75]], {"fight": 0.4, "fire": 0.6}, merge_s=0)
    assert events == [core.Event(0, 2, "fight", 0.5), core.Event(2, 3, "fire", 0.75)]


def test_an_events_box_holds_those_of_its_steps_at_the_threshold():
    boxes = [(0, 0, 1, 1), (0.25, 0.5, 0.5, 0.75), (0.5, 0.25, 0.75, 0.5), (0, 0, 1, 1)]
    (event,) = events_of([0.45, 0.5, 1, 0.45], {"anomaly": 0.5}, boxes=boxes)
    assert (event.start_s, event.end_s, event.box) == (0, 4, (0.25, 0.25, 0.75, 0.75))
