"""Damaged and missing stretches become gaps, and reading goes on after them."""

import random
import struct
from fractions import Fraction

import numpy as np
import pytest

from footage import packets_of, read_all, textured, write_video, zero_bytes
from oddframe import core
from oddframe.video.clips.recordings import recording_of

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


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *((name, "libx264") for name in ("a.ts", "a.mpg", "a.mkv", "a.mp4", "a.flv", "a.h264")),
        *((name, "libx265") for name in ("a.ts", "a.mp4", "a.hevc")),
        ("a.ts", "mpeg2video"),
    ],
)
def test_what_comes_before_the_first_keyframe_is_a_gap_and_moves_no_time(tmp_path, name, codec):
    options = {"x265-params": "bframes=0"} if codec == "libx265" else {"sc_threshold": 10**9 * (codec != "libx264")}
    pictures = list(textured(170, width=96, height=64))
    path = write_video(tmp_path / name, pictures, codec=codec, without=range(10), g=150, bf=0, **options)
    frames, gaps = read_all(path)
    assert gaps == [core.Gap(0, pytest.approx(14, abs=0.11), "the recording starts between keyframes")]
    assert (len(frames), frames[-1].end_s) == (20, pytest.approx(16, abs=0.11))
    recording = recording_of(path, None)
    (shown,) = recording.frames(frames[5].start_s, frames[5].end_s)
    assert np.abs(shown.to_array().astype(int) - frames[5].to_array()).mean() < 1
    assert len(read_all(recording.cut(13, 16.5, tmp_path / "clip").path)[0]) == 20
    recording.close()


def test_frames_before_the_first_keyframe_that_an_edit_list_hides_are_no_gap(tmp_path):
    options = {"times_s": np.arange(-15, 15) / 10, "g": 10, "bf": 0, "sc_threshold": 0}
    frames, gaps = read_all(write_video(tmp_path / "a.mp4", textured(30), without=range(3), **options))
    assert (len(frames), gaps) == (15, [])


@pytest.mark.parametrize("blank", [b"\0", b"\xff"])
@pytest.mark.parametrize("name", ["mpeg2.mpg", "h264.mp4", "h264.mkv", "h264.flv", "mpeg4.avi"])
def test_padding_after_a_recording_is_not_footage(video, blank):
    video.write_bytes(video.read_bytes() + blank * 3_000_000)
    frames, gaps = read_all(video)
    assert (frames[-1].end_s, gaps) == (pytest.approx(8), [])


@pytest.mark.parametrize("name", ["h264.mp4"])
def test_padding_does_not_lengthen_what_could_not_be_read(video):
    video.write_bytes(2 * video.read_bytes() + bytes(3_000_000))
    assert read_all(video)[1][0].end_s == pytest.approx(16, abs=0.1)


@pytest.mark.parametrize(("scale", "rate"), [(2**31 - 1, 25), (100, 1), (1, 10**6)])
@pytest.mark.parametrize("name", ["mpeg4.avi"])
def test_an_avi_header_with_an_absurd_rate_is_refused_until_a_rate_is_given(video, scale, rate):
    data = bytearray(video.read_bytes())
    struct.pack_into("<II", data, data.index(b"strh") + 28, scale, rate)
    video.write_bytes(data)
    with pytest.raises(core.VideoError, match=r"a frame lasts .* --fps"):
        read_all(video)
    frames, gaps = read_all(video, fps=25)
    assert (frames[-1].end_s, gaps) == (pytest.approx(8), [])


def test_frames_that_are_hours_apart_are_each_shown_briefly(tmp_path):
    frames, _ = read_all(write_video(tmp_path / "a.mkv", textured(5), fps=Fraction(1, 7200), bf=0))
    assert [(frame.start_s, frame.end_s) for frame in frames[:2]] == [(0, 2), (7200, 7202)]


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
    assert (gaps, frames[-1].end_s) == (
        [core.Gap(0, pytest.approx(1.5), "the recording starts between keyframes")],
        pytest.approx(7.5),
    )
