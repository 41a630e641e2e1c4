"""What a report writes, and what it leaves alone."""

import json
import re
import shutil
from dataclasses import replace

import av
import numpy as np
import pytest

from footage import COLOURS, plain, read_all, scene, write_video
from http_camera import HttpCamera
from oddframe import core
from oddframe.video.clips.recordings import recording_of


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def videos_in(folder):
    return list(map(json.loads, re.findall('class="video">(.*)</script>', (folder / "index.html").read_text())))


def intervals_in(folder):
    return [[preview[:2] for preview in sorted(video["previews"])] for video in videos_in(folder)]


@pytest.fixture
def scan(oddframe, toy_model, tmp_path):
    return lambda *arguments: oddframe("scan", "--model", toy_model, "--report", tmp_path / "report", *arguments)


@pytest.fixture(scope="module")
def minute(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("minute") / "minute.mp4", scene(("normal", 60), fps=2), fps=2, g=10)


def test_an_earlier_report_is_replaced_only_when_asked_and_other_files_stay(scan, recording, tmp_path):
    folder = tmp_path / "report"
    assert str(folder / "index.html") in scan(recording).stderr
    earlier = contents(folder)
    refused = scan(recording)
    assert (refused.exit_code, refused.stdout, contents(folder)) == (2, "", earlier)
    assert "--overwrite" in refused.stderr

    mine = [folder / "marks.csv", folder / "0.mp4", next(folder.glob(".previews-*")) / "mine.mp4"]
    for path in mine:
        path.write_text("mine")
    assert scan(recording, "--overwrite").exit_code == 0
    assert set(contents(folder)) & set(earlier) == {folder / "index.html"}
    assert [path.read_text() for path in mine] == ["mine"] * 3


@pytest.mark.parametrize("name", ["report", "report/index.html"])
def test_what_is_not_a_report_is_never_replaced(scan, recording, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert scan(recording, "--overwrite").exit_code == 2
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_a_scan_that_examines_nothing_destroys_nothing(scan, recording, tmp_path):
    assert scan(recording, "--threshold", 2).exit_code == 2
    assert not (tmp_path / "report").exists()
    scan(recording)
    earlier, entries = contents(tmp_path), set(tmp_path.rglob("*"))
    for arguments in [[tmp_path / "missing.mp4"], [recording, "--threshold", 2]]:
        assert "was kept" in scan(*arguments, "--overwrite").stderr
        assert (contents(tmp_path), set(tmp_path.rglob("*"))) == (earlier, entries)


def test_an_interrupted_scan_reports_what_it_finished(detector, recording, tmp_path):
    def interrupted():
        with core.open_sink("report", to=tmp_path / "report") as sink:
            next(detector.scan_all([recording, recording], sinks=[sink]))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [len(each) for each in intervals_in(tmp_path / "report")] == [1]
    assert "The scan stopped early" in (tmp_path / "report" / "index.html").read_text()


def test_previews_are_not_taken_for_footage(scan, recording, tmp_path):
    shutil.copy(recording, tmp_path)
    scan(tmp_path)
    assert core.find_videos(tmp_path) == [tmp_path / recording.name]
    assert "The scan stopped early" not in (tmp_path / "report" / "index.html").read_text()


def test_a_camera_is_refused(report, scored):
    source, _ = scored([0])
    with pytest.raises(core.ConfigError, match="not of live cameras"):
        report((replace(source, path=None, live=True), None))


@pytest.mark.parametrize("fps", [1, 25])
def test_a_preview_is_small_upright_and_on_time(report, scored, tmp_path, fps):
    def on_its_side(stream):
        stream.set_display_rotation(90)

    labels = ["alarm" if 4 <= index / fps < 6 else "normal" for index in range(10 * fps)]
    pictures = (plain(COLOURS[label], width=160, height=90) for label in labels)
    path = write_video(tmp_path / "a.mov", pictures, fps=fps, codec="mpeg4", prepare=on_its_side)
    folder = report(scored([0] * 8 + [1] * 4 + [0] * 8, name=path, recording=recording_of(path, None)), size=64)
    ((start_s, end_s, _, stem),) = videos_in(folder)[0]["previews"]
    assert (start_s, end_s) == (2.5, 7.5)
    frames, _ = read_all(folder / f"{stem}.mp4")
    red = [frame for frame in frames if frame.to_array()[..., 0].mean() > 128]
    assert (frames[0].size, len(frames) <= 53) == ((36, 64), True)
    assert [red[0].start_s, red[-1].end_s, frames[-1].start_s] == pytest.approx([1.5, 3.5, 4.9], abs=0.13)
    with av.open(folder / f"{stem}.jpg") as thumbnail:
        colour = next(thumbnail.decode()).to_ndarray(format="rgb24").mean(axis=(0, 1))
    assert colour == pytest.approx(COLOURS["alarm"], abs=10)


def test_only_the_nearest_misses_of_all_videos_get_previews(report, scored, minute):
    scores = np.zeros((3, 120))
    scores[0, [20, 60]], scores[1, [20, 22, 100]], scores[2, 60] = [0.3, 0.48], [0.45, 0.44, 0.4], 0.1
    results = [scored(each, name=minute, recording=recording_of(minute, None)) for each in scores]
    assert intervals_in(report(*results, near_misses=2)) == [[[27.25, 33.25]], [[7.25, 13.25]], []]
    assert list(map(len, intervals_in(report(*results, overwrite=True)))) == [2, 2, 0]
    assert intervals_in(report(*results, near_misses=0, overwrite=True)) == [[], [], []]


def test_footage_that_is_gone_costs_only_its_previews(report, scored, tmp_path, caplog):
    path = tmp_path / "gone.mp4"
    assert intervals_in(report(scored([1, 1], name=path, recording=recording_of(path, None)))) == [[]]
    assert "no preview at" in caplog.text


def test_a_watch_refuses_a_report_before_it_connects(oddframe, toy_model, tmp_path):
    with HttpCamera() as camera:
        result = oddframe("watch", camera.serve("/s", 404), "--model", toy_model, "--sink", f"report={tmp_path / 'r'}")
    assert (result.exit_code, "--clips DIR" in result.stderr) == (2, True)
    assert (camera.requests, (tmp_path / "r").exists()) == ([], False)
