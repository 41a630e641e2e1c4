"""The sets' own lists, with empty files for their videos."""

import csv
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

from oddframe.data.records import read_records

LISTS = Path(os.environ.get("ODDFRAME_DATA", Path(__file__).parents[3] / "shared" / "data")) / "lists"

pytestmark = pytest.mark.skipif(not LISTS.is_dir(), reason="needs the published lists in ODDFRAME_DATA/lists")


def read(name, root, files, lists=None):
    for file in files:
        (root / file).touch()
    return read_records(f"{name},lists={lists}:{root}" if lists else f"{name}:{root}")


def divided_groups(records):
    return [group for group, count in Counter(g for g, _ in {(r.group, r.split) for r in records}).items() if count > 1]


@pytest.mark.parametrize("kept", ["*.txt", "T[re][as]*_Annotation.txt"])
def test_ucf_crime_has_the_published_videos_and_anomalous_frames(tmp_path, kept):
    for path in (LISTS / "ucf_crime").glob(kept):
        shutil.copy(path, tmp_path)
    records = read("ucf-crime,classes=true", tmp_path, ["Abuse001_x264.npy"])
    assert Counter((record.split, record.label == "normal") for record in records) == {
        ("train", False): 810,
        ("train", True): 800,
        ("test", False): 140,
        ("test", True): 150,
    }
    assert len({record.label for record in records}) == 14
    tested = [record for record in records if record.split == "test"]
    assert sum(round(record.duration_s * 30) for record in tested) == 1_111_808
    assert sum(round((end_s - start_s) * 30) for record in tested for start_s, end_s in record.intervals_s) == 84_338


def test_crimes_mini(tmp_path):
    records = read("crimes-mini", tmp_path, ["Arson001_x264.npy"], LISTS / "ucf_crime")
    sizes = {"arson": 50, "burglary": 100, "explosion": 50, "roadaccidents": 150, "stealing": 100, "normal": 320}
    assert Counter(record.label for record in records) == sizes
    assert Counter(record.split for record in records) == {"train": 462, "validation": 154, "test": 154}


@pytest.mark.parametrize(("name", "groups"), [("hockey", 1), ("crowd", 213)])
def test_names_give_the_listed_labels(tmp_path, name, groups):
    labels = {row["path"]: row["label"] for row in csv.DictReader((LISTS / f"{name}.csv").read_text().splitlines())}
    records = read(name, tmp_path, labels)
    assert {record.source.name: record.label for record in records} == labels
    assert len({record.group for record in records}) == groups


def test_ubi_fights(tmp_path):
    shutil.copy(LISTS / "ubi_fights/test_videos.csv", tmp_path)
    flags = LISTS / "ubi_fights/F_0_1_0_0_0.csv"
    for stem in (tmp_path / "test_videos.csv").read_text().split():
        (tmp_path / f"{stem}.csv").write_bytes(flags.read_bytes() if stem == flags.stem else b"1")
    records = read("ubi-fights", tmp_path, [f"{flags.stem}.mp4"])
    assert Counter((r.label, r.split) for r in records) == {("fight", "test"): 40, ("normal", "test"): 27}
    assert sum(end_s - start_s for start_s, end_s in records[0].intervals_s) == pytest.approx(
        flags.read_text().count("1") / 30
    )


def test_ucf101(tmp_path):
    records = read("ucf101", tmp_path, ["v_YoYo_g25_c05.avi"], LISTS / "ucf101")
    assert Counter(record.split for record in records) == {"train": 9537, "test": 3783}
    assert {record.label for record in records} == set(
        (LISTS / "ucf101/classInd.txt").read_text().lower().split()[1::2]
    )
    assert (len({record.group for record in records}), divided_groups(records)) == (101 * 25, [])


def test_hmdb51(tmp_path, caplog):
    lines = [line for path in (LISTS / "hmdb51").iterdir() for line in path.read_text().splitlines()]
    records = read("hmdb51", tmp_path, [line.split()[0] for line in lines], LISTS / "hmdb51")
    assert set(Counter((record.label, record.split == "test") for record in records).values()) == {70, 30}
    assert all(record.group and record.source.exists() for record in records)
    assert not divided_groups(records)
    assert "both sides" not in caplog.text
