import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from footage import read_all, textured, write_video
from oddframe import core
from oddframe_plugins.exports.naming import safe
from sources import Camera, source_of, tell


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    path = tmp_path_factory.mktemp("camera") / "stream.ts"
    return write_video(path, textured(100, width=96, height=64), g=10, bf=0, sc_threshold=0)


def seconds(path):
    return len(read_all(path)[0]) / 10


def names(folder):
    return sorted({path.name for path in folder.iterdir()} - {".camera-clips", core.OUTPUT_MARK})


def test_a_scan_saves_each_event_with_its_margins_and_may_be_run_again(oddframe, toy_model, recording, tmp_path):
    command = ["scan", recording, "--model", toy_model, "--clips", tmp_path, "--set", "clips.before_s=2"]
    assert [oddframe(*command).exit_code for _ in range(2)] == [0, 0]
    (clip,) = tmp_path.iterdir()
    assert re.fullmatch(r"recording_00h00m0[78]s_alarm\.mp4", clip.name)
    colours = [frame.to_array().mean(axis=(0, 1)).argmax() for frame in read_all(clip)[0]]
    assert re.fullmatch("1{15,35}0{40}1{45,60}", "".join(map(str, colours)))
    before = clip.read_bytes()
    oddframe(*command, "--set", "clips.after_s=0", "--set", "clips.folder_mb=0.001", "--overwrite")
    assert (clip.read_bytes(), names(tmp_path)) == (before, [f"{clip.stem}-2.mp4", clip.name])


def test_sources_with_the_same_name_are_told_apart(detector, recording, tmp_path):
    for camera in ("east", "west"):
        (tmp_path / camera).mkdir()
        shutil.copy(recording, tmp_path / camera / "-$(a) 門.mp4")
    with core.open_sink("clips", to=tmp_path / "clips") as sink:
        list(detector.scan_all([tmp_path / "east", tmp_path / "west"], sinks=[sink]))
    assert [name.partition("_")[0] for name in names(tmp_path / "clips")] == ["a-門", "west-a-門"]


@given(st.text(st.characters(exclude_categories=()), max_size=300))
def test_any_text_makes_a_harmless_name(text):
    name = safe(text, 50)
    assert len(name.encode()) <= 50
    assert re.fullmatch(r"(?!-)([\w-]|[^\x00-\xa0])*", name)


def test_a_destination_that_is_a_file_is_refused(recording):
    with pytest.raises(core.ConfigError, match="cannot be used as a folder"):
        core.open_sink("clips", to=recording)


def test_a_clip_that_cannot_be_cut_costs_only_itself(stream, tmp_path, caplog):
    camera = Camera(stream, keep_s=5).play(30)
    with core.open_sink("clips", to=tmp_path) as sink:
        assert tell(sink, camera.source, 1, 2).extras == tell(sink, source_of(), 1, 2).extras == {}
        assert Path(tell(sink, camera.source, 27, 28).extras["clip"]).exists()
    assert caplog.text.count("could not be saved") == 2


def test_a_cameras_clip_is_there_for_the_alert_and_gains_its_margin_later(stream, tmp_path):
    cameras = [Camera(stream, name) for name in ("gate", "rtsp://***@10.0.0.5/yard")]
    with core.open_sink("clips", to=tmp_path, before_s=3, after_s=4) as sink:
        for camera in cameras:
            tell(sink, camera.play(6, sink).source, 5, 6, over=False)
        clips = [Path(tell(sink, camera.play(9, sink).source, 5, 8).extras["clip"]) for camera in cameras]
        assert list(map(seconds, clips)) == [7, 7]
        cameras[0].play(15, sink)
        cameras[1].play(10, sink)
        assert list(map(seconds, clips)) == [10, 7]
    assert list(map(seconds, clips)) == [10, 8]
    assert names(tmp_path) == [f"{name}_2025-03-01T12-00-05_alarm.mp4" for name in ("10-0-0-5-yard", "gate")]


def test_an_event_longer_than_a_camera_holds_is_saved_in_parts(stream, tmp_path):
    camera = Camera(stream, keep_s=45)
    with core.open_sink("clips", to=tmp_path, after_s=0) as sink:
        tell(sink, camera.play(11, sink).source, 10, 11, over=False)
        extras = tell(sink, camera.play(91, sink).source, 10, 90).extras
    assert extras["clip"] == extras["clip_parts"][0]
    assert list(map(seconds, extras["clip_parts"])) == [35, 30, 20]


def test_an_endless_event_stops_at_the_limit_for_one_clip(stream, tmp_path, caplog):
    camera = Camera(stream)
    with core.open_sink("clips", to=tmp_path, clip_mb=0.25) as sink:
        tell(sink, camera.play(1, sink).source, 0, 1, over=False)
        assert "clip" in tell(sink, camera.play(200, sink).source, 0, 200).extras
    assert 150_000 < sum(path.stat().st_size for path in tmp_path.glob("*.mp4")) <= 250_000
    assert caplog.text.count("ends early") == 1


def test_only_the_oldest_clips_from_cameras_make_way_even_after_a_restart(stream, tmp_path):
    camera = Camera(stream).play(60)
    (theirs := tmp_path / "gate_2020-01-01T00-00-00_alarm.mp4").write_bytes(bytes(10**6))
    os.utime(theirs, (0, 0))

    def saved(start_s, **options):
        with core.open_sink("clips", to=tmp_path, before_s=0, after_s=0, **options) as sink:
            return Path(tell(sink, camera.source, start_s, start_s + 2).extras["clip"])

    edited, oldest, older = saved(0), saved(10), saved(20)
    edited.write_bytes(b"trimmed by the user")
    newest = saved(30, folder_mb=2.5 * oldest.stat().st_size / 1e6)
    assert names(tmp_path) == [path.name for path in (theirs, edited, older, newest)]
    last = saved(40, folder_mb=1e-6).name
    assert names(tmp_path) == [theirs.name, edited.name, last]
