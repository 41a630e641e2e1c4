import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest


@contextmanager
def command(*arguments, stdout=subprocess.PIPE):
    words = [sys.executable, "-m", "oddframe", "watch", *map(str, arguments)]
    with subprocess.Popen(words, stdout=stdout, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def stalled(detector, recording, http, coded):
    """The address of a camera that stalls in the middle of an incident."""
    detector.scan(recording)  # which caches the graphs
    return http.serve("/a", http.then_stall(coded(("normal", 2), ("alarm", 4))), login="admin:hunter2")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_what_is_open(toy_model, stalled, tmp_path, number):
    (tmp_path / "site.toml").write_text(f'[[camera]]\nname = "gate"\nurl = "{stalled}"\ntimeout_s = 300\n')
    with command("--cameras", tmp_path / "site.toml", "--model", toy_model, "--json") as process:
        first = json.loads(process.stdout.readline())
        process.send_signal(number)
        last = json.loads(process.stdout.readline())
        _, errors = process.communicate(timeout=120)
    assert (first["type"], last["type"], last["source"], process.returncode) == ("event_start", "event_end", "gate", 0)
    assert first["start_s"] == last["start_s"] == pytest.approx(2, abs=0.5)
    assert errors == "gate: watching at 96x64\n"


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
