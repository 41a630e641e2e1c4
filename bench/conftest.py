"""Each benchmark takes turns with its peer, and the ratio of their median times is the result. Nothing asserts one."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

import recordings

RESULTS = pytest.StashKey[dict]()

# A small parent measures the memory: a child of this large process would inherit its peak.
MEASURED = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def pytest_addoption(parser):
    parser.addoption("--footage", type=Path, help="a real video, to time scans on beside the generated one")
    parser.addoption("--ratios", type=Path, help="update the ratios in this JSON file")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["ODDFRAME_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def recording(pytestconfig, tmp_path_factory):
    """Gives the path of a recording of some height and length."""
    folder = tmp_path_factory.mktemp("recordings")

    def make(height, seconds, *, real=False):
        width, loop = height * 16 // 9, folder / f"{height}-{real}.mp4"
        if real and not pytestconfig.option.footage:
            pytest.skip("needs --footage")
        if not loop.exists():
            size = width, height
            scene = recordings.real_scene(pytestconfig.option.footage, *size) if real else recordings.busy_scene(*size)
            recordings.encode_loop(loop, scene, *size)
        if not (path := loop.with_stem(f"{loop.stem}-{seconds}")).exists():
            recordings.repeat(loop, path, seconds)
        return path

    return make


@pytest.fixture
def process(benchmark):
    """Gives a function that runs Python with some arguments; `memory=True` records its peak."""

    def prepare(*arguments, memory=False):
        def run():
            command = [sys.executable, "-c", MEASURED] if memory else [sys.executable]
            done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            if memory:
                benchmark.extra_info["peak_mb"] = round(int(done.stdout) / 1024)

        return run

    return prepare


@pytest.fixture
def race(benchmark, request):
    def run(ours, peer, *, against, rounds):
        peer_times_s = []

        def time_peer():
            began = time.perf_counter()
            peer()
            peer_times_s.append(time.perf_counter() - began)

        benchmark.pedantic(ours, setup=time_peer, rounds=rounds)
        ours_s, peer_s = benchmark.stats["median"], statistics.median(peer_times_s)
        benchmark.extra_info |= {"against": against, "ours_s": round(ours_s, 3), "peer_s": round(peer_s, 3)}
        benchmark.extra_info["time_ratio"] = round(ours_s / peer_s, 3)
        request.config.stash.setdefault(RESULTS, {})[request.node.name] = benchmark.extra_info

    return run


def pytest_terminal_summary(terminalreporter, config):
    results = config.stash.get(RESULTS, {})
    terminalreporter.section("ratios")
    for name, result in results.items():
        ratio = result["time_ratio"]
        verdict = f"{ratio:.2f}x the time of" if ratio >= 1 else f"{1 / ratio:.2f}x as fast as"
        memory = f", {result['peak_mb']} MB" if "peak_mb" in result else ""
        terminalreporter.line(f"{name}: {verdict} {result['against']} ({result['ours_s']} s{memory})")
    if path := config.option.ratios:
        earlier = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(earlier | results, indent=2) + "\n")
