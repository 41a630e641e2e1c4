import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from footage import packets_of, scene, write_video, zero_bytes
from oddframe import core
from oddframe.pipeline import scan
from oddframe.video.files import VideoFile


def lines(timelines):
    return [timeline.to_dict() for timeline in timelines]


def test_a_second_run_reads_only_what_failed_and_gives_the_same(detector, recording, my_clips, tmp_path, read):
    damaged = shutil.copy(recording, my_clips / "dämaged: 1.mp4")
    position, size, _ = packets_of(damaged)[50]
    zero_bytes(damaged, position, position + size)
    (my_clips / "bad.mp4").write_text("no video")
    options = {"out": tmp_path / "out", "ignore": [(0, 0, 0.1, 0.1)]}
    first = list(detector.scan_all(my_clips, **options))
    assert any(timeline.gaps and timeline.events for timeline in first)
    read.clear()
    second = list(detector.scan_all(my_clips, **options))
    assert (read, lines(second)) == (["bad.mp4"], lines(first))
    for before, after in zip(first, second, strict=True):
        assert (before.events, before.gaps) == (after.events, after.gaps)
        np.testing.assert_equal(vars(after), vars(before))
    assert sorted(each.source for each in core.read_scans(tmp_path / "out")) == sorted(
        each.source for each in first if not each.error
    )


def test_a_file_rewritten_with_its_old_size_and_time_is_done_again(detector, tmp_path):
    videos = [
        write_video(tmp_path / f"{label}.avi", scene((label, 2)), codec="rawvideo") for label in ("normal", "alarm")
    ]
    video, known = videos[0], videos[0].stat()
    assert not detector.scan(video, out=tmp_path / "out").events
    video.write_bytes(videos[1].read_bytes())
    os.utime(video, ns=(known.st_atime_ns, known.st_mtime_ns))
    assert video.stat().st_size == known.st_size
    assert detector.scan(video, out=tmp_path / "out").events
    assert sorted(len(each.events) for each in core.read_scans(tmp_path / "out")) == [0, 1]


@pytest.mark.parametrize("change", [{"threshold": 0.99}, {"quick": True}, {"ignore": [(0, 0, 0.5, 0.5)]}, "weights"])
def test_another_model_or_option_is_done_again(detector, recording, tmp_path, read, change):
    detector.scan(recording, out=tmp_path)
    if change == "weights":
        next(detector.head.parameters()).data += 0.1
    detector.scan(recording, out=tmp_path, **{} if change == "weights" else change)
    assert len(read) == len(list(core.read_scans(tmp_path))) == 2


@pytest.mark.parametrize("suffix", ["json", "npy"])
def test_a_result_that_a_power_cut_left_short_is_done_again(detector, recording, tmp_path, suffix):
    first = detector.scan(recording, out=tmp_path)
    (file,) = tmp_path.glob(f"*/*.{suffix}")
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(core.DataError, match="not a whole result"):
        list(core.read_scans(tmp_path))
    assert lines([detector.scan(recording, out=tmp_path), *core.read_scans(tmp_path)]) == lines([first, first])


def test_a_killed_scan_goes_on_where_it_was(detector, toy_model, recording, tmp_path, read):
    videos = [shutil.copy(recording, tmp_path / f"{number}.mp4") for number in range(60)]
    expected = detector.scan(recording).events
    command = [sys.executable, "-m", "oddframe", "scan", "--json", "--model", toy_model, "--out", tmp_path / "out"]
    with subprocess.Popen([*command, *videos], stdout=subprocess.PIPE) as process:
        printed = [json.loads(process.stdout.readline())["source"] for _ in range(3)]
        process.kill()
    assert process.returncode == -signal.SIGKILL
    read.clear()
    found = [timeline.events for timeline in detector.scan_all(videos, out=tmp_path / "out")]
    assert [[event.start_s for event in events] for events in found] == [[event.start_s for event in expected]] * 60
    assert not set(read) & {Path(source).name for source in printed}
    assert 0 < len(read) <= 60 - len(printed)


def test_a_full_disk_is_an_error_that_damages_nothing(detector, toy_model, clips, recording, tmp_path):
    videos = [clips / "alarm" / "alarm-1.mp4", recording]
    detector.scan(recording)
    done = subprocess.run(
        [sys.executable, "-B", "-m", "oddframe", "scan", "--model", toy_model, "--out", tmp_path, *videos],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "File too large. Those before it are whole" in done.stderr) == (1, True), done.stderr
    assert sorted(file.suffix for file in tmp_path.glob("*/[!.]*")) == [".json", ".npy"]
    assert [each.source for each in core.read_scans(tmp_path)] == [str(videos[0])]


def test_a_second_scan_does_not_take_the_first_ones_output_for_footage(oddframe, toy_model, recording, tmp_path):
    shutil.copy(recording, tmp_path)
    for _ in range(2):
        result = oddframe(
            "scan", tmp_path, "--model", toy_model, "--clips", tmp_path / "clips", "--out", tmp_path / "out"
        )
        assert "1 event in 1 video " in result.stderr
    assert "1 event in 1 video " in oddframe("scan", tmp_path / "clips", "--model", toy_model).stderr


def test_results_of_format_1_open(tmp_path):
    """The JSON is as format 1 wrote it. The steps are laid out here by hand: start, end, any label, each label."""
    (stored,) = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "out").glob("*/*.json")
    np.save(stored.with_suffix(".npy"), [[0, 7.6, 0.1, 0.1], [7.6, 12.2, 0.9979336, 0.9979336], [12.2, 20, 0.1, 0.1]])
    (timeline,) = core.read_scans(tmp_path / "out")
    assert (timeline.duration_s, timeline.events[0].label, timeline.started_at) == (pytest.approx(20), "alarm", None)
    assert timeline.label_scores["alarm"].max() == pytest.approx(timeline.events[0].score)
    (again,), (event,) = core.read_scans(tmp_path / "out"), timeline.events
    assert (len(event.id), event.camera) == (20, Path(timeline.source).stem)
    assert [(each.about.id, each.over) for each in again.notices] == [(event.id, False), (event.id, True)]


def test_a_result_is_kept_while_a_long_file_is_still_being_read(detector, recording, tmp_path, monkeypatch):
    monkeypatch.setenv("ODDFRAME_THREADS", "1")  # or they would be scanned side by side
    (long := tmp_path / "long.mp4").write_bytes(bytes(10**7))
    kept, frames, until_s = [], VideoFile.__iter__, time.monotonic() + 60

    def waiting(video):
        while video.path == long and not kept and time.monotonic() < until_s:
            kept.extend(core.read_scans(tmp_path))
            time.sleep(0.01)
        return frames(video)

    monkeypatch.setattr(VideoFile, "__iter__", waiting)
    list(detector.scan_all([recording, long], out=tmp_path))
    assert [each.source for each in kept] == [str(recording)]


def test_a_loop_of_links_costs_only_itself(detector, recording, tmp_path):
    (loop := tmp_path / "loop.mp4").symlink_to(loop)
    assert [bool(each.error) for each in detector.scan_all([loop, recording], out=tmp_path)] == [True, False]


def test_frames_that_are_links_are_done_again_when_renumbered(detector, tmp_path):
    Image.fromarray(next(scene(("normal", 1)))).save(picture := tmp_path / "picture.png")
    (frames := tmp_path / "frames").mkdir()
    for number in range(10):
        (frames / f"{number:02}.png").symlink_to(picture)
    assert not detector.scan(frames, out=tmp_path / "out").gaps
    (frames / "09.png").rename(frames / "50.png")
    assert detector.scan(frames, out=tmp_path / "out").gaps


def test_other_code_for_reading_is_done_again(detector, recording, tmp_path, read, monkeypatch):
    detector.scan(recording, out=tmp_path)
    monkeypatch.setattr(scan, "code_digest", lambda name: "edited")
    detector.scan(recording, out=tmp_path)
    assert len(read) == 2


def test_results_that_cannot_be_listed_are_an_error(detector, recording, tmp_path):
    detector.scan(recording, out=tmp_path)
    (tmp_path / "scan-notes.txt").touch()
    assert len(list(core.read_scans(tmp_path))) == 1
    (tmp_path / "scan-0123456789ab").symlink_to("unmounted/results")
    with pytest.raises(core.DataError, match="scan-0123456789ab could not be read"):
        core.read_scans(tmp_path)
