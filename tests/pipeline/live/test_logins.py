"""How many failed logins a camera sees."""

import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import av
import pytest

from footage import scene, write_video
from http_camera import CHALLENGE
from oddframe import core
from oddframe.pipeline.live import feed, logins
from oddframe.pipeline.live.logins import HELD_BACK, REFUSED, Login
from rtsp_camera import RefusingRtspCamera
from streaming import Publisher


@pytest.fixture
def rounds(monkeypatch, limits):
    """Waits until the cameras' threads have come round for that many more connections."""
    made, connection = threading.Semaphore(0), feed.Connection
    limits["longest_retry_s"] = 0.05
    monkeypatch.setattr(feed, "Connection", lambda *given, **more: made.release() or connection(*given, **more))
    return lambda count: all(made.acquire(timeout=120) for _ in range(count))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now_s=0.0)
    monkeypatch.setattr(logins, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    return clock


def cameras(urls):
    return [core.Camera(url, name=str(number), timeout_s=100) for number, url in enumerate(urls)]


@pytest.mark.parametrize(("channels", "seen"), [(1, 1), (16, 2)])
@pytest.mark.parametrize("status", [401, 403])
def test_an_rtsp_recorder_with_one_wrong_password(detector, until, rounds, caplog, channels, seen, status):
    with RefusingRtspCamera("DESCRIBE", status) as server:
        with detector.watch(cameras(server.url(number, "admin:wrong") for number in range(channels))) as watch:
            reasons = [until(watch, "gap_start")[0]["reason"] for _ in range(channels)]
            assert rounds(10 * channels)
        assert len(server.logins) == seen
    assert sorted(reasons) == [REFUSED] * seen + [HELD_BACK] * (channels - seen)
    assert "the next try is in 5 minutes" in caplog.text


def test_an_http_recorder_with_a_wrong_password_in_the_login_or_the_query(detector, http, rounds):
    http.password = "right"
    with detector.watch(cameras(http.serve(f"/{number}", login="admin:wrong") for number in range(16))):
        assert rounds(160)
    assert len(http.failed_logins) == 2
    with detector.watch(cameras(http.serve(f"/v?channel={number}&pwd=wrong", CHALLENGE) for number in range(16))):
        assert rounds(160)
    assert sum("pwd=" in path for path in http.requests) == 2


@pytest.mark.parametrize(("login", "bad", "failures"), [("admin:wrong", 4, 2), ("admin:right", 1, 0)])
def test_other_channels_outlive_a_wrong_login_or_a_forbidden_channel(
    detector, http, coded, until, login, bad, failures
):
    http.password, video = "right", http.then_stall(coded(("alarm", 4)))
    urls = [http.serve(f"/bad-{number}", 403, login=login) for number in range(bad)]
    urls += [http.serve(f"/{number}", 503, video, login="admin:right") for number in range(4)]
    with detector.watch(cameras(urls)) as watch:
        assert len({until(watch, "event_start")[-1]["source"] for _ in range(4)}) == 4
    assert len(http.failed_logins) == failures


def test_every_channel_connects_once_the_password_is_right(detector, http, coded, until, rounds, clock):
    http.password, video = "old", http.then_stall(coded(("alarm", 4)))
    with detector.watch(cameras(http.serve(f"/{number}", video, login="admin:new") for number in range(4))) as watch:
        assert [until(watch, "gap_start") for _ in range(4)]
        http.password = "new"
        clock.now_s += 301
        assert len({until(watch, "event_start")[-1]["source"] for _ in range(4)}) == 4
    assert len(http.failed_logins) == 2


def test_a_real_server_lets_every_channel_in(detector, mediamtx, until, tmp_path):
    footage = write_video(tmp_path / "alarm.mp4", scene(("alarm", 2)), g=5, bf=0)
    with mediamtx(password="right") as server, Publisher(footage, server.url("a"), speed=2):
        urls = [server.url("a", login) for login in ["admin:wrong"] * 3 + ["admin:right"] * 4]
        with detector.watch(cameras(urls)) as watch:
            assert {until(watch, "event_start")[-1]["source"] for _ in range(4)} == set("3456")


def tries(login, *, right=False):
    tried = False
    try:
        with login.attempt(threading.Event()):
            tried = True
            if not right:
                raise av.HTTPUnauthorizedError(0, "401")
    except core.VideoError:
        pass
    return tried


@pytest.mark.parametrize(
    ("passwords", "at_once"), [(["a"], 1), (["a"] * 16, 2), (["a", "b"] * 8, 3), (list("abcdefghijklmnop"), 3)]
)
def test_the_waits_grow_to_half_an_hour(clock, passwords, at_once):
    minutes = []
    with ExitStack() as stack:
        streams = [stack.enter_context(closing(Login(core.Url(f"rtsp://admin:{each}@nvr/1")))) for each in passwords]
        for minute in range(100):
            clock.now_s = 60.0 * minute
            minutes += [minute for login in streams if tries(login)]
    assert minutes == [0] * at_once + [5, 15, 35, 65, 95]
    assert not logins._devices


def test_a_password_that_is_changed_later_fails_no_more_often(clock):
    with ExitStack() as stack:
        streams = [stack.enter_context(closing(Login(core.Url("rtsp://admin:a@nvr/1")))) for _ in range(16)]
        assert all(tries(login, right=True) for login in streams)
        clock.now_s += 3600
        assert sum(tries(login) for login in streams) == 2


def test_a_forbidden_channel_never_delays_another_s_reconnection(clock):
    url = core.Url("rtsp://admin:a@nvr/1")
    with closing(Login(url)) as allowed, closing(Login(url)) as forbidden:
        assert tries(allowed, right=True)
        for _ in range(5):
            clock.now_s += 3600
            assert tries(forbidden)
        assert tries(allowed, right=True)


def test_a_stream_that_waits_for_others_answers_can_be_given_up(clock):
    url, abandoned = core.Url("rtsp://admin:a@nvr/1"), threading.Event()
    with ExitStack() as stack:
        *slow, last = (stack.enter_context(closing(Login(url))) for _ in range(3))
        for login in slow:
            stack.enter_context(login.attempt(threading.Event()))
        threading.Timer(0.05, abandoned.set).start()
        with pytest.raises(core.VideoError, match="no longer wanted"), last.attempt(abandoned):
            pass


def test_a_right_login_gets_its_turn_among_wrong_ones(clock):
    with ExitStack() as stack:
        *wrong, right = (stack.enter_context(closing(Login(core.Url(f"rtsp://a:{each}@nvr")))) for each in "aabbbbbc")
        assert (sum(map(tries, wrong)), tries(right, right=True)) == (3, False)
        clock.now_s += 301
        assert (sum(map(tries, wrong)), tries(right, right=True)) == (0, True)
