import csv
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from footage import write_video
from oddframe import core
from street import street


@contextmanager
def command(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options):
    words = [sys.executable, "-m", "oddframe", "watch", *map(str, arguments)]
    with subprocess.Popen(words, stdout=stdout, stderr=stderr, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def stalled(detector, recording, http, coded):
    """The address of a camera that stalls in the middle of an incident."""
    detector.scan(recording)  # which caches the graphs
    return http.serve("/a", http.then_stall(coded(("normal", 2), ("alarm", 4))), login="admin:hunter2")


@pytest.fixture
def site(toy_model, stalled, tmp_path):
    (tmp_path / "site.toml").write_text(f'[[camera]]\nname = "gate"\nurl = "{stalled}"\ntimeout_s = 300\n')
    sinks = ["--clips", tmp_path / "clips", "--csv", tmp_path / "a.csv"]
    return ["--cameras", tmp_path / "site.toml", "--model", toy_model, *sinks]


def saved_clip(tmp_path):
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        (event,) = (row for row in csv.DictReader(file) if row["type"] == "event")
    return Path(event["clip"]).is_file()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_that_comes_twice_closes_what_is_open(site, tmp_path, number):
    with command(*site, "--json") as process:
        first = json.loads(process.stdout.readline())
        for _ in range(2):
            process.send_signal(number)
            time.sleep(0.002)  # or the kernel merges them
        last = json.loads(process.stdout.readline())
        _, errors = process.communicate(timeout=120)
    assert (first["type"], last["type"], last["source"], process.returncode) == ("event_start", "event_end", "gate", 0)
    assert first["start_s"] == last["start_s"] == pytest.approx(2, abs=0.5)
    assert errors == "gate: watching at 96x64\n"
    assert saved_clip(tmp_path)


def test_a_closed_terminal_costs_nothing(site, tmp_path):
    terminal, its_end = os.openpty()
    warning = ["--set", "clips.clip_mb=0.006"]  # so that a sink has something to say as it saves
    with command(*site, *warning, stdout=None, stderr=None, preexec_fn=lambda: os.login_tty(its_end)) as process:
        os.close(its_end)
        with os.fdopen(terminal) as screen:
            assert any("event_start" in line for line in screen)
        assert process.wait(120) == 0
    assert saved_clip(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_to_a_full_disk_does_not_stop_the_sinks(site, tmp_path):
    with Path("/dev/full").open("w") as full, command(*site, stdout=full) as process:
        assert any("stdout cannot be written" in line for line in process.stderr)
        process.terminate()
        assert process.wait(120) == 1
    assert saved_clip(tmp_path)


def test_a_disk_with_no_room_for_clips_is_an_alert_for_stdout_and_the_receivers(site, tmp_path, monkeypatch):
    monkeypatch.setenv("ODDFRAME_STATE", str(tmp_path / "state"))
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        webhook = ["--webhook", f"http://127.0.0.1:{dead.getsockname()[1]}/", "--set", "webhook.wait_s=0"]
        with command(*site, *webhook, "--set", "clips.keep_free_mb=1e12") as process:
            lines = [json.loads(process.stdout.readline()) for _ in range(2)]
            process.terminate()
            lines += map(json.loads, process.stdout)
            assert process.wait(120) == 1  # for the clip that is missing
    queued = [json.loads(path.read_text()) for path in (tmp_path / "state").rglob("*.json")]
    for found in (lines, queued):
        kinds = {line["type"]: line for line in found}
        assert (kinds["fault_start"]["sink"], "nearly full" in kinds["event_end"]["clip_error"]) == ("clips", True)


def test_sinks_get_time_of_their_own_for_the_last_notices(detector, stalled, until, limits):
    limits |= {"grace_s": 0, "last_call_s": 120}
    seen = []

    class Slow(core.Sink):
        def notice(self, source, notice):
            time.sleep(0.3)

        def end(self, source, timeline):
            seen.append(source.name)

    with detector.watch(core.Camera(stalled, name="gate", timeout_s=300), sinks=[Slow()]) as watch:
        until(watch, "event_start")
    assert (seen, watch.behind) == (["gate"], [])


def test_several_lists_of_cameras_are_watched_together(oddframe, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.toml").write_text('[[camera]]\nname = "gate"\nurl = "webcam://99"\n')
    result = oddframe("watch", "--cameras", tmp_path / "a.toml", "--cameras", tmp_path / "b.toml")
    assert (result.exit_code, 'two cameras are named "gate"' in result.stderr) == (2, True)


def test_a_signal_ends_it_while_stdout_is_blocked(toy_model, stalled):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, bytes(4096))
    os.set_blocking(writing, True)
    with command(stalled, "--model", toy_model, "--threshold", 0, stdout=writing) as process:
        assert "hunter2" not in process.stderr.readline()
        process.terminate()
        assert process.wait(120) == 1
    for end in (reading, writing):
        os.close(end)


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ([], "give a camera's address"),
        (["lobby.mp4"], "`scan` reads files"),
        (["site.toml"], "--cameras"),
        (["rtps://admin:hunter2@127.0.0.1/1"], "is not a camera"),
        (["--cameras", "rtsp://admin:hunter2@127.0.0.1/1"], "is an address"),
        (["http://admin:hunter2@127.0.0.1/index.m3u8"], "is a playlist"),
    ],
)
def test_wrong_usage(oddframe, arguments, hint):
    result = oddframe("watch", *arguments)
    assert (result.exit_code, hint in result.stderr, "hunter2" in result.stderr) == (2, True, False)


def test_a_camera_is_watched_for_what_departs_from_its_normal_footage(http, tmp_path):
    normal = write_video(tmp_path / "monday.mp4", street(24))
    url = http.serve("/a", write_video(tmp_path / "rush.ts", street(6, rush_s=2), g=10, bf=0).read_bytes(), 404)
    with command(url, "--normal", normal) as process:
        first = json.loads(process.stdout.readline())
    assert (first["type"], first["label"], first["model"]) == ("event_start", "anomaly", "cctv-normal")
    assert first["start_s"] == pytest.approx(2, abs=0.8)
