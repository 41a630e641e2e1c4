import os
import sys

import pytest

from oddframe import core
from oddframe.types import machine as processor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sixteen cores, and the root of a file system with these files in /proc or /sys/fs/cgroup."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    monkeypatch.delenv("ODDFRAME_THREADS", raising=False)

    def write(files):
        for name, text in files.items():
            path = tmp_path / ("proc" if name in ("self/cgroup", "cpuinfo") else "sys/fs/cgroup") / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + "\n")
        return tmp_path

    return write


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": str(quota), f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/pod/a:b", {"pod/cpu.max": "150000 50000", "pod/a:b/cpu.max": "400000 100000"}, 3),
        ("3:cpuset:/other\n2:cpu,cpuacct:/docker/12ab", version_1("cpu", 400000) | version_1("cpu/other", 1), 4),
        ("2:cpuacct,cpu:/job\n0::/", version_1("cpu", -1) | version_1("cpu/job", 500000), 5),
    ],
)
def test_a_containers_quota_limits_the_cores(machine, groups, files, expected):
    assert processor.cores(machine({"self/cgroup": groups} | files)) == expected


@pytest.mark.parametrize(("asked", "expected"), [("3", 3), ("64", 16), ("", 16)])
def test_the_variable_only_lowers_the_cores(machine, monkeypatch, asked, expected):
    monkeypatch.setenv("ODDFRAME_THREADS", asked)
    assert processor.cores(machine({})) == expected


@pytest.mark.parametrize(("processes", "expected"), [("3", 5), ("32", 1)])
def test_torchruns_processes_share_the_cores(machine, monkeypatch, processes, expected):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", processes)
    assert processor.cores(machine({})) == expected


@pytest.mark.parametrize("asked", ["0", "-1", "1.5", "all"])
def test_a_number_of_threads_that_is_none(monkeypatch, asked):
    monkeypatch.setenv("ODDFRAME_THREADS", asked)
    with pytest.raises(core.ConfigError, match=f'ODDFRAME_THREADS is "{asked}"'):
        processor.cores()


@pytest.mark.parametrize(
    ("flags", "expected"), [("avx2 avx_vnni", True), ("avx512_vnni fsrm", True), ("avx2 avx512f", False)]
)
def test_vnni_is_read_from_the_processors_flags(machine, flags, expected):
    assert processor.has_vnni(machine({"cpuinfo": f"flags : {flags}"})) == expected
