import numpy as np
import pytest

from footage import scene, write_video
from oddframe import core
from oddframe.evaluation.thresholds import calibrate
from oddframe.types.recipe import EventConfig

DAY_S = 86_400


def timeline(scores, step_s=10.0):
    scores, edges_s = np.asarray(scores, np.float32), step_s * np.arange(len(scores) + 1)
    return core.Timeline("camera", "model", [], [], np.c_[edges_s[:-1], edges_s[1:]], scores, {"fight": scores})


def calibrated(timelines, per_day, current=0.5):
    return calibrate(timelines, core.Labels(("fight",)), EventConfig(), per_day, current)


def noise(seed, days):
    return np.random.default_rng(seed).beta(1, 8, days * DAY_S // 10)


@pytest.mark.parametrize("per_day", [2, 20])
def test_new_footage_keeps_the_rate_and_the_threshold_is_not_needlessly_high(per_day):
    results = [calibrated([timeline(noise(seed, days=3))], per_day) for seed in range(5)]
    rates = [(1 - result.threshold) ** 8 * DAY_S / 10 for result in results]  # of that distribution, exactly
    assert all(result.supported and result.most_per_day <= per_day for result in results)
    assert max(rates) <= 1.1 * per_day
    assert np.mean(rates) >= per_day / 8


@pytest.mark.parametrize("peak", [0.1, 0.9])
def test_footage_that_is_too_short_says_so_and_only_ever_raises_the_threshold(caplog, peak):
    result = calibrated([timeline([0.05] * 59 + [peak])], per_day=1)
    assert (result.supported, result.false_alarms, round(result.most_per_day)) == (False, 0, 431)
    assert result.threshold == pytest.approx(max(0.5, peak), rel=0.01)
    assert (
        "too short to support 1 false alarms a day: it has 10.0 minutes, and that takes at least 71.9 hours"
        in caplog.text
    )


@pytest.mark.parametrize(("per_day", "threshold"), [(1, 0.5), (1000, 0.125)])
def test_still_footage_does_not_blind_the_model(per_day, threshold):
    assert calibrated([timeline([0.1] * 600)], per_day).threshold == pytest.approx(threshold, rel=0.01)


def test_a_copy_adds_no_footage():
    assert calibrated([timeline([0.1, 0.2]), timeline([0.1, 0.2]), timeline([0.2])], per_day=1).footage_s == 30


def test_one_endless_event_does_not_pass_for_one_alarm():
    scores = 0.3 + noise(0, days=1) / 10
    assert calibrated([timeline(scores)], per_day=500).threshold * EventConfig().hysteresis > np.median(scores)


def test_footage_that_no_threshold_silences_or_that_cannot_be_read():
    with pytest.raises(core.DataError, match="no threshold"):
        calibrated([timeline([1.0] * 9)], per_day=1)
    with pytest.raises(core.DataError, match=r"a\.mp4: empty"):
        calibrated([core.Timeline("a.mp4", "model", error="empty")], per_day=1)


def test_the_command_writes_a_model_that_is_quiet_on_that_footage(oddframe, toy_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = write_video("site.mp4", scene(("normal", 4), ("alarm", 3), ("normal", 4)))
    before = (toy_model / "manifest.json").read_bytes()
    result = oddframe("calibrate", toy_model, site, "--false-alarms-per-day", 2)
    assert (result.exit_code, "too short to support 2 a day" in result.stdout) == (0, True)
    assert (len(core.load(toy_model).scan(site).events), core.load("toy-calibrated").scan(site).events) == (1, [])
    assert (toy_model / "manifest.json").read_bytes() == before
    assert "video_recall" not in (card := (tmp_path / "toy-calibrated" / "README.md").read_text())
    assert "most_per_day" in card
    assert "--overwrite" in oddframe("calibrate", toy_model, site, "--false-alarms-per-day", 2).stderr
    for rate in ("0", "-1", "nan"):
        assert oddframe("calibrate", toy_model, site, "--false-alarms-per-day", rate, "--out", "other").exit_code == 2
