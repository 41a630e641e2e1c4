import csv
import io
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from disks import files_of_at_most
from oddframe import core
from oddframe_plugins.exports.table import cell, line
from sources import NOON, source_of, steps, tell

FILE = source_of(path=Path("lobby.mp4"))


def rows(path):
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write(path, name="csv", source=FILE, **options):
    with core.open_sink(name, to=path, **options) as sink:
        sink.scores(source, steps(0))
        tell(sink, source, 0, 1)
    return path


def test_a_scan_tells_every_outcome_apart(oddframe, toy_model, recording, clips, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(recording, "=вход,門.mp4")
    paths = ["absent.mp4", "=вход,門.mp4", clips / "normal" / "normal-0.mp4"]
    result = oddframe("scan", *paths, "--model", toy_model, "--csv", "out/a.csv", "--clips", "clips")
    unreadable, event, quiet = found = rows(Path("out/a.csv"))
    assert (result.exit_code, [row["type"] for row in found]) == (1, ["unreadable", "event", "no events"])
    assert "no such file" in unreadable["reason"]
    assert (event["source"], event["label"], Path(event["clip"]).exists()) == ("'=вход,門.mp4", "alarm", True)
    assert (float(event["start_s"]), float(event["end_s"])) == pytest.approx((8, 12), abs=1)
    assert float(quiet["score"]) < float(event["score"])
    assert [path.name for path in Path("out").iterdir()] == ["a.csv"]


def test_rows_reach_the_disk_as_they_come_with_wall_clock_times(tmp_path):
    camera = source_of("gate\udcff", started_at=NOON)
    with core.open_sink("csv", to=tmp_path / "a.csv") as sink:
        tell(sink, camera, 0, 1, over=False)
        for about in (core.Gap(1, 2.5, "damaged data"), core.Skipped(2.5, 9)):
            sink.notice(camera, core.Notice(about, over=True))
        gap, skipped = rows(tmp_path / "a.csv")
    assert (gap["type"], gap["reason"], skipped["type"]) == ("gap", "damaged data", "skipped")
    assert (gap["source"], gap["end_time"]) == ("gate\\udcff", "2025-03-01T12:00:02.500+00:00")


def test_scores_are_the_timelines(detector, recording, tmp_path):
    with core.open_sink("scores", to=tmp_path / "a.csv") as sink:
        timeline = detector.scan(recording, sinks=[sink])
    found = [[float(row[key]) for key in ("start_s", "end_s", "score", "score_alarm")] for row in rows(sink.config.to)]
    wanted = np.column_stack([timeline.times_s, timeline.scores, timeline.label_scores["alarm"]])
    assert np.array(found) == pytest.approx(wanted, abs=1e-6)


def test_many_scores_of_several_labels(tmp_path):
    source = source_of("100%s", labels=("score", "a,b"), started_at=NOON)
    with core.open_sink("scores", to=tmp_path / "a.csv") as sink:
        sink.scores(source, steps(0, 20_001, labels=2))
        with pytest.raises(core.ConfigError, match="other labels"):
            sink.scores(FILE, steps(0))
    found = rows(tmp_path / "a.csv")
    assert [float(row["start_s"]) for row in found] == list(range(20_001))
    assert [found[60][key] for key in ("source", "score_a,b")] == ["100%s", "0.250000"]
    assert found[60]["start_time"] == "2025-03-01T12:01:00.000+00:00"


@given(st.text("=+-@\uff1d \t\r\n\",;'a門", max_size=8))
def test_no_cell_is_a_formula_whichever_separator_is_assumed(text):
    written = line(["first", cell(text), "last"])
    ((_, read, _),) = csv.reader(io.StringIO(written, newline=""))
    assert read.replace("'", "") == text.replace("'", "")
    for separator in ",;\t":
        cells = [each for row in csv.reader(io.StringIO(written, newline=""), delimiter=separator) for each in row]
        assert not any(each.lstrip().startswith(tuple("=+-@\uff1d")) for each in cells)


@pytest.mark.parametrize(("name", "other"), [("csv", "scores"), ("scores", "csv")])
def test_only_a_table_of_the_same_kind_is_replaced_and_only_when_asked(name, other, recording, tmp_path):
    earlier = write(tmp_path / "a.csv", name)
    with pytest.raises(core.ConfigError, match="--overwrite"):
        core.open_sink(name, to=earlier)
    assert [row["source"] for row in rows(write(earlier, name, source_of("new"), overwrite=True))] == ["new"]
    (link := tmp_path / "link.csv").symlink_to(recording)
    for path in (recording, link, tmp_path, write(tmp_path / "b.csv", other), earlier / "c.csv"):
        with pytest.raises(core.ConfigError, match=r"not an earlier table|not a file|cannot be written"):
            core.open_sink(name, to=path, overwrite=True)


def test_two_sinks_cannot_share_a_file(tmp_path):
    with core.open_sink("csv", to=tmp_path / "a.csv"), pytest.raises(core.ConfigError, match="another sink"):
        core.open_sink("scores", to=tmp_path / "a.csv")
    assert not list(tmp_path.iterdir())


def test_a_run_with_no_result_costs_nothing_and_blocks_nothing(oddframe, toy_model, tmp_path):
    command, path = ["scan", tmp_path / "mistyped.mp4", "--model", toy_model, "--csv"], tmp_path / "a.csv"
    assert oddframe(*command, path).exit_code == 1
    assert rows(path)[0]["type"] == "unreadable"
    before = write(path).read_bytes()
    assert "left as it was" in oddframe(*command, path, "--overwrite").stderr
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_an_interrupted_scan_is_run_again_and_its_rows_are_kept(tmp_path):
    def interrupted():
        with core.open_sink("csv", to=tmp_path / "a.csv") as sink:
            tell(sink, FILE, 7, 8)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    write(tmp_path / "a.csv")
    found = {path.name: [row["start_s"] for row in rows(path)] for path in tmp_path.iterdir()}
    assert found == {"a.csv": ["0"], "a.earlier-1.csv": ["7"]}


@pytest.mark.parametrize("name", ["csv", "scores"])
def test_a_restarted_watch_carries_on_in_the_same_table(name, tmp_path):
    path = write(tmp_path / "a.csv", name, source_of("gate"))
    path.write_bytes(path.read_bytes() + b"torn,")
    assert [row["source"] for row in rows(write(path, name, source_of("yard")))] == ["gate", "torn", "yard"]


@pytest.mark.parametrize("name", ["csv", "scores"])
@pytest.mark.parametrize("size", [0, 20, 200, 600])
def test_a_full_disk_does_not_cost_the_earlier_table(name, size, tmp_path):
    def scan():
        with core.open_sink(name, to=path, overwrite=True) as sink:
            for number in range(50):
                sink.scores(FILE, steps(number))
                tell(sink, FILE, number, number + 1)

    before = (path := write(tmp_path / "a.csv", name)).read_bytes()
    with files_of_at_most(size), pytest.raises(core.OddframeError, match="File too large"):
        scan()
    assert path.read_bytes() == before
    for other in set(tmp_path.iterdir()) - {path}:
        assert (other.name, other.read_bytes()[-2:]) == ("a.unfinished-1.csv", b"\r\n")
    with pytest.raises(core.ConfigError, match="holds an earlier result"):
        core.open_sink(name, to=path)


def test_a_scan_that_fails_elsewhere_does_not_cost_the_earlier_table(tmp_path):
    before = (path := write(tmp_path / "a.csv")).read_bytes()
    with suppress(OSError), core.open_sink("csv", to=path, overwrite=True) as sink:
        tell(sink, FILE, 7, 8)
        raise OSError
    assert (path.read_bytes(), rows(tmp_path / "a.unfinished-1.csv")[0]["start_s"]) == (before, "7")


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("size", [0, 150])
def test_a_cameras_rows_wait_for_room_and_none_is_torn(overwrite, size, tmp_path):
    gate, lines = source_of("gate"), []
    before = (path := write(tmp_path / "a.csv", source=gate)).read_bytes()
    with core.open_sink("csv", to=path, overwrite=overwrite) as sink:
        sink.on_fault = lambda source, notice: lines.append(notice.to_dict(source)["type"])
        with files_of_at_most(size):
            for number in (1, 2):
                tell(sink, gate, number, number + 1, label="long" * 20)
        assert (path.read_bytes(), lines) == (before, ["fault_start"])
        sink.scores(gate, steps(3))
    assert [row["start_s"] for row in rows(path)] == ["0", "1", "2"][overwrite:]
    assert lines == ["fault_start", "fault_end"]


def test_rows_that_never_reach_the_disk_are_an_error_and_the_next_watch_carries_on(tmp_path):
    path = write(tmp_path / "a.csv", source=(gate := source_of("gate")))
    with files_of_at_most(0), pytest.raises(core.OddframeError, match="could not be written"):
        write(path, source=gate)
    assert len(rows(write(path, source=gate))) == 2


def test_a_name_that_cannot_be_read_is_not_taken_for_a_free_one(tmp_path):
    (loop := tmp_path / "a.csv").symlink_to(loop)
    with pytest.raises(core.ConfigError, match="symbolic links"):
        core.open_sink("csv", to=loop)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_no_table_is_renamed_while_it_is_open_which_windows_refuses(tmp_path, monkeypatch):
    def move(path, target):
        assert path not in [each.resolve() for each in Path("/proc/self/fd").iterdir()]
        return Path(shutil.move(path, target))

    monkeypatch.setattr(Path, "replace", move)
    monkeypatch.setattr(Path, "rename", move)
    path = write(tmp_path / "a.csv")
    with core.open_sink("csv", to=path, overwrite=True) as sink:
        tell(sink, FILE, 5, 6)
    with suppress(KeyboardInterrupt), core.open_sink("csv", to=path, overwrite=True) as sink:
        tell(sink, FILE, 7, 8)
        raise KeyboardInterrupt
    assert [rows(each)[0]["start_s"] for each in (path, tmp_path / "a.unfinished-1.csv")] == ["5", "7"]
