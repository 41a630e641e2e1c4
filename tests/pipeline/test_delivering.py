import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddframe import core
from oddframe.pipeline.analyzers import SourceTracker
from oddframe.types.recipe import EventConfig, WindowConfig


class Diary(core.Sink):
    def __init__(self):
        super().__init__()
        self.calls = []

    def begin(self, source):
        self.calls.append("begin")

    def scores(self, source, scores):
        self.calls.append(len(scores.values))

    def notice(self, source, notice):
        self.calls.append(notice.to_dict(source)["type"])

    def end(self, source, timeline):
        self.calls.append("failed" if timeline.error else "end")


def test_a_sink_is_told_of_every_file_whether_scanned_now_or_before(detector, recording, tmp_path):
    for _ in range(2):
        list(detector.scan_all([recording, tmp_path / "gone.mp4"], sinks=[diary := Diary()], out=tmp_path))
        assert diary.calls == ["begin", 100, "event_start", "event_end", "end", "begin", "failed"]


@pytest.mark.parametrize("arguments", [["--sink", "nowhere"], ["--set", "clips.before_s=1"], ["--csv", ""]])
def test_a_wrong_sink_is_refused_before_the_scan(oddframe, recording, arguments):
    result = oddframe("scan", recording, *arguments)
    assert (result.exit_code, result.stdout) == (2, "")


@given(st.lists(st.sampled_from([0.0, 0.45, 0.9]), min_size=1, max_size=60), st.integers(1, 9), st.booleans())
def test_each_event_begins_once_before_it_ends_however_its_steps_arrive(values, at_once, eager):
    def notices(at_once, eager):
        window, labels = WindowConfig(steps=4, hop=2), core.Labels(("a",))
        tracker = SourceTracker(lambda batch, _: batch[:, :, 0], window, labels, {"a": 0.5}, EventConfig(), eager=eager)
        edges_s = 0.3 * np.arange(len(values) + 1)
        steps = core.Features(np.float32(values).reshape(-1, 1, 1), edges_s[:-1], edges_s[1:], "")
        found = [each for at in range(0, len(values), at_once) for each in tracker.push(steps[at : at + at_once])]
        return [each for each in [*found, *tracker.flush()] if isinstance(each, core.Notice)]

    found = notices(at_once, eager)
    assert found == notices(len(values), False)
    assert [(each.over, each.about.start_s) for each in found] == [
        (over, each.about.start_s) for each in found[1::2] for over in (False, True)
    ]


def test_long_windows_for_files_and_short_ones_for_cameras_give_the_recipes_scores():
    scanner = core.load("cctv-fast")._scanner()
    values = (
        np.random.default_rng(0).uniform(0, 1, (90, 1728, 9)).astype(np.float32) ** np.arange(90)[:, None, None] ** 0.5
    )
    steps = core.Features(values.astype(np.float32), np.arange(90.0), np.arange(90.0) + 1, "motion")
    recipe, thresholds = scanner.recipe, scanner.thresholds(None)
    plain = SourceTracker(scanner.head.scorer().scorer, recipe.window, scanner.head.labels, thresholds, recipe.events)
    for count in (1, 7, 11, 64, 90):
        expected, *others = (
            np.concatenate(
                [
                    each.values
                    for each in [*tracker.push(steps[:count]), *tracker.flush()]
                    if isinstance(each, core.Scores)
                ]
            )
            for tracker in (plain, scanner.trackers(thresholds)(), scanner.trackers(thresholds, live=True)())
        )
        np.testing.assert_allclose(others, [expected] * 2, atol=1e-5)
    assert np.ptp(expected) > 0.01
