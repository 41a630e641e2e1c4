"""What each command makes of footage whose frame rate is too low for the default model."""

import csv
import json

import numpy as np
import pytest

from footage import write_video
from http_camera import HttpCamera
from oddframe import core
from street import street

TOO_LOW = "the frame rate is too low"


@pytest.fixture(scope="module")
def fast():
    return core.load("cctv-fast", device="cpu")


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder, pictures = tmp_path_factory.mktemp("rates"), list(street(18))
    kept = np.r_[0:60, 60:120:5, 120:180]  # two frames a second from 6 s to 12 s
    write_video(folder / "drops.ts", [pictures[at] for at in kept], times_s=kept / 10, bf=0, g=10)
    write_video(folder / "slow.mp4", pictures[::10], fps=1)
    write_video(folder / "mostly-still.mp4", [pictures[at] for at in np.arange(-200, 250, 10).clip(0, 50)], fps=1)
    write_video(folder / "still.mp4", pictures[:1] * 20, fps=1)
    return folder


def test_every_output_of_a_scan_has_the_gap_or_the_error(oddframe, videos, tmp_path):
    paths = [videos / name for name in ("drops.ts", "slow.mp4", "still.mp4")]
    result = oddframe("scan", *paths, "--json", "--csv", tmp_path / "e.csv", "--report", tmp_path / "review")
    drops, slow, still = map(json.loads, result.stdout.splitlines())
    (gap,) = drops["gaps"]
    assert (gap["start_s"], gap["end_s"], TOO_LOW in gap["reason"]) == pytest.approx((6, 12, True), abs=0.31)
    assert (result.exit_code, TOO_LOW in slow["error"], still["gaps"], still["error"]) == (1, True, [], None)
    rows = csv.DictReader((tmp_path / "e.csv").read_text("utf-8-sig").splitlines())
    assert [row["type"] for row in rows if TOO_LOW in row["reason"]] == ["gap", "unreadable"]
    assert (tmp_path / "review" / "index.html").read_text().count(TOO_LOW) == 2
    table = oddframe("scan", *paths[:2]).stdout
    assert ("in what was examined" in table, "NOT READ" in table, table.count(TOO_LOW)) == (True, True, 2)


def test_a_quick_scan_has_the_gap_too(fast, videos):
    (gap,) = fast.scan(videos / "drops.ts", quick=True).gaps
    assert (gap.start_s, gap.end_s) == pytest.approx((6, 12), abs=0.31)


def test_a_watch_reports_the_gap_that_a_scan_does(fast, videos):
    notices, limits = [], {"late_s": 120, "latest_s": 120}
    with (
        HttpCamera() as camera,
        fast.watch(camera.serve("/s", (videos / "drops.ts").read_bytes(), 404), limits=limits) as watch,
    ):
        for _, notice in watch:
            if isinstance(notice.about, core.Gap):
                if TOO_LOW not in notice.about.reason:  # the stream has ended
                    break
                notices.append(notice)
    (gap,) = fast.scan(videos / "drops.ts").gaps
    assert [notice.over for notice in notices] == [False, True]
    assert (notices[1].about.start_s, notices[1].about.end_s) == pytest.approx((gap.start_s, gap.end_s))


def test_calibrating_counts_neither_such_footage_nor_the_still_footage_round_it(videos):
    detector, unusable = core.load("cctv-fast", device="cpu"), [videos / "slow.mp4", videos / "mostly-still.mp4"]
    assert detector.scan(unusable[1]).gaps
    with pytest.raises(core.DataError, match=TOO_LOW):
        detector.calibrate(unusable, false_alarms_per_day=10_000)
    result = detector.calibrate([*unusable, videos / "drops.ts"], false_alarms_per_day=10_000)
    assert (result.footage_s, set(result.failed)) == (pytest.approx(12, abs=1), set(map(str, unusable)))


def test_a_still_scene_at_a_low_rate_sets_no_threshold(videos):
    with pytest.raises(core.DataError, match=TOO_LOW):
        core.load("cctv-fast", device="cpu").calibrate(videos / "still.mp4", false_alarms_per_day=100_000)


def test_training_succeeds_without_one_slow_video_and_names_it(oddframe, videos, tmp_path):
    (data := tmp_path / "data.csv").write_text(f"path,label\n{videos}/drops.ts,normal\n{videos}/slow.mp4,normal\n")
    result = oddframe("train", "cctv-normal", data, "--out", tmp_path / "model")
    assert (result.exit_code, f"slow.mp4 was left out: {TOO_LOW}" in result.stderr) == (0, True)


@pytest.mark.parametrize("name", ["slow.mp4", "mostly-still.mp4"])
def test_nothing_is_learned_or_measured_from_it(fast, videos, name):
    with pytest.raises(core.DataError, match=TOO_LOW):
        core.load("cctv-normal", device="cpu").fit_normal(videos / name)
    with pytest.raises(core.DataError, match=TOO_LOW):
        fast.evaluate([core.Record(videos / name, "fight")])
