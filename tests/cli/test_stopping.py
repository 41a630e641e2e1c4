"""Commands that are cut short: by a signal, or by a disk that takes no more."""

import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from oddframe import core
from oddframe.cli.signals import Stopped, ending_on_signals
from oddframe.cli.sinks import opened_sinks
from sources import source_of, tell


def command(*arguments):
    return [sys.executable, "-m", "oddframe", *map(str, arguments)]


def with_files_of_at_most(size, *arguments):
    """Writes past that size fail in the kernel, as they do on a full disk."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return subprocess.run(command(*arguments), capture_output=True, text=True, preexec_fn=limit)


def stopped_scan(numbers, *arguments):
    with subprocess.Popen(
        command("scan", "--json", *arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as scan:
        scan.stdout.readline()
        for number in numbers:
            scan.send_signal(number)
            time.sleep(0.002)  # or the kernel merges them
        said = scan.communicate()[1].decode()
    return scan.returncode, said


@pytest.fixture
def long_scan(detector, toy_model, recording, tmp_path):
    detector.scan(recording)  # compiles it
    return ["--model", toy_model, "--report", tmp_path / "report", *[recording] * 500]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_that_comes_twice_lets_the_sinks_finish(long_scan, tmp_path, number):
    status, said = stopped_scan([number, number], *long_scan)
    assert (status, said.splitlines()[-1]) == (128 + number, "stopped before the end")
    assert "The scan stopped early" in (tmp_path / "report" / "index.html").read_text()


STUCK = """
import ctypes, signal
from oddframe.cli.signals import ending_on_signals

libc, lock = ctypes.CDLL(None), ctypes.create_string_buffer(256)
with ending_on_signals():
    libc.pthread_mutex_lock(lock)
    print(flush=True)
    libc.pthread_mutex_lock(lock)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="a zeroed mutex is valid only there")
def test_a_later_signal_ends_a_command_that_is_stuck_inside_a_library():
    with subprocess.Popen([sys.executable, "-c", STUCK], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        for _ in range(120):
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.terminate()
        process.kill()
    assert process.returncode == 128 + signal.SIGTERM


def test_a_stop_that_a_library_swallows_comes_again():
    def run():
        with ending_on_signals():
            with suppress(BaseException):
                signal.raise_signal(signal.SIGTERM)
            for _ in range(6000):
                time.sleep(0.01)

    with pytest.raises(Stopped):
        run()


def test_a_hang_up_is_ignored_under_nohup():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with ending_on_signals():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGHUP, before)


def test_an_event_that_a_scan_is_handing_out_reaches_every_sink(detector, recording, tmp_path):
    class Signalling(core.Sink):
        def notice(self, source, notice):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(Stopped), ending_on_signals(), core.open_sink("csv", to=tmp_path / "a.csv") as table:
        detector.scan(recording, sinks=[Signalling(), table])
    assert ",event," in (tmp_path / "a.csv").read_text()


def test_a_signal_waits_for_sinks_that_are_closing(tmp_path):
    def run():
        with ending_on_signals(), opened_sinks({"csv": str(tmp_path / "a.csv")}, [], [], overwrite=False) as (table,):
            tell(table, source_of(path=tmp_path), 0, 1)
            close = table.close
            table.close = lambda: (signal.raise_signal(signal.SIGTERM), close())

    with pytest.raises(Stopped):
        run()
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_a_killed_scan_does_not_stand_in_the_way_of_its_report(oddframe, long_scan, tmp_path):
    assert stopped_scan([signal.SIGKILL], *long_scan)[0] == -signal.SIGKILL
    (left,) = (tmp_path / "report").glob(".previews-*")
    assert oddframe("scan", *long_scan[:5]).exit_code == 0
    assert (len(list((tmp_path / "report").iterdir())), left.exists()) == (2, False)


def test_two_scans_cannot_write_one_report(tmp_path):
    with core.open_sink("report", to=tmp_path), pytest.raises(core.ConfigError, match="another scan"):
        core.open_sink("report", to=tmp_path, overwrite=True)


@pytest.mark.parametrize(("sink", "size"), [("clips", 900), ("report", 900), ("report", 30_000), ("scores", 900)])
def test_a_full_disk_ends_a_scan_and_is_named(oddframe, detector, toy_model, recording, tmp_path, sink, size):
    detector.scan(recording)
    arguments = ["scan", recording, "--model", toy_model, f"--{sink}", tmp_path / "to"]
    done = with_files_of_at_most(size, *arguments)
    assert done.returncode == 1
    assert (str(tmp_path / "to") in done.stderr, done.stderr.endswith(": File too large\n")) == (True, True)
    assert oddframe(*arguments).exit_code == 0


def test_training_outlasts_checkpoints_that_do_not_fit(toy_model, clips, tmp_path):
    size = max(path.stat().st_size for path in toy_model.iterdir()) + 2000  # a checkpoint is four times the weights
    done = with_files_of_at_most(size, "train", "toy", clips, "--out", tmp_path / "model")
    assert (done.returncode, done.stderr.count("no checkpoint can be written")) == (0, 1)
    assert core.load(tmp_path / "model", device="cpu").labels == ("alarm",)
