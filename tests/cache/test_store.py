import os
import subprocess
import sys
import time

import numpy as np
import pytest

from oddframe import core
from oddframe.cache import store
from oddframe.runtime import graphs
from oddframe.video import source


def entry(cache, number, *, age_s, suffix="steps"):
    path = cache / "features" / ("a" * 32) / f"{number:064x}.{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(1000))
    os.utime(path, (time.time() - age_s,) * 2)
    return path


def test_the_least_recently_used_go_first_and_only_our_own_files(empty_cache):
    old, middle, new = (entry(empty_cache, number, age_s=age_s) for number, age_s in enumerate([300, 200, 100]))
    left_by_a_crash = entry(empty_cache, 7, age_s=150, suffix="steps.0123abcd.partial")
    (mine := old.with_name("thesis.json")).write_bytes(bytes(5000))
    store.touch(old)
    assert store.evict(2500) == 2000
    assert [path.exists() for path in (old, middle, new, left_by_a_crash, mine)] == [True, False, True, False, True]


def test_what_another_run_is_using_stays_until_that_is_killed(empty_cache, oddframe):
    unused, used = entry(empty_cache, 1, age_s=100), entry(empty_cache, 2, age_s=100)
    program = (
        "from oddframe.cache import store; import sys; lease = store.Lease(); store.touch(sys.argv[1]); input('?')"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, used], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.read(1)
        assert "in use by a run" in oddframe("cache", "--clear").stderr
        assert (unused.exists(), used.exists()) == (False, True)
        other.kill()
    assert "0.0 MB in all; the limit is 20.0 GB" in oddframe("cache", "--clear").stdout
    assert not used.exists()


def test_a_run_may_outgrow_the_limit_and_the_next_one_trims(
    empty_cache, monkeypatch, detector, clips, recording, caplog
):
    monkeypatch.setenv("ODDFRAME_CACHE_GB", "0.000001")
    found = list(detector.extract(clips))
    assert [len(each.read()) for each in found] == [7] * 20
    assert "above the cache's limit" in caplog.text
    del found
    for file in empty_cache.glob("features/**/*.*"):  # what is written in the very instant of a lease counts as in use
        os.utime(file, (time.time() - 10,) * 2)
    assert [each.steps for each in detector.extract(recording)] == [100]
    assert len(list(empty_cache.glob("features/**/*.steps"))) == 1


@pytest.mark.parametrize("limit", ["20GB", "-1", "nan"])
def test_a_limit_that_is_no_number_is_refused(monkeypatch, oddframe, limit):
    monkeypatch.setenv("ODDFRAME_CACHE_GB", limit)
    assert oddframe("cache").exit_code == 2


def test_extracting_again_reads_only_what_changed(empty_cache, monkeypatch, detector, my_clips, recording, read):
    monkeypatch.setattr(source, "_SETTLED_NS", 0)
    list(detector.extract(my_clips))
    read.clear()
    hashing = source.file_sha256
    monkeypatch.setattr(source, "file_sha256", lambda path: read.append(path.name) or hashing(path))
    (my_clips / "alarm" / "alarm-1.mp4").write_bytes(recording.read_bytes())
    assert sorted(each.steps for each in detector.extract(my_clips)) == [7] * 19 + [100]
    detector.evaluate(my_clips)
    assert read == ["alarm-1.mp4"] * 2


def test_two_runs_share_a_cache(empty_cache, toy_model, detector, my_clips):
    (my_clips / "bad.mp4").write_text("no video")
    listing = my_clips / "list.csv"
    listing.write_text("path,label\n" + "".join(f"{path},normal\n" for path in my_clips.rglob("*.mp4")))
    expected = {each.source: each.read().values for each in detector.extract(my_clips) if not each.error}
    for file in empty_cache.glob("features/**/*.steps"):
        file.unlink()
    command = [sys.executable, "-m", "oddframe", "extract", toy_model]
    runs = [subprocess.Popen([*command, data], stderr=subprocess.PIPE, text=True) for data in (my_clips, listing)]
    for run in runs:
        assert "cached 140 steps of 20 videos" in run.communicate()[1]
        assert run.returncode == 1
    assert len(list(empty_cache.glob("features/**/*.steps*"))) == 20
    for each in detector.extract(list(expected)):
        np.testing.assert_allclose(each.read().values, expected[each.source], atol=1e-6)


def test_random_weights_are_not_extracted_with(clips):
    with pytest.raises(core.ConfigError, match="only random weights"):
        core.load("toy", settings={"extractor.name": "untaught"}).extract(clips)


def test_a_users_files_that_are_named_by_a_checksum_stay(empty_cache):
    mine = [empty_cache / kind / f"{1:032x}.json" for kind in store.KINDS]
    for file in mine:
        file.parent.mkdir(parents=True)
        file.write_text("{}")
    store.evict(0)
    assert all(file.exists() for file in mine)


def test_a_new_graph_displaces_the_least_recently_used_and_no_features(empty_cache, monkeypatch, toy_model, recording):
    features = entry(empty_cache, 1, age_s=900)
    (detector := core.load(toy_model, device="cpu")).scan(recording)
    detector._head.graph_key(weights=False).cached.unlink(missing_ok=True)  # which a second scan does not use
    used = list(empty_cache.glob("graphs/*"))
    (unused := empty_cache / "graphs" / f"{1:032x}.onnx").write_bytes(bytes(5000))
    for file in [*used, unused]:
        os.utime(file, (time.time() - (100 if file == unused else 200),) * 2)
    core.load(toy_model, device="cpu").scan(recording)
    monkeypatch.setenv("ODDFRAME_CACHE_GB", str(4 * (sum(file.stat().st_size for file in used) + 2000) / 1e9))
    graphs.store_graph(f"{2:032x}", bytes(1000), {"sources": "{}"})
    assert [file.exists() for file in (unused, features, *used)] == [False, True, True, True]


def test_nothing_is_removed_when_the_leases_cannot_be_listed(empty_cache):
    features = entry(empty_cache, 1, age_s=900)
    (empty_cache / "leases").symlink_to("leases")
    store.evict(0)
    assert features.exists()
