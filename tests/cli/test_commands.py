import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

from oddframe import core
from oddframe.cli import terminal
from oddframe.cli.terminal import clock
from oddframe.discovery.catalog import installed


def test_scan_prints_a_table(oddframe, toy_model, recording, clips):
    quiet = clips / "normal" / "normal-0.mp4"
    result = oddframe("scan", "--model", toy_model, recording, quiet)
    heading, event, nothing = (line.split() for line in result.stdout.splitlines())
    assert heading == ["START", "END", "FOUND", "SCORE", "VIDEO"]
    assert (event[0][:6], event[2], event[4]) == ("0:00:0", "alarm", str(recording))
    assert (nothing[:2], nothing[3]) == (["no", "events"], str(quiet))
    assert (result.exit_code, "1 event in 2 videos" in result.stderr) == (0, True)


def test_scan_prints_a_json_line_for_each_video_and_exits_1_if_one_failed(oddframe, toy_model, recording, tmp_path):
    result = oddframe("scan", "--json", "--model", toy_model, tmp_path / "absent.mp4", recording)
    bad, good = map(json.loads, result.stdout.splitlines())
    assert result.exit_code == 1
    assert bad.keys() == good.keys() >= {"source", "model", "duration_s", "score", "error", "events", "gaps"}
    assert (bad["error"], bad["score"]) == ("no such file or directory", None)
    assert (good["source"], good["duration_s"], good["error"], good["gaps"]) == (str(recording), 20, None, [])
    assert [list(event) for event in good["events"]] == [["start_s", "end_s", "label", "score", "id", "camera"]]


def test_a_files_name_stays_text(oddframe, toy_model, recording, tmp_path):
    name = os.fsdecode(b"[red]\x1b[2J\n\xff.mp4")
    shutil.copy(recording, tmp_path / name)
    assert r"[red]\x1b[2J\n\udcff.mp4" in oddframe("scan", "--model", toy_model, tmp_path).stdout
    assert json.loads(oddframe("scan", "--json", "--model", toy_model, tmp_path).stdout)["source"].endswith(name)


def test_a_name_that_the_locale_cannot_spell_is_still_reported(python, toy_model, recording, tmp_path):
    shutil.copy(recording, tmp_path / "café.mp4")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert r"caf\xe9.mp4" in python("-m", "oddframe", "scan", "--model", toy_model, tmp_path, env=ascii_only)


def test_models_shows_what_was_measured(oddframe):
    rows = {line.split()[0]: line for line in oddframe("models").stdout.splitlines()}
    assert re.search(r"yes, on CCTV fights +AUC 0\.\d\d \(unseen sources", rows["bilt-mobilenet"])
    assert "AUC" not in rows["bilt-convnext-large"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["scan"], "Missing argument"),
        (["scan", "a.mp4", "--model", "bilt-convnext-large"], "oddframe train bilt-convnext-large"),
        (["scan", "a.mp4", "--model", "bilt-mobilnet"], 'Did you mean "bilt-mobilenet"'),
        (["scan", ""], "is empty"),
        (["scan", "a.mp4", "--model", ""], "is empty"),
        (["train", "toy", "", "--out", "model"], "is empty"),
        (
            ["scan", "rtsp://me:secret@127.0.0.1/a"],
            "rtsp://***@127.0.0.1/a is an address, not a file or a folder; `watch`",
        ),
        (["extract", "toy", "rtsp://me:secret@127.0.0.1/a"], "rtsp://***@127.0.0.1/a is an address"),
        (["train", "toy", "http://me:secret@127.0.0.1/a", "--out", "model"], "http://***@127.0.0.1/a is an address"),
        (["scan", "a.mp4", "--model", "https://127.0.0.1/you/model"], "write hf://USER/REPO"),
        (["scan", "a.mp4", "--csv", "-"], "use --json"),
        (["train", "toy", "data", "--out", "model", "--set", "training.epochs=true"], "takes a number"),
        (["scan", "a.mp4", "--clips", "clips", "--set", "clips.before_s=true"], "takes a number"),
        (["scan", "a.mp4", "--fps", "0"], "fps is 0"),
        (["extract", "cctv-fast", "a.mp4", "--precision", "int4"], '"int4"; it can be'),
        (["evaluate", "cctv-fast", "data", "--precision", "int4"], '"int4"; it can be'),
        (["experiment", "cctv-fast", "data", "--out", "run", "--precision", "int4"], '"int4"; it can be'),
        (["calibrate", "cctv-fast", "a.mp4", "--false-alarms-per-day=1", "--precision", "int4"], '"int4"; it can be'),
        (["train", "toy", "data", "--out", "model", "--set", "head.dropout"], "KEY=VALUE"),
    ],
)
def test_wrong_usage_exits_2(oddframe, arguments, message):
    result = oddframe(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_train_then_evaluate(oddframe, clips, tmp_path):
    out = tmp_path / "model"
    settings = ["--set", "head.positions=absolute", "--set", "head.dropout=0.3", "--set", "training.test=0.2"]
    result = oddframe("train", "toy", clips, "--out", out, *settings)
    assert (result.exit_code, "Test:" in result.stdout) == (0, True)
    head = json.loads((out / "manifest.json").read_text())["recipe"]["head"]
    assert (head["positions"], head["dropout"]) == ("absolute", 0.3)
    printed = json.loads(oddframe("evaluate", out, clips, "--json").stdout)
    names = "accuracy", "precision", "recall", "f1", "auc", "average_precision"
    assert [printed["figures"][f"video_{name}"] for name in names] == pytest.approx([1] * 6)
    assert (printed["confusion_matrix"], printed["seen_in_training"]) == ([[10, 0], [0, 10]], 16)
    assert re.search(r"video average precision +1\.000", oddframe("evaluate", out, clips).stdout)


@pytest.mark.parametrize(("share", "warned"), [(0.2, True), (0.5, False)])
def test_train_says_when_few_videos_chose_the_threshold(oddframe, clips, tmp_path, share, warned):
    result = oddframe("train", "toy", clips, "--out", tmp_path / "model", "--set", f"training.validation={share}")
    assert (result.exit_code, "validation has only" in result.stderr) == (0, warned)


def test_a_huge_file_given_as_the_model_is_not_read_whole(oddframe, tmp_path):
    with (tmp_path / "week.mp4").open("wb") as file:
        file.truncate(2**40)
    result = oddframe("extract", tmp_path / "week.mp4", "more.mp4")
    assert (result.exit_code, "A model is a name" in result.stderr) == (2, True)


def test_two_experiments_and_their_difference(oddframe, clips, tmp_path):
    for name, rate in [("good", 0.01), ("poor", 1e-15)]:
        settings = ["--set", "head.name=linear", "--set", f"training.learning_rate={rate}"]
        result = oddframe("experiment", "toy", clips, "--out", tmp_path / name, "--folds", 2, "--seeds", 2, *settings)
        assert (result.exit_code, result.stdout.split()[:3]) == (0, ["4", "trials", "TEST"])
    auc = json.loads(oddframe("compare", tmp_path / "poor", tmp_path / "good", "--json").stdout)["video_auc"]
    assert auc["difference"] == pytest.approx(auc["second"] - auc["first"])
    assert auc["difference"] > 0
    assert re.search(r"video AUC .* \+0\.\d{3}", oddframe("compare", tmp_path / "poor", tmp_path / "good").stdout)


def test_train_refuses_to_overwrite_before_it_reads_any_data(oddframe, toy_model):
    result = oddframe("train", "toy", "no-such-data", "--out", toy_model)
    assert (result.exit_code, "--overwrite" in result.stderr) == (1, True)


def test_an_unreadable_video_makes_evaluate_exit_1(oddframe, toy_model, my_clips):
    (my_clips / "normal" / "bad.mp4").touch()
    result = oddframe("evaluate", toy_model, my_clips, "--json")
    assert (result.exit_code, len(json.loads(result.stdout)["videos"])) == (1, 20)


def test_a_killed_training_leaves_no_bundle_and_resumes(oddframe, empty_cache, clips, tmp_path):
    arguments = ["train", "toy", clips, "--out", tmp_path / "model", "--set", "training.epochs=100"]
    arguments += ["--set", "training.patience=100"]
    with subprocess.Popen([sys.executable, "-m", "oddframe", *map(str, arguments)]) as process:
        while process.poll() is None and not list(empty_cache.glob("runs/*.checkpoint")):
            time.sleep(0.01)
        process.kill()
    assert (process.returncode, (tmp_path / "model").exists()) == (-signal.SIGKILL, False)
    result = oddframe(*arguments)
    assert (result.exit_code, "resuming" in result.stderr) == (0, True)


@pytest.mark.parametrize(("command", "shown"), [("--help", "scan"), ("models", "bilt-vit"), ("plugins", "toy-plugin")])
def test_listings_import_nothing_heavy(command, shown):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "oddframe", command], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert shown in done.stdout
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "av", "onnxruntime"}


def test_a_terminal_gets_a_bar_and_a_pipe_still_gets_the_results(toy_model, recording):
    screen, terminal_end = pty.openpty()
    command = [sys.executable, "-m", "oddframe", "scan", "--json", "--model", toy_model, recording]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal_end, env=environment) as process:
        shown = b""
        while b"scanned in" not in shown and b"rror" not in shown:
            shown += os.read(screen, 4096)
        assert json.loads(process.stdout.read())["events"]
    os.close(screen)
    os.close(terminal_end)
    assert b"scanning" in shown
    assert b"left" in shown


def test_a_log_gets_the_time_remaining_now_and_then(monkeypatch, capsys):
    times_s = iter([0, 5, 20, 21])
    monkeypatch.setattr(terminal.time, "monotonic", lambda: next(times_s))
    with terminal.showing_progress() as progress:
        for done in (0, 0.1, 0.25, 0.3):
            progress("scanning", done)
    monkeypatch.undo()
    assert capsys.readouterr().err == "scanning: 25%, 0:01:00 left\n"


@pytest.mark.parametrize(("seconds", "text"), [(0, "0:00:00.0"), (59.96, "0:01:00.0"), (90061.24, "25:01:01.2")])
def test_clock(seconds, text):
    assert clock(seconds) == text


def test_doctor_says_which_path_runs_and_why(oddframe, monkeypatch):
    result = oddframe("doctor")
    assert (result.exit_code, "cpu: the fused CSAM" in result.stdout, "  cuda" in result.stdout) == (0, True, True)
    monkeypatch.setenv("ODDFRAME_KERNELS", "off")
    assert "plain PyTorch everywhere, because ODDFRAME_KERNELS is off" in oddframe("doctor").stdout


def test_doctor_outlives_a_plugin_that_fails(oddframe, monkeypatch):
    monkeypatch.setattr(installed(), "statuses", [core.StatusSpec("mine", "no_such:report"), *installed().statuses])
    result = oddframe("doctor")
    assert (result.exit_code, "cpu: the fused CSAM" in result.stdout) == (1, True)
    assert "mine: ModuleNotFoundError" in result.stdout
