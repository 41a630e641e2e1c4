from types import SimpleNamespace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddframe import core
from oddframe.pipeline.analyzers import EventAnalyzer
from oddframe.types.frames import Break
from oddframe.types.recipe import EventConfig, WindowConfig
from oddframe.video.inputs import ReadOptions


def analysed(model, features, *, live=False, at_once=1000):
    source, found = SimpleNamespace(has_frames=False, live=live, id="footage", camera="gate"), []
    analyzer = EventAnalyzer(source, model, dict.fromkeys(model.head.labels.names, 0.5), None, ReadOptions())
    analyzer.emit = found.append
    for item in [*(features[at : at + at_once] for at in range(0, len(features), at_once)), Break()]:
        analyzer.push(item)
    return found


def model_of(scorer, labels, window):
    head = SimpleNamespace(scorer=lambda: (scorer, None), labels=labels)
    return SimpleNamespace(id="model", head=head, recipe=SimpleNamespace(window=window, events=EventConfig()))


@given(
    st.lists(st.tuples(*[st.sampled_from([0.0, 0.45, 0.9])] * 2), min_size=1, max_size=60),
    st.integers(1, 9),
    st.booleans(),
)
def test_each_event_begins_once_before_it_ends_however_its_steps_arrive(values, at_once, live):
    model = model_of(lambda batch, _: batch[:, :, 0], core.Labels(("a", "b")), WindowConfig(steps=4, hop=2))
    edges_s = 0.3 * np.arange(len(values) + 1)
    steps = core.Features(np.float32(values)[:, None], edges_s[:-1], edges_s[1:], "")
    found, whole = (
        [each for each in results if isinstance(each, core.Notice)]
        for results in (analysed(model, steps, live=live, at_once=at_once), analysed(model, steps))
    )
    for label in "ab":
        own = [each for each in found if each.about.label == label]
        assert own == [each for each in whole if each.about.label == label]
        assert [(each.over, each.about.id) for each in own] == [
            (over, each.about.id) for each in own[1::2] for over in (False, True)
        ]
    assert len({each.about.id for each in found}) == len(found) / 2


def test_long_windows_for_files_and_short_ones_for_cameras_give_the_recipes_scores():
    model = core.load("cctv-fast")._model
    values = np.random.default_rng(0).uniform(0, 1, (90, 1728, 9)) ** np.arange(90)[:, None, None] ** 0.5
    steps = core.Features(values.astype(np.float32), np.arange(90.0), np.arange(90.0) + 1, "motion")
    plain = model_of(model.head.scorer().scorer, model.head.labels, model.recipe.window)
    for count in (1, 7, 11, 64, 90):
        expected, *others = (
            np.concatenate(
                [it.values for it in analysed(each, steps[:count], live=live) if isinstance(it, core.Scores)]
            )
            for each, live in [(plain, False), (model, False), (model, True)]
        )
        np.testing.assert_allclose(others, [expected] * 2, atol=1e-5)
    assert np.ptp(expected) > 0.01


def unconvertible(monkeypatch, start_s, end_s):
    def to_array(frame, *size, really=core.Frame.to_array, **options):
        if start_s <= frame.start_s < end_s:
            raise av.ArgumentError(22, "Invalid argument")
        return really(frame, *size, **options)

    monkeypatch.setattr(core.Frame, "to_array", to_array)


def test_pictures_that_cannot_be_converted_are_one_gap(detector, recording, monkeypatch):
    unconvertible(monkeypatch, 3, 5)
    timeline = detector.scan(recording)
    (gap,) = timeline.gaps
    assert (gap.start_s <= 3, gap.end_s >= 4.8, "could not be converted" in gap.reason) == (True, True, True)
    starts_s, ends_s = np.array(sorted([*map(tuple, timeline.times_s), (gap.start_s, gap.end_s)])).T
    assert [*starts_s, 20] == pytest.approx([0, *ends_s])
    assert len(timeline.events) == 1


def test_a_video_with_no_picture_that_can_be_converted_is_an_error(detector, recording, monkeypatch):
    unconvertible(monkeypatch, 0, 20)
    with pytest.raises(core.VideoError, match="could not be converted"):
        detector.scan(recording)
