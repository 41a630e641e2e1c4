"""Reusing features, quick scans and regions to ignore."""

import itertools
import weakref
from fractions import Fraction

import av
import numpy as np
import pytest

import recordings
from footage import packets_of, plain, read_all, scene, textured, write_video, zero_bytes
from oddframe import core
from oddframe.runtime.batching import Batcher, Encoder, Lane
from oddframe.video.files import VideoFile
from oddframe.video.sampling import Step
from street import texture

FPS = recordings.FPS


def yard(seconds, *dashes_s, contrast=1.0):
    """An empty yard with noise and a clock. In each dash, a figure a twelfth of its height zigzags about."""
    ground, figure = texture(0, 180, 320), texture(1, 45, 24)[::3, ::3] / 3
    for index in range(seconds * FPS):
        picture = ground.copy()
        if any(start_s <= index / FPS < end_s for start_s, end_s in dashes_s):
            left = 200 + abs(3 * index % 46 - 23)
            picture[120:135, left : left + 8] = figure
        yield (128 + contrast * (picture - 128)).astype(np.uint8)[..., None].repeat(3, axis=2)


def filmed(path, pictures, **options):
    options = {"g": 2 * FPS, "sc_threshold": 0, "bf": 0, "preset": "veryfast", "crf": 23} | options
    return write_video(path, recordings.as_filmed(pictures), fps=FPS, **options)


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """Dashes for a second that no keyframe shows, and for five seconds."""
    return filmed(tmp_path_factory.mktemp("yard") / "yard.mp4", yard(60, (24.5, 25.5), (41, 46)))


@pytest.fixture(scope="module")
def watcher(tmp_path_factory):
    detector = core.load("cctv-normal", settings={"extractor.size": 96, "extractor.cell": 4}, device="cpu")
    detector.fit_normal(filmed(tmp_path_factory.mktemp("yard") / "normal.mp4", yard(12)))
    return detector


def spans(found):
    return [(round(each.start_s, 3), round(each.end_s, 3)) for each in found]


def test_reuse_saves_work_and_loses_no_brief_small_event(watcher, footage, monkeypatch):
    counts, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, steps: counts.append(len(steps)) or encode(self, steps))
    reused = watcher.scan(footage)
    assert sum(counts) < 0.8 * len(reused.scores)
    np.testing.assert_allclose(spans(reused.events), spans(watcher.scan(footage, reuse=False).events), atol=0.31)
    np.testing.assert_allclose(spans(reused.events), [(24.5, 25.5), (41, 46)], atol=0.5)


@pytest.mark.parametrize("contrast", [1, 0.1])
def test_reuse_hardly_moves_the_default_models_scores(tmp_path, contrast):
    video, detector = filmed(tmp_path / "yard.mp4", yard(8, (4, 5), contrast=contrast)), core.load("cctv-fast")
    np.testing.assert_allclose(detector.scan(video).scores, detector.scan(video, reuse=False).scores, atol=0.02)


def test_a_slow_change_adds_up(detector, tmp_path):
    colours = np.linspace((40, 160, 60), (220, 40, 40), 400)
    video = write_video(tmp_path / "fade.mp4", (np.full((64, 96, 3), colour, np.uint8) for colour in colours))
    np.testing.assert_allclose(*(spans(detector.scan(video, reuse=reuse).events) for reuse in (True, False)), atol=0.5)


def test_a_quick_scan_finds_what_keyframes_show_and_lists_the_rest_as_skipped(watcher, footage):
    timeline = watcher.scan(footage, quick=True)
    np.testing.assert_allclose(spans(timeline.events), [(41, 46)], atol=0.5)
    assert timeline.events[0].score == pytest.approx(watcher.scan(footage).events[1].score, abs=1e-4)
    assert any(each.start_s < 24.5 and each.end_s > 25.5 for each in timeline.skipped)
    assert sum(each.end_s - each.start_s for each in timeline.skipped) >= 30  # the clock does not count as a change
    pieces = sorted([*timeline.times_s.round(3).tolist(), *map(list, spans(timeline.skipped))])
    assert [start for start, _ in pieces] == [0, *(end for _, end in pieces[:-1])]
    assert (timeline.gaps, timeline.duration_s, len(timeline.to_dict()["skipped"])) == ([], 60, len(timeline.skipped))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b-frames.mp4", {"bf": 3, "g": 10, "sc_threshold": 0}),
        ("open.mkv", {"codec": "libx265", "g": 10}),
        ("camera.ts", {"g": 10, "bf": 0}),
        ("raw.h264", {"g": 10, "bf": 0}),
        ("pictures.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
        ("old.avi", {"codec": "mpeg4", "g": 10, "b": 10**6}),
        ("web.webm", {"codec": "libvpx-vp9", "g": 10}),
    ],
)
def test_frames_keep_their_times_and_pixels_in_a_quick_scan(tmp_path, name, options):
    still = next(scene(("normal", 1)))
    video = write_video(tmp_path / name, [*[still] * 80, *scene(("alarm", 2)), *[still] * 80], **options)
    whole = {round(frame.start_s, 3): frame.to_array() for frame in read_all(video, fps=10)[0]}
    items = list(VideoFile(video, 10, quick=True))
    assert [item.start_s for item in items] == [0, *(item.end_s for item in items[:-1])]
    assert [type(item) for item in items if isinstance(item, core.Gap)] == [core.Skipped] * 2
    frames = {round(item.start_s, 3): item.to_array() for item in items if isinstance(item, core.Frame)}
    assert {round(0.1 * at, 3) for at in range(75, 105)} <= frames.keys()
    assert all(np.array_equal(whole[time_s], picture) for time_s, picture in frames.items())


def test_a_damaged_keyframe_is_a_gap_in_a_quick_scan_too(detector, tmp_path):
    video = write_video(tmp_path / "still.mp4", itertools.repeat(next(textured(1)), 200), g=10, bf=0)
    position, size, _ = packets_of(video)[100]
    zero_bytes(video, position + size // 4, position + size // 2)
    timeline = detector.scan(video, quick=True)
    assert timeline.skipped
    assert spans(timeline.gaps) == spans(detector.scan(video).gaps) == [(10, 11)]


def test_the_table_never_calls_skipped_footage_normal(oddframe, footage):
    result = oddframe("scan", footage, "--quick")
    assert ("SKIPPED" in result.stdout, "skipped and not examined" in result.stderr) == (True, True)


def test_an_ignored_region_hides_only_what_is_in_it(watcher, footage):
    def in_the_dash(region):
        timeline = watcher.scan(footage, ignore=[region], quick=True)
        assert timeline.to_dict()["ignored"] == [list(region)]
        return [event for event in timeline.events if event.start_s < 44 < event.end_s]

    assert (len(in_the_dash((0.6, 0.6, 0.8, 0.8))), len(in_the_dash((0.1, 0.6, 0.3, 0.8)))) == (0, 1)


@pytest.mark.parametrize(
    "region", ["0,0,640,360", "0.5,0,0.2,1", "0,0,1,1", "0,0,0.5", "left", "0,0,nan,1", "0;0;0,5;1"]
)
def test_a_wrong_region_is_refused(oddframe, recording, region):
    assert oddframe("scan", recording, "--ignore", region).exit_code == 2


@pytest.mark.parametrize(
    ("name", "options"), [("open.mp4", {"x264-params": "open-gop=1"}), ("few-timestamps.mpg", {"codec": "libx264"})]
)
def test_a_stream_that_cannot_be_resumed_is_decoded_whole(tmp_path, name, options):
    still = next(textured(1, width=96, height=64))
    path = write_video(tmp_path / name, [*[still] * 80, *scene(("alarm", 2)), *[still] * 80], g=10, bf=3, **options)
    video = VideoFile(path, None, quick=True)
    assert spans(video) == spans(read_all(path)[0])
    assert "not all that is still was skipped" in video.notes[0]


def test_a_program_stream_of_small_frames_keeps_its_length(tmp_path):
    still = next(textured(1, width=96, height=64))
    frames, gaps = read_all(write_video(tmp_path / "still.mpg", [still] * 100, g=10, bf=0))
    assert (frames[-1].end_s, gaps) == (pytest.approx(10), [])


def test_a_slow_change_adds_up_in_a_quick_scan_too(detector, tmp_path):
    colours = [*np.linspace((40, 160, 60), (220, 10, 10), 300), *np.linspace((220, 10, 10), (40, 160, 60), 300)]
    pictures = (np.full((64, 96, 3), colour, np.uint8) for colour in colours)
    timeline = detector.scan(write_video(tmp_path / "fade.mp4", pictures, g=10, bf=0), quick=True)
    assert timeline.skipped
    assert timeline.events


def test_progress_moves_through_a_skipped_stretch(tmp_path):
    path = write_video(tmp_path / "still.mp4", itertools.repeat(next(textured(1)), 600), g=10, bf=0)
    shares, video = [], VideoFile(path, None, quick=True)
    video.on_skip = lambda: shares.append(video.done)
    list(video)
    assert len(set(shares)) > 20


def test_steps_that_wait_to_repeat_another_hold_no_pictures(detector):
    batcher, picture = Batcher(detector._extractor.encoder, None, None, live=False), np.zeros((8, 8, 3), np.uint8)
    held = weakref.ref(picture)
    batcher.put(Lane(), Step(0, 1, [picture], repeats=True))
    del picture
    assert held() is None


@pytest.mark.parametrize("suffix", ["flv", "mkv"])
def test_a_quick_scan_does_not_skip_a_change_of_size(tmp_path, monkeypatch, suffix):
    """Only one keyframe carries the new parameters, and it looks like the one before."""
    monkeypatch.setenv("ODDFRAME_THREADS", "1")
    grey, options = (90, 90, 90), {"g": 10, "bf": 0, "sc_threshold": 0}
    small = write_video(tmp_path / "small.mp4", [plain(grey)] * 80, **options)
    large = write_video(tmp_path / "large.mp4", [plain(grey, width=192, height=128)] * 120, **options)
    with av.open(small) as first, av.open(large) as second, av.open(path := tmp_path / f"both.{suffix}", "w") as both:
        stream = both.add_stream_from_template(first.streams.video[0])
        packets = [packet for part in (first, second) for packet in part.demux(video=0) if packet.size]
        extradata = second.streams.video[0].codec_context.extradata
        sps, pps = extradata[6 : (end := 8 + extradata[7])], extradata[end + 1 : end + 3 + extradata[end + 2]]
        for index, original in enumerate(packets):
            data = (b"\0\0" + sps + b"\0\0" + pps) * (index == 80) + bytes(original)
            packet = av.Packet(len(data))  # with the padding that FFmpeg needs
            packet.update(data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 10), original.is_keyframe
            packet.pts = packet.dts = index
            both.mux(packet)
    items = list(VideoFile(path, None, quick=True))
    assert {type(item) for item in items} == {core.Frame, core.Skipped}
    assert items[-1].size == (192, 128)
