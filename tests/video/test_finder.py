import csv
import json
import os
import random
import struct
import zipfile

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from footage import plain, read_all, scene, write_video
from oddframe import core

ENCRYPTED = random.Random(0).randbytes(40_000)


def listed(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [path.relative_to(root).as_posix() for path in core.find_videos(root)]


def test_videos_and_folders_of_frames_are_found_at_any_depth_in_natural_order(tmp_path):
    names = ["cam10/a.MP4", "cam2/day/b.dav", "cam2/cover.jpg", "frames/1.png", "frames/2.png", "._a.mp4"]
    assert listed(tmp_path, *names) == ["cam2/day/b.dav", "cam10/a.MP4", "frames"]


def test_frames_are_not_hidden_by_a_folder_of_thumbnails(tmp_path):
    assert listed(tmp_path, "cover.png", "cam/1.png", "cam/2.png", "cam/thumbs/1.png") == ["cam", "cam/thumbs"]


def test_files_that_are_passed_over_are_counted_aloud(tmp_path, caplog):
    assert listed(tmp_path, "a.mp4", "b.bin", "c.bin", "d") == ["a.mp4"]
    assert "2 .bin, 1 with no suffix" in caplog.text


def test_a_link_back_to_a_parent_is_followed_once(tmp_path):
    (tmp_path / "again").symlink_to(tmp_path)
    assert listed(tmp_path, "a.mp4") == ["a.mp4"]


def write_pictures(folder, names):
    for name in names:
        Image.fromarray(plain((40, 160, 60))).save(folder / name, "JPEG")


@pytest.mark.parametrize("name", ["ch1.dat", "ch1.bin", "ch1", "ch1.001", "ch1.mp4.tmp", "ch1.dav_"])
@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("mp4", {}),
        ("ts", {}),
        ("mkv", {}),
        ("h264", {}),
        ("mpg", {"codec": "mpeg2video", "fps": 25}),
        ("mjpeg", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
    ],
)
def test_a_recording_is_found_whatever_it_is_called_and_its_thumbnails_are_not(tmp_path, name, suffix, options):
    write_video(tmp_path / f"video.{suffix}", scene(("alarm", 1)), **options).rename(tmp_path / name)
    write_pictures(tmp_path, ["1.jpg", "2.jpg"])
    assert listed(tmp_path) == [name]


def test_what_could_be_footage_in_an_unknown_format_is_a_source(tmp_path):
    (tmp_path / "ch1.g64").write_bytes(bytes(2**14) + ENCRYPTED + bytes(10**6))  # a header, and room to spare
    (tmp_path / "ch2.g64").touch()
    (tmp_path / "unclosed.tmp").write_bytes(b"\0\0\0\x14ftypisom\0\0\0\0isom")
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("ch1.dat", ENCRYPTED)
    assert listed(tmp_path) == ["ch1.g64", "ch2.g64", "export.zip", "unclosed.tmp"]


def test_the_other_files_of_a_recorder_are_no_sources(tmp_path, toy_model):
    log = "".join(f"2026-03-01 12:{at % 60:02} motion on channel {at}\n" for at in range(5000))
    for name in ("recorder.log.1", "README", "list.m3u8"):
        (tmp_path / name).write_text(log)
    for name in ("Player.exe", "Thumbs.db", "manual.pdf", "recorder.log.2.gz", "sound.aac"):
        (tmp_path / name).write_bytes(ENCRYPTED)
    (tmp_path / "a.sig").write_bytes(ENCRYPTED[:512])
    with zipfile.ZipFile(tmp_path / "logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("messages", log)
    write_pictures(tmp_path, ["a.thm"])
    os.mkfifo(tmp_path / "control")
    (tmp_path / "latest.log").symlink_to(tmp_path / "rotated.log")
    (tmp_path / "model").symlink_to(toy_model)
    assert listed(tmp_path, "a.mp4") == ["a.mp4"]


def test_sound_beside_the_recordings_is_no_source_but_video_in_the_same_format_is(tmp_path):
    noise = np.random.default_rng(0).integers(-9999, 9999, (1, 200_000), np.int16)
    for name in ("call.ogg", "call.mka"):
        with av.open(tmp_path / name, "w") as container:
            stream = container.add_stream("libopus", 8000, layout="mono")
            sound = av.AudioFrame.from_ndarray(noise, "s16", "mono")
            sound.sample_rate = 8000
            container.mux([*stream.encode(sound), *stream.encode(None)])
    write_video(tmp_path / "door.ogg", scene(("alarm", 1)), codec="libvpx")
    assert listed(tmp_path) == ["door.ogg"]


@given(
    st.sampled_from("<>"), st.sampled_from(["III", "QQI", "IQII", "QIIII"]), st.integers(1, 3000), st.integers(0, 99)
)
def test_a_binary_index_is_no_source(tmp_path_factory, order, fields, count, seed):
    rng, folder = random.Random(seed), tmp_path_factory.mktemp("index")
    rows = [(1_770_000_000 + 2 * at, 90_000 * at + rng.randrange(9000), at, 1, 0) for at in range(count)]
    (folder / "index.dat").write_bytes(b"".join(struct.pack(order + fields, *row[: len(fields)]) for row in rows))
    assert listed(folder) == []


def test_frames_are_not_hidden_by_a_video_but_each_videos_thumbnail_is(tmp_path):
    frames = [f"frames/{5 * at}.jpg" for at in range(12)]
    recordings = [f"recordings/{at}.{suffix}" for at in range(12) for suffix in ("mp4", "jpg")]
    found = listed(tmp_path, *frames, "frames/clips/a.mp4", *recordings)
    assert found == ["frames", "frames/clips/a.mp4", *recordings[::2]]


def test_a_short_series_of_frames_beside_a_long_one_is_read_too(tmp_path):
    write_pictures(tmp_path, [*(f"door{at}.jpg" for at in range(120)), *(f"yard{at}.jpg" for at in range(10)), "a.jpg"])
    frames, gaps = read_all(tmp_path)
    assert (len(frames), gaps) == (130, [])


def test_folders_that_cannot_be_reached_are_sources(tmp_path):
    root = tmp_path / "cameras"
    for folder in (root / "quiet day", tmp_path / "mount point"):
        folder.mkdir(parents=True)
    (root / "dangling").symlink_to(tmp_path / "mount point" / "cam")
    (root / "loop").symlink_to(root / "loop")
    (root / "unmounted").symlink_to(tmp_path / "mount point")
    assert listed(root, "a.mp4") == ["a.mp4", "dangling", "loop", "unmounted"]
    assert core.find_videos(root, features=True) == [root / name for name in ("dangling", "loop", "unmounted")]


def test_footage_that_is_not_examined_is_an_error_in_every_output(oddframe, toy_model, recording, tmp_path):
    root, table, report = tmp_path / "cameras", tmp_path / "events.csv", tmp_path / "report"
    for folder in (root, report):
        folder.mkdir()
    (root / "door.dat").write_bytes(recording.read_bytes())
    (root / "lobby.dat").write_bytes(ENCRYPTED)
    (root / "yard").symlink_to(tmp_path / "unmounted")
    write_pictures(root, ["1.jpg", "2.jpg"])

    result = oddframe("scan", root, "--model", toy_model, "--json", "--csv", table, "--report", report)
    door, lobby, yard = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, len(door["events"]), door["error"]) == (1, 1, None)
    printed = oddframe("scan", root, "--model", toy_model).stdout
    rows = [" ".join(row) for row in csv.reader(table.read_text("utf-8-sig").splitlines())]
    pages = "".join(path.read_text() for path in report.rglob("*") if path.suffix in (".html", ".js"))
    for failed in (lobby, yard):
        assert any("NOT READ" in line and failed["source"] in line for line in printed.splitlines())
        assert failed["error"] in pages
        assert any(failed["source"] in row and failed["error"] in row for row in rows)
