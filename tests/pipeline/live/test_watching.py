"""Whole watches, of real servers on loopback."""

import itertools
import logging
import signal
import socket
import threading
import time
from datetime import UTC, datetime

import av
import numpy as np
import pytest

from footage import COLOURS, plain, scene, write_video
from oddframe import core
from oddframe.pipeline.live import connection, feed
from oddframe.runtime.batching import Encoder
from rtsp_camera import RefusingRtspCamera
from streaming import Publisher

INCIDENT = ("normal", 2), ("alarm", 2), ("normal", 3)
JUNK = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: 4\r\n\r\nJUNK\r\n"


class Keeping(core.Sink):
    def __init__(self):
        super().__init__()
        self.calls = []

    def begin(self, source):
        self.calls.append((source.name, "begin"))

    def scores(self, source, scores):
        self.calls.append((source.name, scores))

    def notice(self, source, notice):
        self.calls.append((source.name, notice))

    def end(self, source, timeline):
        self.calls.append((source.name, "end"))

    def of(self, kind, name):
        return [call for each, call in self.calls if each == name and isinstance(call, kind)]

    def covered_s(self, name):
        """Its scored steps and its gaps, checked to follow each other from zero with no hole or overlap."""
        spans = [span for run in self.of(core.Scores, name) for span in zip(run.start_s, run.end_s, strict=True)]
        gaps = [each.about for each in self.of(core.Notice, name) if each.over and isinstance(each.about, core.Gap)]
        starts_s, ends_s = np.array(sorted(spans + [(gap.start_s, gap.end_s) for gap in gaps])).T
        assert starts_s == pytest.approx([0, *ends_s[:-1]])
        return ends_s[-1]


def kinds(lines):
    return [line["type"] for line in lines]


def camera(url, **options):
    return core.Camera(url, **{"name": "door", "timeout_s": 100} | options)


@pytest.mark.parametrize(("suffix", "options"), [("ts", {}), ("ts", {"bf": 3}), ("flv", {}), ("mkv", {"bf": 2})])
def test_a_file_streamed_as_a_camera_gives_what_a_scan_gives(detector, http, coded, until, tmp_path, suffix, options):
    url, sink = http.serve("/a", coded(*INCIDENT, suffix=suffix, **options), 404), Keeping()
    with detector.watch(camera(url), sinks=[sink]) as watch:
        lines = until(watch, "gap_start")
    timeline = detector.scan(tmp_path / f"sent.{suffix}")
    assert kinds(lines) == ["event_start", "event_end", "gap_start"]
    assert (
        lines[1].items() >= {key: timeline.to_dict()["events"][0][key] for key in ("start_s", "end_s", "label")}.items()
    )
    assert (lines[0]["event_id"], lines[0]["camera"]) == (lines[1]["event_id"], "door")
    assert np.concatenate([run.values[:, 0] for run in sink.of(core.Scores, "door")]) == pytest.approx(
        timeline.scores, abs=1e-5
    )
    assert (lines[2]["start_s"], lines[2]["reason"]) == (7.0, "the stream ended")
    assert (sink.calls[0][1], sink.calls[-1][1]) == ("begin", "end")


def test_cameras_share_the_model_and_keep_their_own_settings(detector, http, coded, until):
    data, sink = coded(*INCIDENT), Keeping()
    own = {"plain": {}, "deaf": {"threshold": 1.0}, "blind": {"ignore": [0, 0, 1, 0.5]}, "twin": {}}
    cameras = [camera(http.serve(f"/{name}", data, 404), name=name, **options) for name, options in own.items()]
    with detector.watch(cameras, sinks=[sink]) as watch:
        lines = [line for _ in own for line in until(watch, "gap_start")]
    assert {line["source"] for line in lines if line["type"] == "event_end"} - {"blind"} == {"plain", "twin"}
    scores = {name: np.concatenate([run.values for run in sink.of(core.Scores, name)]) for name in own}
    assert scores["twin"] == pytest.approx(scores["plain"], abs=1e-5)
    assert scores["blind"] != pytest.approx(scores["plain"], abs=1e-3)


def test_rtsp_through_a_killed_a_frozen_and_a_restarted_server(detector, mediamtx, until, tmp_path, monkeypatch):
    monkeypatch.setenv("PW", "p@ss#1")
    footage, sink = write_video(tmp_path / "alarm.mp4", scene(("alarm", 2)), g=5, bf=0), Keeping()
    with mediamtx(password="p@ss#1") as server, Publisher(footage, server.url("a"), speed=2):
        with detector.watch(camera(server.url("a", "admin:${PW}"), timeout_s=1.5), sinks=[sink]) as watch:
            until(watch, "event_start")
            server.kill()
            assert kinds(until(watch, "gap_start")) == ["event_end", "gap_start"]
            server.start()
            assert kinds(until(watch, "event_start"))[0] == "gap_end"
            server.process.send_signal(signal.SIGSTOP)
            assert until(watch, "gap_start")[-1]["reason"] == "the camera sends no video"
            server.process.send_signal(signal.SIGCONT)
            until(watch, "event_start")
            watch.stop()
            assert "event_end" in kinds(notice.to_dict(source) for source, notice in watch)
        assert sink.covered_s("door") > 3


def test_a_file_streamed_over_rtsp_has_the_events_of_a_scan(detector, mediamtx, until, tmp_path):
    footage = write_video(tmp_path / "loop.mp4", scene(*INCIDENT), g=10, bf=0)
    (expected,) = detector.scan(footage).events
    with (
        mediamtx() as server,
        Publisher(footage, server.url("a"), speed=8),
        detector.watch(camera(server.url("a"))) as watch,
    ):
        until(watch, "event_end")  # which it may have joined midway
        first, second = until(watch, "event_end")[-1], until(watch, "event_end")[-1]
    assert first["end_s"] - first["start_s"] == pytest.approx(expected.end_s - expected.start_s, abs=0.002)
    assert (first["score"], second["start_s"] - first["start_s"]) == pytest.approx((expected.score, 7), abs=0.002)


def test_a_wrong_password_is_an_outage_and_is_shown_nowhere(detector, mediamtx, http, until, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    with mediamtx(password="right") as server:
        urls = [server.url("a", "admin:hunter2"), http.serve("/a?pwd=hunter2", 401, login="admin:hunter2")]
        with detector.watch([camera(url, name=None) for url in urls]) as watch:
            lines = until(watch, "gap_start") + until(watch, "gap_start")
            shown = repr([lines, threading.enumerate(), vars(watch), camera(urls[0]), vars(camera(urls[1]))])
    assert [line["reason"] for line in lines] == ["the camera refused the user name or password"] * 2
    assert "refused the user name" in caplog.text
    assert "hunter2" not in shown + caplog.text + "".join(capfd.readouterr())


def test_an_outage_is_one_gap_on_a_clock_that_runs_on(detector, http, coded, until):
    began, data, sink = datetime.now(UTC), coded(("alarm", 2)), Keeping()
    with detector.watch(camera(http.serve("/a", 500, 404, b"<html>", data, 503, data, 404)), sinks=[sink]) as watch:
        lines = [line for _ in range(3) for line in until(watch, "gap_start")]
    assert kinds(lines) == ["gap_start", *["gap_end", "event_start", "event_end", "gap_start"] * 2]
    assert lines[0]["start_s"] == 0 < lines[1]["end_s"] == lines[2]["start_s"]
    assert abs(datetime.fromisoformat(lines[0]["start_time"]) - began).total_seconds() < 100
    assert sink.covered_s("door") > 4


def test_a_stalled_camera_holds_up_neither_another_nor_the_end(detector, http, coded, until):
    cameras = [
        camera(http.serve("/mute", http.then_stall(b"")), name="mute", timeout_s=300),
        camera(http.serve("/a", http.then_stall(coded(("alarm", 4)))), timeout_s=300),
    ]
    with detector.watch(cameras) as watch:
        assert kinds(until(watch, "event_start")) == ["event_start"]
    rest = {(source.name, notice.to_dict(source)["type"]) for source, notice in watch}
    assert rest >= {("door", "event_end"), ("mute", "gap_start"), ("mute", "gap_end")}


def jpeg_part(picture):
    codec = av.CodecContext.create("mjpeg", "w")
    codec.height, codec.width, codec.pix_fmt = *picture.shape[:2], "yuvj420p"
    data = bytes(codec.encode(av.VideoFrame.from_ndarray(picture, format="rgb24"))[0])
    return b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(data), data)


def test_mjpeg_that_changes_size_and_then_turns_to_noise(detector, http, until, limits):
    limits["undecoded_s"] = 2
    parts = [jpeg_part(plain(COLOURS["alarm"], width=width)) for width in (96, 128)]
    sending = [parts[0]]

    def stream():
        while not http.closing.wait(0.05):
            yield sending[0]

    with detector.watch(camera(http.serve("/a", stream), timeout_s=1)) as watch:
        until(watch, "event_start")
        sending[0] = parts[1]
        change = until(watch, "gap_end", reason="the size changed from 96x64 to 128x64")[-1]
        assert change["start_s"] == change["end_s"] > 0
        sending[0] = JUNK
        assert kinds(until(watch, "gap_start", reason=feed.UNDECODED))[-2] == "event_end"
        sending[0] = parts[0]
        until(watch, "gap_end", reason=feed.UNDECODED)


@pytest.mark.parametrize("header", [b"Content-Type: image/jpg\r\n", b"", b"Content-Type: image/jpeg; q=1\r\n"])
@pytest.mark.parametrize("well_typed", [0, 5])
def test_mjpeg_whose_parts_are_typed_oddly(detector, http, until, header, well_typed):
    http.content_type, part = "multipart/x-mixed-replace; boundary=frame", jpeg_part(plain(COLOURS["alarm"]))

    def stream():
        yield part * well_typed
        while not http.closing.wait(0.05):
            yield part.replace(b"Content-Type: image/jpeg\r\n", header)

    with detector.watch(camera(http.serve("/a", stream))) as watch:
        if well_typed:
            until(watch, "gap_end")
        assert kinds(until(watch, "event_start")) == ["event_start"]
    assert len(http.requests) == 2


@pytest.mark.parametrize(
    ("status", "transport", "words"),
    [
        (453, "tcp", "too many viewers or not enough bandwidth (RTSP 453)"),
        (461, "tcp", 'over TCP (RTSP 461); set transport = "udp"'),
        (461, "udp", 'over UDP (RTSP 461); set transport = "tcp"'),
        (503, "tcp", "an error of its own"),
    ],
)
def test_rtsp_s_refusals_are_told_apart(detector, until, status, transport, words):
    with (
        RefusingRtspCamera("SETUP", status) as server,
        detector.watch(camera(server.url("a"), transport=transport)) as watch,
    ):
        assert words in until(watch, "gap_start")[0]["reason"]


@pytest.mark.parametrize("scheme", ["rtsp", "rtsps", "http", "https"])
def test_a_camera_that_never_answers_is_said_not_to(scheme):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        silent = camera(f"{scheme}://127.0.0.1:{mute.getsockname()[1]}/a", timeout_s=0.2)
        with pytest.raises((TimeoutError, av.ExitError)) as caught:
            connection._opened(silent, 0.2, bare_jpegs=False)
    assert connection.cause(caught.value, silent, opening=True) == "the camera does not answer"


def test_packets_that_never_decode_are_an_outage_from_the_start(detector, http, until, limits):
    limits["undecoded_s"] = 0

    def junk():
        while not http.closing.wait(0.005):
            yield JUNK

    def good():
        while not http.closing.wait(0.05):
            yield jpeg_part(plain(COLOURS["normal"]))

    with detector.watch(camera(http.serve("/a", junk, good), timeout_s=1)) as watch:
        lines = until(watch, "gap_end")
    assert (kinds(lines), lines[1]["start_s"], len(http.requests) > 1) == (["gap_start", "gap_end"], 0, True)


def test_a_webcam_s_raw_pictures(detector, until, tmp_path, monkeypatch):
    """A file of them stands in for the device."""
    raw = write_video(tmp_path / "device.yuv", scene(*INCIDENT), codec="rawvideo", pix_fmt="yuyv422")
    options = {"video_size": "96x64", "pixel_format": "yuyv422", "framerate": "10"}
    monkeypatch.setattr(connection, "_webcam", lambda device: ("rawvideo", {"0": str(raw)}[device], options))
    with detector.watch(camera("webcam://0")) as watch:
        line = until(watch, "event_end")[-1]
    assert (line["start_s"], line["end_s"]) == pytest.approx((2, 4), abs=0.5)


def test_a_camera_cannot_have_anything_else_opened(detector, http, coded, until, tmp_path):
    other = http.serve("/other.ts", coded(*INCIDENT))
    playlists = [
        f"#EXTM3U\n#EXT-X-TARGETDURATION:7\n#EXTINF:7,\n{to}\n#EXT-X-ENDLIST\n".encode()
        for to in (other, f"file:{tmp_path / 'sent.ts'}")
    ]
    replies = [*playlists, b"ffconcat version 1.0\nfile other.ts\n", (302, {"Location": other})]
    cameras = [camera(http.serve(f"/{at}", reply), name=str(at)) for at, reply in enumerate(replies)]
    with detector.watch(cameras) as watch:
        assert [kinds(until(watch, "gap_start")) for _ in cameras] == [["gap_start"]] * len(cameras)
    assert "/other.ts" not in http.requests


def test_overload_is_a_gap_and_passes(detector, http, coded, until, limits, monkeypatch):
    limits |= {"late_s": 0.5, "latest_s": 0.5}
    data, free, encode, sink = coded(("alarm", 60)), threading.Event(), Encoder.encode, Keeping()
    monkeypatch.setattr(Encoder, "encode", lambda *arguments: free.wait() and encode(*arguments))
    monkeypatch.setattr(Encoder, "batch_steps", 1)

    def stream():
        yield data[: len(data) // 2]
        time.sleep(1)  # so that what waits is older than the limit
        free.set()
        for start in range(len(data) // 2, len(data), 1000):
            time.sleep(0.02)
            yield data[start : start + 1000]

    with detector.watch(camera(http.serve("/a", stream)), sinks=[sink]) as watch:
        until(watch, "gap_end", reason=feed.OVERLOAD)
        until(watch, "event_start")
    assert sink.covered_s("door") > 2


def test_a_sink_can_cut_a_clip_and_add_it_to_the_line(detector, http, coded, until, tmp_path):
    class Cutting(core.Sink):
        def notice(self, source, notice):
            if notice.over and isinstance(notice.about, core.Event):
                cut = source.recording.cut(notice.about.start_s - 1, notice.about.end_s, tmp_path / "clip")
                notice.extras.update(clip=str(cut.path), from_s=cut.start_s)

    with detector.watch(camera(http.serve("/a", coded(*INCIDENT), 404)), sinks=[Cutting(), last := Keeping()]) as watch:
        line = until(watch, "event_end")[-1]
    assert last.of(core.Notice, "door")[1].extras["clip"] == line["clip"]
    assert line["from_s"] + detector.scan(line["clip"]).events[0].start_s == pytest.approx(line["start_s"], abs=0.2)


def test_cutting_one_camera_s_clip_holds_up_no_other_s_alert(detector, http, coded, until, limits):
    limits["end_patience_s"] = 300
    data, cutting, cut = coded(*INCIDENT), threading.Event(), threading.Event()

    class Slow(core.Sink):
        def notice(self, source, notice):
            if notice.over and source.name == "door":
                cutting.set()
                notice.extras["waited"] = cut.wait(300)

    def later():
        cutting.wait(300)
        yield data

    cameras = [camera(http.serve("/a", data, 404)), camera(http.serve("/b", later, 404), name="gate")]
    with detector.watch(cameras, sinks=[Slow()]) as watch:
        assert kinds(until(watch, "event_start", source="gate")) == ["event_start"] * 2
        cut.set()
        assert until(watch, "event_end", source="door")[-1]["waited"]


def test_a_blocked_or_raising_sink_stops_nothing_and_holds_little(detector, http, coded, until, limits, caplog):
    limits |= {"most_calls": 10, "end_patience_s": 0.1, "grace_s": 0}
    free = threading.Event()

    class Blocked(Keeping):
        def begin(self, source):
            free.wait()

    class Raising(core.Sink):
        def begin(self, source):
            raise OSError("the disk is full")

    blocked = Blocked()
    with detector.watch(camera(http.serve("/a", coded(*INCIDENT), 404)), sinks=[blocked, Raising()]) as watch:
        assert kinds(until(watch, "gap_start")) == ["event_start", "event_end", "gap_start"]
        assert len(watch._sinks[0][1]._calls) <= 10
    free.set()
    assert blocked in watch.stuck
    assert "the sink Raising failed, and is still in use: the disk is full" in caplog.text


def test_notices_that_nobody_reads_do_not_pile_up(detector, http, coded, limits, caplog):
    limits["most_unread"] = 2
    over = threading.Event()

    class Waiting(core.Sink):
        def notice(self, source, notice):
            if isinstance(notice.about, core.Gap):
                over.set()

    with detector.watch(camera(http.serve("/a", coded(*INCIDENT), 404)), sinks=[Waiting()]) as watch:
        assert over.wait(120)
    assert kinds(itertools.starmap(lambda source, notice: notice.to_dict(source), watch)) == ["gap_start", "gap_end"]
    assert "2 notices were lost" in caplog.text


def test_a_model_that_fails_ends_the_watch_with_its_error(detector, http, coded, monkeypatch):
    def fail(*_):
        raise core.PluginError("the extractor broke")

    monkeypatch.setattr(Encoder, "encode", fail)
    with pytest.raises(core.PluginError, match="broke"), detector.watch(http.serve("/a", coded(*INCIDENT))) as watch:
        list(watch)


def test_two_models_share_one_connection_and_each_gets_a_scans_scores(detector, http, coded, until, tmp_path, limits):
    url, sink, scores = http.serve("/a", coded(*INCIDENT), 404), core.Sink(), {}
    sink.scores = lambda source, run: scores.setdefault(source.model, []).extend(run.values[:, 0])
    both = [detector, core.load("cctv-fast", device="cpu")]
    with core.watch(both, camera(url), sinks=[sink], limits=limits) as watch:
        lines = until(watch, "gap_start")
        lines += until(watch, "gap_start")
    assert {line["model"] for line in lines if line["type"] == "gap_start"} == {each.name for each in both}
    for each in both:  # the footage is sent only once, so a second connection would have had none
        assert scores[each.name] == pytest.approx(each.scan(tmp_path / "sent.ts").scores, abs=1e-4)


def test_a_stop_that_comes_while_it_starts_ends_it(detector, http):
    cameras = [camera(http.serve(f"/{at}", 404), name=str(at)) for at in range(16)]
    for delay_s in (0, 0.001, 0.003, 0.01):
        watch = detector.watch(cameras, start=False)
        threading.Timer(delay_s, watch.stop).start()
        watch.start()
        (closing := threading.Thread(target=watch.close, daemon=True)).start()
        closing.join(120)
        assert not closing.is_alive()


def test_it_goes_on_after_the_main_thread_has_returned(toy_model, http, coded, python):
    program = """
import sys, threading
from oddframe import core
watch = core.load(sys.argv[1]).watch(sys.argv[2], start=False, limits={"late_s": 120, "latest_s": 120})
def follow():
    threading.main_thread().join()
    with watch:
        watch.start()
        print(next(watch)[1].about.label)
threading.Thread(target=follow).start()
"""
    assert python("-c", program, toy_model, http.serve("/a", coded(*INCIDENT), 404)) == "alarm\n"


def test_a_misspelt_limit_is_refused(detector):
    with pytest.raises(core.ConfigError, match='Did you mean "late_s"'):
        detector.watch("webcam://9", limits={"late": 1})
