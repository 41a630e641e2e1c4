"""Each benchmark takes turns with its peers, and the ratios of their median times are its result. None is asserted."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

import performance_page as page
from recordings import Footage, repeat

RESULTS = pytest.StashKey[dict]()

# A small parent measures the memory: a child of this large process would inherit its peak.
MEASURED = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def pytest_addoption(parser):
    parser.addoption("--peers", help="a Python that has DVR-Scan, OpenCV and decord")
    parser.addoption("--save", type=Path, help="update the ratios in this JSON file")
    parser.addoption("--against", type=Path, help="show how the ratios differ from those saved in this file")
    parser.addoption("--set", action="append", default=[], metavar="KEY=VALUE", help="as in extractor.size=128")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["ODDFRAME_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _bytecode(pytestconfig):
    """As pip leaves it, and as the peers have it."""
    for folder in ("core", "plugins", "registry"):
        compileall.compile_dir(pytestconfig.rootpath / folder, quiet=1)


@pytest.fixture(scope="session")
def footage(pytestconfig):
    """Gives the path of a `Footage`. They take minutes to encode, so they are kept."""
    return lambda *what, **how: Footage(*what, **how).file(pytestconfig.rootpath / ".cache" / "bench")


@pytest.fixture(scope="session")
def clips(footage, tmp_path_factory):
    """A thousand two-second clips at 360p, in two classes. None is a copy of another."""
    root = tmp_path_factory.mktemp("clips")
    for number in range(1000):
        (folder := root / ["normal", "fight"][number % 2]).mkdir(exist_ok=True)
        repeat(footage(360, 2), folder / f"{number}.mp4", 2, title=str(number))
    return root


@pytest.fixture
def process(benchmark):
    """Gives a function that runs Python with some arguments; its peak memory is recorded under the name `memory`."""

    def prepare(*arguments, python=sys.executable, memory=None):
        def run():
            command = [python, "-c", MEASURED] if memory else [python]
            done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            if memory:
                benchmark.extra_info.setdefault("peak_mb", {})[memory] = round(int(done.stdout) / 1024)

        return run

    return prepare


@pytest.fixture
def oddframe(process):
    return lambda *arguments, memory="ours": process("-m", "oddframe", *arguments, memory=memory)


@pytest.fixture
def race(benchmark, request):
    """`peers` are functions by name, and the first is the floor or the main rival."""

    def run(section, title, ours, peers, *, rounds, **more):
        times_s = {name: [] for name in peers}

        def time_peers():
            for name, peer in peers.items():
                began = time.perf_counter()
                peer()
                times_s[name].append(time.perf_counter() - began)

        benchmark.pedantic(ours, setup=time_peers, rounds=rounds)
        ours_s = benchmark.stats["median"]
        ratios = {name: round(ours_s / statistics.median(each), 3) for name, each in times_s.items()}
        benchmark.extra_info |= {"section": section, "title": title, "ours_s": float(f"{ours_s:.3g}"), "rounds": rounds}
        benchmark.extra_info |= {"time_ratios": ratios, **more}
        request.config.stash.setdefault(RESULTS, {})[request.node.name] = benchmark.extra_info

    return run


def pytest_terminal_summary(terminalreporter, config):
    results, against, path = config.stash.get(RESULTS, {}), config.option.against, config.option.save
    saved = json.loads(against.read_text()) if against else {}
    terminalreporter.section("ratios")
    for name, result in results.items():
        before = saved.get(name, {}).get("time_ratios", {})
        verdicts = [
            f"{page.verdict(ratio)} {peer}" + (f" ({ratio / before[peer] - 1:+.0%} time)" if peer in before else "")
            for peer, ratio in result["time_ratios"].items()
        ]
        terminalreporter.line(f"{result['title']}: {result['ours_s']} s; {'; '.join(verdicts)}")
    if path and results:
        for result in results.values():
            result["machine"] = page.machine()
        merged = (json.loads(path.read_text()) if path.exists() else {}) | results
        path.write_text("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(merged[key])}" for key in merged) + "\n}\n")
