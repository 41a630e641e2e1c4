import csv
import itertools
import json

import numpy as np
import pytest

from footage import textured, write_video
from oddframe import core


@pytest.fixture(scope="module")
def both(toy_model):
    """They differ in their rate, their size and their label."""
    return [core.load(toy_model, device="cpu"), core.load("cctv-fast", device="cpu")]


@pytest.fixture
def models(toy_model):
    return ["--model", toy_model, "--model", "cctv-fast"]


def test_two_models_cost_one_decode_and_each_finds_what_it_finds_alone(both, recording, clips, read):
    paths = [recording, clips / "gone.mp4", clips / "alarm" / "alarm-1.mp4"]
    together = list(core.scan_all(both, paths))
    assert sorted(read) == sorted(path.name for path in paths)
    for detector, timelines in zip(both, zip(*together, strict=True), strict=True):
        for timeline, alone in zip(timelines, detector.scan_all(paths), strict=True):
            assert timeline.to_dict() == alone.to_dict()
            np.testing.assert_array_equal(timeline.scores, alone.scores)


def test_each_models_results_are_kept_as_if_it_had_run_alone(both, recording, tmp_path, read):
    list(core.scan_all(both, recording, out=tmp_path))
    for detector in both:
        detector.scan(recording, out=tmp_path)
    assert (len(read), len(list(core.read_scans(tmp_path)))) == (1, 2)


def test_the_command_prints_one_line_for_each_video(oddframe, models, toy_model, recording, tmp_path):
    result = oddframe("scan", recording, tmp_path / "gone.mp4", *models, "--json")
    found, gone = map(json.loads, result.stdout.splitlines())
    assert (found["camera"], found["model"]) == ("recording", f"{toy_model} + cctv-fast")
    assert [(event["label"], event["model"]) for event in found["events"]] == [("alarm", str(toy_model))]
    assert (gone["score"], gone["error"].count("no such file"), result.exit_code) == (None, 1, 1)
    rows = oddframe("scan", recording, tmp_path / "gone.mp4", *models).stdout.splitlines()[1:]
    assert [("alarm" in row, "NOT READ" in row) for row in rows] == [(True, False), (False, True)]


def test_what_only_one_model_could_not_examine_is_never_called_normal(oddframe, models, tmp_path):
    path = write_video(tmp_path / "slow.mp4", itertools.islice(textured(120), 0, None, 5), fps=2)
    table = oddframe("scan", path, *models).stdout
    assert "by cctv-fast: the frame rate is too low" in table
    assert "no events" not in table or "(in what was examined)" in table


def test_every_sink_takes_both(oddframe, models, toy_model, recording, tmp_path):
    sinks = ["--csv", tmp_path / "e.csv", "--scores", tmp_path / "s.csv", "--clips", tmp_path / "clips"]
    assert oddframe("scan", recording, *models, *sinks, "--report", tmp_path / "report").exit_code == 0
    events, scores = (list(csv.DictReader((tmp_path / name).open(encoding="utf-8-sig"))) for name in ("e.csv", "s.csv"))
    assert [(row["type"], row["model"]) for row in events] == [("event", str(toy_model)), ("no events", "cctv-fast")]
    assert {(row["model"], bool(row["score_alarm"]), bool(row["score_fight"])) for row in scores} == {
        (str(toy_model), True, False),
        ("cctv-fast", False, True),
    }
    assert len(list((tmp_path / "clips").glob("*.mp4"))) == 1
    assert "recording.mp4 (cctv-fast)" in (tmp_path / "report" / "index.html").read_text()


@pytest.mark.parametrize("count", [0, 2])
def test_detectors_need_names_of_their_own(detector, recording, count):
    with pytest.raises(core.ConfigError, match="each with a `name` of its own"):
        core.scan_all([detector] * count, recording)
