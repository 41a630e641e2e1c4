import ctypes
import os
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from footage import packets_of, read_all, textured, write_video, zero_bytes
from oddframe import core
from oddframe.video.clips.gops import copy_of
from oddframe.video.clips.hevc import ParameterSets
from oddframe.video.clips.recordings import recording_of
from oddframe.video.decoder import Decoder
from oddframe.video.files import VideoFile

OPEN = {"x264-params": "open-gop=1:keyint=12:min-keyint=12:scenecut=0:bframes=3:b-adapt=0"}
REFRESH = {"x264-params": "intra-refresh=1:keyint=10:bframes=0"}
SAMPLES = sorted(Path(os.environ.get("ODDFRAME_DATA", "absent")).glob("formats/*/*"))


def video(path, count=60, width=96, **options):
    return write_video(path, textured(count, width=width, height=64), **({"g": 12} | options))


def pixels(frame):
    return frame.to_array((32, 32), grey=True).astype(int)


def check(path, folder, **options):
    """Frames and clips of overlapping intervals against a plain reading. Gives each clip's suffix, if it is a copy."""
    frames, kinds = read_all(path, **options)[0], []
    with closing(recording_of(path, options.get("fps"))) as recording:
        for number, shares in enumerate([(0, 0.15), (0.19, 0.41), (0.39, 0.62), (0.8, 1.5)]):
            start_s, end_s = (frames[0].start_s + share * (frames[-1].end_s - frames[0].start_s) for share in shares)
            wanted = [each for each in frames if each.end_s > start_s + 1e-6 and each.start_s < end_s - 1e-6]
            for found, frame in zip(recording.frames(start_s, end_s), wanted, strict=True):
                assert (found.start_s, found.size) == (pytest.approx(frame.start_s, abs=1e-3), frame.size)
                assert np.array_equal(pixels(found), pixels(frame))
            cut = recording.cut(start_s, end_s, folder / f"clip.{number}")
            assert cut.start_s - 1e-3 <= wanted[0].start_s < wanted[-1].end_s <= cut.end_s + 1e-3
            covered = [each for each in frames if cut.start_s - 1e-3 <= each.start_s < cut.end_s - 1e-3]
            pairs = list(zip(read_all(cut.path)[0], covered, strict=True))
            assert all(abs(found.start_s + cut.start_s - frame.start_s) < 2e-3 for found, frame in pairs)
            assert pairs[0][0].size == covered[0].size
            error = max(np.abs(pixels(found) - pixels(frame)).mean() for found, frame in pairs)
            assert error < 6
            kinds.append("encoded" if error else cut.path.suffix)
    return kinds


@pytest.mark.parametrize(
    ("name", "options", "kind"),
    [
        *((f"a.{suffix}", OPEN, ".mp4") for suffix in ("mp4", "mkv", "ts", "avi", "h264")),
        ("a.flv", {"bf": 0}, ".mp4"),
        ("a.ts", {"codec": "libx265"}, ".mp4"),
        ("a.avi", {"codec": "mpeg4", "bf": 2}, ".mp4"),
        ("a.mpg", {"codec": "mpeg2video", "bf": 2, "fps": 25}, ".mkv"),
        ("a.mjpeg", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}, ".mkv"),
        ("a.y4m", {"codec": "rawvideo"}, "encoded"),
        ("a.mkv", {"times_s": np.cumsum(np.tile([0.04, 0.3, 0.1], 20))}, ".mp4"),
    ],
)
def test_frames_and_clips_are_those_of_the_times_asked(name, options, kind, tmp_path):
    assert check(video(tmp_path / name, **options), tmp_path) == 4 * [kind]


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_samples_from_other_programs(path, tmp_path):
    check(path, tmp_path)


@pytest.mark.parametrize(("name", "options"), [("a.ts", OPEN), ("a.h264", OPEN), ("a.ts", REFRESH)])
def test_a_file_that_begins_in_mid_stream(name, options, tmp_path):
    data = (path := video(tmp_path / name, **options)).read_bytes()
    path.write_bytes(data[len(data) // 188 // 4 * 188 :])
    check(path, tmp_path)


@pytest.mark.parametrize(("width", "across"), [(96, ".mp4"), (128, "encoded")])
def test_timestamps_that_restart_and_a_size_that_changes(width, across, tmp_path):
    parts = video(tmp_path / "a.ts").read_bytes(), video(tmp_path / "b.ts", width=width).read_bytes()
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert check(joined, tmp_path) == [".mp4", ".mp4", across, ".mp4"]


def test_a_copy_keeps_rotation_and_pixel_aspect(tmp_path):
    def prepare(stream):
        stream.set_display_rotation(90, hflip=True)
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    path = video(tmp_path / "a.mp4", prepare=prepare)
    assert read_all(path)[0][0].size == (64, 192)
    assert check(path, tmp_path) == 4 * [".mp4"]


def test_a_folder_with_a_frame_missing(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for number, picture in enumerate(textured(20, width=96, height=64)):
        if number != 14:
            Image.fromarray(picture).save(folder / f"{number}.png")
    assert check(folder, tmp_path, fps=5) == 4 * ["encoded"]


def test_damage_gives_no_frames_and_shifts_none(tmp_path):
    path = video(tmp_path / "a.mp4", bf=0)
    position, size, _ = packets_of(path)[28]
    zero_bytes(path, position, position + size)
    frames, (gap,) = read_all(path)
    recording = recording_of(path, None)
    assert [each.start_s for each in recording.frames(0, 6)] == pytest.approx([each.start_s for each in frames])
    with pytest.raises(core.VideoError, match="no footage"):
        recording.frames(gap.start_s, gap.end_s)


def test_it_opens_nothing_until_asked_and_has_nothing_past_the_end(tmp_path):
    recording = recording_of(tmp_path / "a.mp4", None)
    with pytest.raises(core.VideoError, match="no such file"):
        recording.frames(0, 1)
    video(tmp_path / "a.mp4")
    assert [each.start_s for each in recording.frames(2, 2)] == pytest.approx([2])
    with pytest.raises(core.VideoError, match="no footage"):
        recording.cut(6, 9, tmp_path / "clip")
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


def test_no_file_is_written_over(tmp_path):
    before = (path := video(tmp_path / "a.mp4")).read_bytes()
    with pytest.raises(FileExistsError):
        recording_of(path, None).cut(1, 2, tmp_path / "a")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", OPEN), ("a.mp4", {"g": 999, "sc_threshold": 0}), ("a.y4m", {"codec": "rawvideo"})]
)
def test_a_clip_ends_early_at_its_limit_but_holds_the_start(name, options, tmp_path):
    recording = recording_of(video(tmp_path / name, 400, **options), None)
    cut = recording.cut(20, 40, tmp_path / "clip", most_bytes=15_000)
    assert cut.path.stat().st_size <= 15_000
    assert cut.start_s <= 20 < cut.end_s < 40
    assert len(read_all(cut.path)[0]) == round(10 * (cut.end_s - cut.start_s))
    with pytest.raises(core.VideoError, match="not even one frame"):
        recording.cut(20, 40, tmp_path / "other", most_bytes=100)


def test_ascending_intervals_cost_one_pass_and_little_decoding(tmp_path, monkeypatch):
    recording, calls = recording_of(video(tmp_path / "a.mp4", 600), None, kept_bytes=60_000), []

    def counted(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: calls.append(name) or real(*given, **named))

    counted(VideoFile, "timed_packets")
    counted(Decoder, "decode")
    for start_s in (10, 10.5, 50, 50.5):
        assert len(list(recording.frames(start_s, start_s + 1))) == 10
    assert (calls.count("timed_packets"), calls.count("decode") < 160) == (1, True)
    assert next(recording.frames(1, 2)).start_s == pytest.approx(1)
    assert calls.count("timed_packets") == 2  # so the start was not still in memory


def test_sinks_get_the_recording_in_a_scan(detector, recording):
    class Looking(core.Sink):
        def notice(self, source, notice):
            seen.append(next(source.recording.frames(10, 11)).to_array().mean(axis=(0, 1)).argmax())

    seen = []
    detector.scan(recording, sinks=[Looking()])
    assert seen == [0, 0]  # red


def hevc(path, settings="", **options):
    return video(path, codec="libx265", **{"x265-params": f"repeat-headers=1:{settings}"}, **options)


def unit_types(packet):
    data = bytes(packet)
    while data:
        yield data[4] >> 1
        data = data[4 + int.from_bytes(data[:4]) :]


@pytest.mark.parametrize(
    ("suffix", "settings"), [("ts", ""), ("hevc", ""), ("mp4", ""), ("mkv", ""), ("ts", "temporal-layers=3")]
)
def test_hevc_is_copied_as_hvc1_with_its_parameter_sets_in_the_header_alone(suffix, settings, tmp_path):
    assert check(hevc(tmp_path / f"a.{suffix}", settings), tmp_path) == 4 * [".mp4"]
    with av.open(str(tmp_path / "clip.2.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert codec.codec_tag == "hvc1"
        assert {kind for packet in container.demux() for kind in unit_types(packet)}.isdisjoint({32, 33, 34})
        for kind in (32, 33, 34):  # a list that is marked as complete, of one unit
            assert bytes([0x80 | kind, 0, 1]) in codec.extradata


def test_hevc_whose_parameter_sets_change_keeps_its_pictures(tmp_path):
    parts = hevc(tmp_path / "a.ts").read_bytes(), hevc(tmp_path / "b.ts", "signhide=0:sao=0").read_bytes()
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert check(joined, tmp_path) == [".mp4", ".mp4", "encoded", ".mp4"]


@given(st.binary(max_size=60), st.lists(st.binary(max_size=9), max_size=4), st.sampled_from([0x40, 0x42, 0x44, 2]))
def test_any_bytes_can_be_searched_for_parameter_sets(header, units, kind):
    packet = b"".join(b"\0\0\1" + bytes([kind]) + unit for unit in units[:1]) + b"".join(units[1:])
    sets = ParameterSets(header, packet, [])
    with suppress(ValueError):  # two of one id
        assert not ParameterSets(None, sets.stripped(packet), []).header


@given(st.binary(min_size=1, max_size=300))
def test_a_copied_packet_is_followed_by_the_zeros_that_ffmpeg_reads(data):
    copy = copy_of(av.Packet(data), None)
    assert ctypes.string_at(copy.buffer_ptr, copy.size + 64) == data + bytes(64)
