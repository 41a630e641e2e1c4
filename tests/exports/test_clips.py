import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disks import files_of_at_most
from footage import read_all, textured, write_video
from oddframe import core
from oddframe_plugins.exports.folder import safe
from sources import Camera, source_of, steps, tell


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
        for source in (camera.source, source_of()):
            assert list(tell(sink, source, 1, 2).extras) == ["clip_error"]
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


@pytest.fixture
def disk(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    return (usage := SimpleNamespace(total=10**12, free=10**11))


def hearing(sink):
    sink.on_fault = lambda source, notice: lines.append(notice.to_dict(source))
    return (lines := [])


def test_no_clip_is_deleted_unasked(stream, tmp_path):
    camera = Camera(stream).play(20)
    with core.open_sink("clips", to=tmp_path) as sink:
        old = Path(tell(sink, camera.source, 1, 2).extras["clip"])
        (entry,) = (tmp_path / ".camera-clips").iterdir()
        entry.rename(entry.with_name(entry.name.replace(f"-{old.stat().st_size}-", f"-{10**11}-")))
        os.truncate(old, 10**11)  # a hole, which takes no room
        tell(sink, camera.source, 11, 12)
    assert len(names(tmp_path)) == 2
    old.unlink()


@pytest.mark.parametrize(("size", "kept_free"), [(10**12, 10**9), (10**9, 5 * 10**7)])
def test_saving_stops_with_an_alert_before_the_disk_is_full_and_resumes(size, kept_free, stream, tmp_path, disk):
    camera, disk.total = Camera(stream).play(60), size
    with core.open_sink("clips", to=tmp_path) as sink:
        lines, found = hearing(sink), []
        for number, share in enumerate([1.1, 0.9, 1.1, 1.3]):
            disk.free = round(share * kept_free)
            sink.scores(camera.source, steps(10 * number))
            found.append((len(lines), *tell(sink, camera.source, 10 * number, 10 * number + 1).extras))
    assert found == [(0, "clip"), (1, "clip_error"), (1, "clip_error"), (2, "clip")]
    assert [(line["type"], line["sink"], line["start_s"]) for line in lines] == [
        ("fault_start", "clips", 11),
        ("fault_end", "clips", 11),
    ]
    assert (len(names(tmp_path)), sink.lost) == (2, 2)


def test_a_full_disk_loses_one_clip_for_each_event_and_none_without(stream, tmp_path, disk):
    camera, disk.free = Camera(stream), 0
    with core.open_sink("clips", to=tmp_path) as sink:
        lines = hearing(sink)
        camera.play(5, sink)
        assert (len(lines), sink.lost) == (1, 0)
        tell(sink, camera.source, 5, 6, over=False)
        camera.play(80, sink)  # in three parts
        tell(sink, camera.source, 5, 80)
    assert sink.lost == 1


def test_a_clip_is_not_let_fill_the_disk(stream, tmp_path, disk, monkeypatch):
    monkeypatch.setattr("oddframe_plugins.exports.clips._FRAME_BYTES", 0)
    camera, disk.free = Camera(stream).play(60), 60_000
    with core.open_sink("clips", to=tmp_path, keep_free_mb=0.04) as sink:
        lines, extras = hearing(sink), tell(sink, camera.source, 5, 55).extras
        assert (len(lines), extras["clip_error"]) == (1, "the disk is nearly full")
    assert Path(extras["clip"]).stat().st_size <= 40_000


def test_a_disk_that_refuses_a_clip_raises_the_alert_too(stream, tmp_path):
    camera = Camera(stream).play(30)
    with core.open_sink("clips", to=tmp_path) as sink:
        lines = hearing(sink)
        with files_of_at_most(5000):
            assert tell(sink, camera.source, 1, 2).extras == {"clip_error": "File too large"}
        assert (len(lines), names(tmp_path)) == (1, [])
        tell(sink, camera.source, 11, 12)
    assert (len(lines), len(names(tmp_path))) == (2, 1)


def test_a_limit_that_is_set_later_makes_room_on_a_full_disk(stream, tmp_path, disk):
    camera = Camera(stream).play(30)
    with core.open_sink("clips", to=tmp_path) as sink:
        _, newer = (Path(tell(sink, camera.source, start_s, start_s + 1).extras["clip"]) for start_s in (6, 16))
    disk.free = 0
    with core.open_sink("clips", to=tmp_path, folder_mb=1.5 * newer.stat().st_size / 1e6) as sink:
        sink.scores(camera.source, steps(29))
    assert names(tmp_path) == [newer.name]
