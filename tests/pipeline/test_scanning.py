import threading
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image

from footage import COLOURS, plain, scene, write_video
from oddframe import core


def test_the_event_is_found_at_its_time(detector, recording):
    timeline = detector.scan(recording)
    (event,) = timeline.events
    assert (event.label, event.start_s, event.end_s) == ("alarm", pytest.approx(8, abs=0.6), pytest.approx(12, abs=0.6))
    assert (timeline.duration_s, timeline.gaps, timeline.score) == (pytest.approx(20), [], event.score)
    assert timeline.times_s.shape == (100, 2)
    assert timeline.scores.shape == (100,)


@pytest.mark.parametrize("fps", [1, 30])
def test_the_frame_rate_does_not_move_the_event(detector, tmp_path, fps):
    path = write_video(tmp_path / "a.mp4", scene(("normal", 8), ("alarm", 4), ("normal", 8), fps=fps), fps=fps)
    (event,) = detector.scan(path).events
    assert (event.start_s, event.end_s) == pytest.approx((8, 12), abs=0.6)


@pytest.mark.parametrize("label", ["normal", "alarm"])
def test_a_single_frame_is_scored(detector, tmp_path, label):
    Image.fromarray(plain(COLOURS[label])).save(tmp_path / "0.png")
    for timeline in detector.scan(tmp_path), detector.scan(write_video(tmp_path / "a.mp4", [plain(COLOURS[label])])):
        assert len(timeline.scores) == 1
        assert len(timeline.events) == (label == "alarm")


def test_a_gap_has_no_scores_and_ends_an_event(detector, tmp_path):
    path = write_video(tmp_path / "a.mkv", scene(("alarm", 4)), times_s=np.r_[0:2:0.1, 9:11:0.1])
    timeline = detector.scan(path)
    assert [(event.start_s, event.end_s) for event in timeline.events] == pytest.approx(np.array([(0, 2), (9, 11)]))
    assert [(gap.start_s, gap.end_s) for gap in timeline.gaps] == pytest.approx(np.array([(2, 9)]))
    assert np.diff(timeline.times_s).sum() == pytest.approx(4)


def test_a_bad_file_stops_nothing_and_neighbours_change_no_score(detector, recording, clips, tmp_path):
    (tmp_path / "empty.mp4").touch()
    first, bad, *others = detector.scan_all([clips / "alarm" / "alarm-1.mp4", tmp_path / "empty.mp4", recording, clips])
    assert (first.error, bad.error, bad.score, bad.events) == (None, "the file is empty", None, [])
    assert len(others) == 21
    assert others[0].scores == pytest.approx(detector.scan(recording).scores, abs=1e-6)


def test_scan_raises_for_what_it_cannot_read(detector, clips, tmp_path):
    with pytest.raises(core.VideoError, match=r"absent\.mp4: no such file"):
        detector.scan(tmp_path / "absent.mp4")
    with pytest.raises(core.VideoError, match="scan_all"):
        detector.scan(clips)


def test_a_threshold_replaces_the_models(detector, recording):
    assert [(event.start_s, event.end_s) for event in detector.scan(recording, threshold=0).events] == [
        (0, pytest.approx(20))
    ]
    with pytest.raises(core.ConfigError, match="between 0 and 1"):
        detector.scan(recording, threshold=50)


def test_a_change_to_the_head_shows_in_the_next_scan(detector, recording):
    assert detector.scan(recording).events
    with torch.no_grad():
        detector.head.classifier.bias -= 100
    assert not detector.scan(recording).events


def test_a_head_that_scores_steps_gives_exact_times(clips, recording):
    detector = core.load("toy", settings={"head.name": "per-step", "training.epochs": 20})
    detector.fit(clips)
    assert [(event.start_s, event.end_s) for event in detector.scan(recording).events] == [(8, 12)]


def test_files_that_are_scanned_side_by_side_give_what_each_gives_alone(detector, recording, clips):
    paths, threads = [recording, *sorted(clips.rglob("*.mp4")), clips / "gone.mp4", recording], set()
    together = list(detector.scan_all(paths, progress=lambda *_: threads.add(threading.current_thread())))
    assert ([each.source for each in together], threads) == (list(map(str, paths)), {threading.current_thread()})
    for timeline in together:
        np.testing.assert_allclose(timeline.scores, next(detector.scan_all(timeline.source)).scores, atol=1e-5)

    abandoned = detector.scan_all([recording] * 50)
    next(abandoned)
    abandoned.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("oddframe-scan")]


@pytest.mark.parametrize("at_once", [1, 2])
def test_progress_rises_to_the_whole(detector, recording, clips, monkeypatch, at_once):
    monkeypatch.setenv("ODDFRAME_THREADS", str(at_once))
    shares = []
    list(detector.scan_all([recording, *[clips] * 6], progress=lambda stage, done: shares.append(done)))
    assert shares == sorted(shares)
    assert 0 <= shares[0] < shares[len(shares) // 3] < shares[-1] == 1


def test_an_abandoned_scan_leaves_no_threads(detector, clips):
    timelines = detector.scan_all(clips)
    next(timelines)
    timelines.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("oddframe")]


def test_ten_times_the_footage_holds_only_its_scores(detector, recording, tmp_path):
    detector.scan(recording)  # exporting its graphs takes minutes if every allocation is traced
    peaks = []
    for seconds in (60, 60, 600):
        path = write_video(tmp_path / "a.mp4", scene(("normal", seconds), fps=5), fps=5, preset="ultrafast")
        tracemalloc.start()
        detector.scan(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    pixels_of_the_difference = 540 * 5 * 16 * 16 * 3
    assert peaks[2] - peaks[1] < pixels_of_the_difference
