import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from footage import scene, write_video
from oddframe import core

pytest.importorskip("ray", reason="needs pip install '.[ray]'")

# Run by each Python process of the cluster. It logs what a worker opens, and lets some files kill it.
SITE = """
import os, signal, sys
if any("default_worker" in word for word in sys.orig_argv):
    from oddframe.pipeline.cluster import PortableExtractor
    from oddframe.video.files import VideoFile

    def log(what):
        with open(os.environ["WORKER_LOG"], "a") as file:
            print(os.getpid(), os.environ["RAY_RAYLET_PID"], what, file=file)

    def opened(video, really=VideoFile.__iter__):
        log((path := video.path).name)
        tries = open(os.environ["WORKER_LOG"]).read().count(path.name)
        if path.stem == "fatal" or (path.stem == "unlucky" and tries == 1):
            os.kill(os.getpid(), signal.SIGKILL)
        return really(video)

    VideoFile.__iter__ = opened
    PortableExtractor.on = lambda *arguments, really=PortableExtractor.on: log("model") or really(*arguments)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, toy_model, recording):
    """Gives a function that runs a command on it, and gives its result and what the workers did."""
    core.load(toy_model).scan(recording)  # so that no worker needs torch
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "sitecustomize.py").write_text(SITE)
    env = os.environ | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "WORKER_LOG": str(log := folder / "log")}
    env["PYTHONPATH"] += os.pathsep + str(folder)
    script = Path(__file__).with_name("two_nodes.py")
    with subprocess.Popen([sys.executable, script], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as nodes:
        address = nodes.stdout.readline().decode().strip()
        assert address.startswith("127.0.0.1:")

        def run(*arguments, **options):
            log.write_text("")
            command = [sys.executable, "-m", "oddframe", *map(str, arguments), "--json", "--ray", address]
            done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300, **options)
            return done, [line.split() for line in log.read_text().splitlines()]

        yield run


def parsed(text):
    return [json.loads(line, parse_float=lambda number: round(float(number), 4)) for line in text.splitlines()]


def test_results_equal_a_plain_scans(cluster, oddframe, toy_model, recording, my_clips, monkeypatch):
    for number in range(60):
        shutil.copy(recording, my_clips / f"long-{number}.mp4")
    (my_clips / "bad.mp4").write_text("no video")
    monkeypatch.chdir(my_clips.parent)
    command = "scan", "clips", "--model", toy_model, "--threshold", "0.6", "--ignore", "0,0,0.2,0.2"
    done, log = cluster(*command, "--out", "out")
    assert (done.returncode, parsed(done.stdout)) == (1, parsed(oddframe(*command, "--json").stdout)), done.stderr
    assert sorted(pid for pid, _, what in log if what == "model") == sorted({pid for pid, _, _ in log})
    assert len({node for _, node, _ in log}) == 2
    assert len(list(core.read_scans("out"))) == 80


def test_a_killed_worker_costs_a_retry_and_a_fatal_file_only_itself(cluster, toy_model, recording, tmp_path):
    videos = [shutil.copy(recording, tmp_path / f"{name}.mp4") for name in ("fatal", "unlucky", "fine")]
    done, log = cluster("scan", *videos, "--model", toy_model)
    fatal, unlucky, fine = parsed(done.stdout)
    assert (fatal["error"], fatal["source"]) == ("its worker died on each of 4 tries", str(videos[0]))
    assert (
        [event | {"id": "", "camera": ""} for event in unlucky["events"]]
        == [event | {"id": "", "camera": ""} for event in fine["events"]]
        != []
    )
    assert [[what for _, _, what in log].count(video.name) for video in videos] == [4, 2, 1]


def test_workers_fill_the_cache(cluster, detector, toy_model, tmp_path, monkeypatch):
    for seed in range(4):
        write_video(tmp_path / f"{seed}.mp4", scene(("alarm", 1), seed=500 + seed))
    done, log = cluster("extract", toy_model, tmp_path)
    assert ([line["steps"] for line in parsed(done.stdout)], done.returncode) == ([5] * 4, 0), done.stderr
    assert sum(what != "model" for _, _, what in log) == 4
    monkeypatch.setattr("oddframe.video.files.VideoFile.__iter__", None)
    assert [len(each.read()) for each in detector.extract(tmp_path)] == [5] * 4


def test_a_local_cluster_is_on_loopback_alone_and_has_no_server_that_reports(python, detector, toy_model, recording):
    program = """
import json, sys
from oddframe import core
import ray, psutil  # Ray brings its own
for timeline in core.load(sys.argv[1]).scan_all(sys.argv[2], ray="local"):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    hosts = {link.laddr.ip for each in processes for link in each.net_connections() if link.status == "LISTEN"}
    print(json.dumps([timeline.score, sorted(hosts), " ".join(" ".join(each.cmdline()) for each in processes[1:])]))
"""
    score, hosts, commands = json.loads(python("-c", program, toy_model, recording))
    assert score == pytest.approx(detector.scan(recording).score)
    assert set() < set(hosts) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert ("raylet" in commands, "dashboard.py" in commands) == (True, False)


def test_sigterm_ends_a_scan_on_a_local_cluster_in_good_order(toy_model, recording):
    command = [sys.executable, "-m", "oddframe", "scan", "--json", "--model", toy_model, "--ray", "local"]
    with subprocess.Popen([*command, *[recording] * 2000], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert (process.communicate()[1].count(b"SIG"), process.returncode) == (0, 143)


def test_a_wrong_address_is_a_quick_error(oddframe, toy_model, recording):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = oddframe("scan", recording, "--model", toy_model, "--ray", f"127.0.0.1:{unused.getsockname()[1]}")
    assert (result.exit_code, "could not be used" in result.stderr) == (1, True)
    assert oddframe("scan", recording, "--model", toy_model, "--ray", "head-node").exit_code == 2


def test_a_client_address_says_what_it_needs(detector, recording, monkeypatch):
    monkeypatch.setitem(sys.modules, "grpc", None)
    with pytest.raises(core.ConfigError, match=r"ray\[client\]"):
        detector.scan_all(recording, ray="ray://127.0.0.1:10001")
