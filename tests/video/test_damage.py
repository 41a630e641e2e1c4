"""Damaged and missing stretches become gaps, and reading goes on after them."""

import random

import numpy as np
import pytest

from footage import packets_of, read_all, textured, write_video, zero_bytes
from oddframe import core

KINDS = {
    "h264.mp4": {"bf": 0, "sc_threshold": 0, "muxer": {"movflags": "faststart"}},
    "b-frames.mp4": {"sc_threshold": 0, "muxer": {"movflags": "faststart"}},
    "fragments.mp4": {"sc_threshold": 0, "muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "h264.mkv": {"sc_threshold": 0},
    "h264.ts": {"sc_threshold": 0},
    "h264.flv": {"sc_threshold": 0},
    "hevc.mp4": {"codec": "libx265", "x265-params": "open-gop=0", "muxer": {"movflags": "faststart"}},
    "mpeg4.avi": {"codec": "mpeg4", "b": "1M"},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "mpeg2.mpg": {"codec": "mpeg2video", "b": "1M"},
    "vp9.webm": {"codec": "libvpx-vp9", "deadline": "realtime", "cpu-used": 8},
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Eight seconds of each kind, with a keyframe every second."""
    folder = tmp_path_factory.mktemp("originals")
    return {name: write_video(folder / name, textured(200), fps=25, g=25, **options) for name, options in KINDS.items()}


@pytest.fixture
def video(originals, name, tmp_path):
    (tmp_path / name).write_bytes(originals[name].read_bytes())
    return tmp_path / name


def position_at(path, time_s):
    packets = [packet for packet in packets_of(path) if packet[0] is not None]
    return next(position for position, _, stamp_s in packets if stamp_s - packets[0][2] >= time_s)


def small(frame):
    return frame.to_array((40, 30)).astype(int)


@pytest.mark.parametrize("name", KINDS)
def test_a_wiped_stretch_is_a_gap_and_later_frames_keep_their_times(video):
    intact = [small(frame) for frame in read_all(video)[0]]
    zero_bytes(video, position_at(video, 3.3), position_at(video, 4.5))
    frames, gaps = read_all(video)
    assert [gap.reason for gap in gaps] == ["damaged data"]
    assert 2.8 <= gaps[0].start_s <= 3.6
    assert 4.4 <= gaps[0].end_s <= 5.05
    assert frames[-1].end_s == pytest.approx(8)
    later = [frame for frame in frames if frame.start_s > 4]
    assert all(np.abs(small(frame) - intact[round(frame.start_s * 25)]).mean() < 1 for frame in later)


@pytest.mark.parametrize("name", ["h264.mp4", "b-frames.mp4", "h264.mkv", "h264.flv", "hevc.mp4", "mpeg4.avi"])
def test_the_end_that_a_cut_file_promised_is_a_gap(video):
    video.write_bytes(video.read_bytes()[: position_at(video, 5.3) + 30])
    _, (gap,) = read_all(video)
    assert (gap.start_s, gap.end_s) == (pytest.approx(5.2, abs=0.25), pytest.approx(8, abs=0.1))


@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mp4"])
def test_a_damaged_start_is_a_gap_and_moves_no_time(video):
    position, size, _ = packets_of(video)[0]
    zero_bytes(video, position, position + size)
    frames, gaps = read_all(video)
    assert gaps == [core.Gap(0, pytest.approx(1), "damaged data")]
    assert frames[-1].end_s == pytest.approx(8)


@pytest.mark.parametrize("name", ["h264.ts"])
def test_a_recording_that_starts_between_keyframes_says_so(video):
    data = video.read_bytes()
    video.write_bytes(data[: 3 * 188] + data[position_at(video, 0.5) :])
    reader = core.read_video(video)
    assert list(reader)[-1].end_s == pytest.approx(7)
    assert "starts between keyframes" in reader.notes[0]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_an_outage_in_a_steady_recording_is_a_gap(tmp_path, name):
    times_s = np.r_[0:2:0.1, 9:11:0.1]
    _, gaps = read_all(write_video(tmp_path / name, textured(40), times_s=times_s, bf=0))
    assert gaps == [core.Gap(pytest.approx(2), pytest.approx(9), "missing frames")]


def test_a_stray_frame_does_not_hide_an_outage(tmp_path):
    times_s = np.r_[0:1:0.1, 100, 200:201:0.1]
    _, gaps = read_all(write_video(tmp_path / "a.mkv", textured(len(times_s)), times_s=times_s, bf=0))
    assert sum(gap.end_s - gap.start_s for gap in gaps) == pytest.approx(198.9)


@pytest.mark.parametrize("name", ["fragments.mp4"])
def test_a_fragment_with_a_broken_header_costs_only_itself(video):
    fragment = video.read_bytes().rindex(b"moof", 0, position_at(video, 3.5)) - 4
    zero_bytes(video, fragment, fragment + 512)
    frames, gaps = read_all(video)
    assert (len(frames), gaps) == (175, [core.Gap(pytest.approx(3), pytest.approx(4), "damaged data")])


@pytest.mark.parametrize("name", ["h264.mp4", "h264.flv"])
def test_what_follows_a_false_end_is_a_gap(video):
    video.write_bytes(2 * video.read_bytes())
    _, (gap,) = read_all(video)
    assert (gap.start_s, gap.end_s) == pytest.approx((8, 16), abs=0.1)
    assert "could not be read" in gap.reason


def test_a_stream_with_intra_refresh_recovers(tmp_path):
    path = write_video(tmp_path / "a.ts", textured(200), fps=25, g=25, bf=0, **{"intra-refresh": 1})
    zero_bytes(path, position_at(path, 2.2) + 188, position_at(path, 2.4))
    frames, (gap,) = read_all(path)
    assert (gap.end_s < 4.5, frames[-1].end_s) == (True, pytest.approx(8))


def test_a_raw_stream_warns_that_its_times_may_be_early_after_a_gap(tmp_path):
    path = write_video(tmp_path / "a.h264", textured(100), g=25, bf=0, sc_threshold=0)
    zero_bytes(path, packets_of(path)[30][0] + 20, packets_of(path)[60][0] + 20)
    video = core.read_video(path)
    assert sum(isinstance(item, core.Gap) for item in video) == 1
    assert "may be early" in video.notes[-1]


def test_harmless_faults_in_every_frame_do_not_make_a_stream_unreadable(tmp_path):
    path = write_video(tmp_path / "a.hevc", textured(20), codec="libx265", g=1)
    malformed_metadata, start_code = b"\0\0\0\1\x4e\x01\x05\xff\xff\x10\x80", b"\0\0\1\x28\x01"
    path.write_bytes(path.read_bytes().replace(start_code, malformed_metadata + start_code))
    video = core.read_video(path)
    assert [type(item) for item in video] == [core.Frame] * 20
    assert "breaks its codec's rules" in video.notes[0]


@pytest.mark.parametrize("name", KINDS)
def test_random_damage_gives_an_unbroken_timeline_or_a_clear_error(video):
    rng, original, readable = random.Random(video.name), video.read_bytes(), 0
    for _ in range(8):
        data = bytearray(original)
        for _ in range(rng.randint(1, 4)):
            at, length = rng.randrange(len(data)), rng.choice([1, 50, 5000])
            data[at : at + length] = rng.choice([b"", bytes(length), rng.randbytes(length)])
        video.write_bytes(data)
        try:
            readable += bool(read_all(video)[0])
        except core.VideoError:
            continue
    assert readable >= 4


def test_whole_groups_that_fail_after_a_start_between_keyframes_are_a_gap(tmp_path):
    video = write_video(tmp_path / "late.ts", textured(80), g=10, bf=0, sc_threshold=0)
    position, size, _ = packets_of(video)[10]
    zero_bytes(video, position + size // 4, position + size // 2)
    data = video.read_bytes()
    video.write_bytes(data[: 3 * 188] + data[packets_of(video)[5][0] :])
    frames, gaps = read_all(video)
    assert (gaps, frames[-1].end_s) == ([core.Gap(0, pytest.approx(1), "damaged data")], pytest.approx(7))
