"""Files with a video stream for each camera."""

import csv
import json
import re

import av
import numpy as np
import pytest
from av.stream import Disposition

from footage import COLOURS, plain, read_all, scene, write_streams, write_video
from http_camera import HttpCamera
from oddframe import core


@pytest.fixture(scope="module")
def cameras(tmp_path_factory):
    """A large, quiet view; and a small one with an alarm from 3 s to 6 s."""
    folder = tmp_path_factory.mktemp("cameras")
    quiet = write_video(folder / "quiet.mp4", [plain(COLOURS["normal"], width=128)] * 90, g=10, bf=0)
    return quiet, write_video(folder / "alarm.mp4", scene(("normal", 3), ("alarm", 3), ("normal", 3)), g=10, bf=0)


@pytest.fixture
def two(cameras, tmp_path):
    return write_streams(tmp_path / "two.mkv", cameras)


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts"])
def test_each_stream_is_scanned_as_it_would_be_alone(detector, cameras, tmp_path, suffix):
    path = write_streams(tmp_path / f"two.{suffix}", cameras)
    timelines = list(detector.scan_all(path))
    assert [(each.source, each.gaps) for each in timelines] == [(f"{path}#1", []), (f"{path}#2", [])]
    for timeline, alone in zip(timelines, cameras, strict=True):
        np.testing.assert_allclose(timeline.scores, detector.scan(alone).scores, atol=1e-5)


def test_clips_tables_and_the_report_are_of_the_right_stream(oddframe, toy_model, two, tmp_path):
    outputs = ["--csv", tmp_path / "e.csv", "--clips", tmp_path / "clips", "--report", tmp_path / "review"]
    assert oddframe("scan", two, "--model", toy_model, *outputs).exit_code == 0
    rows = list(csv.DictReader((tmp_path / "e.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["source"], row["type"]) for row in rows] == [(f"{two}#1", "no events"), (f"{two}#2", "event")]
    assert "two-stream2_" in rows[1]["clip"]
    page = (tmp_path / "review" / "index.html").read_text()
    videos = [json.loads(text) for text in re.findall(r'type="application/json"[^>]*>(.*?)</script>', page)]
    assert [video["path"] for video in videos] == [row["source"] for row in rows]
    for path in rows[1]["clip"], tmp_path / "review" / f"{videos[1]['previews'][0][3]}.mp4":
        assert max(frame.to_array()[..., 0].mean() for frame in read_all(path)[0]) > 180


def test_each_streams_result_is_kept_apart(detector, two, tmp_path, read):
    path = two.rename(two.with_stem("long" * 30))
    first = [each.to_dict() for each in detector.scan_all(path, out=tmp_path / "kept")]
    read.clear()
    assert [each.to_dict() for each in detector.scan_all(path, out=tmp_path / "kept")] == first
    assert (read, [len(each["events"]) for each in first]) == ([path.name], [0, 1])


def test_what_gives_one_result_asks_which_stream(detector, two):
    for read in read_all, core.frame_times, detector.scan:
        with pytest.raises(core.VideoError, match=r"2 video streams; name one, from two\.mkv#1 to two\.mkv#2"):
            read(two)
    with pytest.raises(core.DataError, match="2 video streams"):
        detector.evaluate([core.Record(two, "alarm")])
    assert len(detector.scan(f"{two}#2").events) == 1
    with pytest.raises(core.VideoError, match="no video stream 3"):
        detector.scan(f"{two}#3")


def test_a_list_of_labels_can_name_each_stream(detector, two):
    marks = two.with_name("marks.csv")
    marks.write_text(f"path,label\n{two}#1,normal\n{two}#2,alarm\n")
    assert detector.evaluate(marks).figures["video_auc"] == 1


def test_a_watch_has_a_gap_for_the_stream_that_it_does_not_follow(detector, cameras, tmp_path):
    data = write_streams(tmp_path / "two.ts", cameras).read_bytes()
    with HttpCamera() as camera, detector.watch(camera.serve("/s", data, 404)) as watch:
        _, first = next(watch)
        watch.stop()
        notices = [first, *(notice for _, notice in watch)]
    assert [each.over for each in notices if "video streams" in each.about.reason] == [False, True]


def test_a_file_that_is_named_like_a_stream_is_that_file(cameras, two):
    two.with_name("two.mkv#2").write_bytes(cameras[0].read_bytes())
    assert read_all(f"{two}#2")[0][0].size == (128, 64)


@pytest.mark.parametrize(("suffix", "marked"), [("mp4", True), ("mp4", False), ("mkv", False)])
def test_cover_art_is_not_a_camera_however_large(detector, cameras, tmp_path, suffix, marked):
    def mark(streams):
        streams[0].disposition = Disposition.attached_pic.value * marked

    cover = write_video(tmp_path / "c.mp4", [plain(9, width=640)], codec="mjpeg", pix_fmt="yuvj420p")
    path = write_streams(tmp_path / f"covered.{suffix}", [cover, cameras[1]], prepare=mark)
    (timeline,) = detector.scan_all(path)
    assert (timeline.source, len(timeline.events)) == (str(path), 1)


@pytest.mark.parametrize("suffix", ["mkv", "ts"])
def test_a_stream_that_starts_later_keeps_the_files_clock(cameras, tmp_path, suffix):
    late = write_video(tmp_path / "late.mkv", scene(("normal", 2)), times_s=5 + np.arange(20) / 10, bf=0)
    path = write_streams(tmp_path / f"two.{suffix}", [cameras[0], late])
    assert read_all(f"{path}#2")[1] == [core.Gap(0, pytest.approx(5), "missing frames")]


@pytest.mark.parametrize("suffix", ["ts", "mpg"])
def test_a_stream_that_is_only_in_the_middle_of_a_file_is_found(detector, tmp_path, suffix):
    def recorded(name, pictures, start_s):
        muxer = {"output_ts_offset": str(start_s)}
        return write_video(tmp_path / f"{name}.mkv", pictures, muxer=muxer, fps=25, codec="mpeg2video", g=1, qmax=4)

    # Grain, so that the parts at each end are longer than what FFmpeg probes.
    grain = np.random.default_rng(0).integers(-40, 41, (64, 96, 1))
    quiet = [(plain(COLOURS["normal"]) + grain).clip(0, 255).astype(np.uint8)] * 500
    parts = [[recorded(str(start_s), quiet, start_s)] for start_s in (0, 20, 40)]
    parts[1].append(recorded("alarm", [plain(COLOURS["alarm"])] * 250, 20))
    path = tmp_path / f"joined.{suffix}"
    path.write_bytes(b"".join(write_streams(tmp_path / f"part.{suffix}", part).read_bytes() for part in parts))
    with av.open(path) as container:
        assert len(container.streams.video) == 1
    first, second = detector.scan_all(path)
    assert (first.events, first.gaps, first.duration_s) == ([], [], pytest.approx(60, abs=0.6))
    found = [(each.start_s, each.end_s) for each in (*second.gaps, *second.events)]
    np.testing.assert_allclose(found, [(0, 20), (20, 30)], atol=0.6)
