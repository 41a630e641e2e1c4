import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from footage import scene, write_video
from oddframe import core
from oddframe.data.records import intervals_of, read_records
from oddframe_plugins.datasets.label_csv import parse_seconds

CLEAN = "path,label,group,split,start,end\na/1.mp4,fight,door,train,62.5,70\nb.mp4,normal,,val,,\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    return read_records(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace("62.5", "62,5"),
        "Incidents, March; lobby\n\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
        CLEAN.replace("path,label", "File Name,Class").replace("start,end", "Start (s),END_TIME"),
        CLEAN.replace("fight,door,train", "Fight ,Door,TRAIN").replace("a/1", "a\\1"),
        CLEAN.replace("62.5,70", "1:02.5,00:01:10"),
        CLEAN.replace("62.5,70", '"62,5",1m 10s'),
        CLEAN.replace("val,,", "validation"),
        CLEAN.replace("train", "\uff34rain."),
        "\ufeff" + CLEAN.replace("\nb.mp4", "\n\ufeffpath,label,group,split,start,end\nb.mp4"),
        CLEAN.replace("start,end", "from,to,site,status,weekend"),
        CLEAN.replace("fight", "\uff26ight.").replace("70", "\uff17\uff10"),
        CLEAN.replace("end\n", "end,comment\n").replace("70\n", '70,"two men, one\nbag"\n'),
    ],
)
def test_a_csv_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text) == [
        core.Record(tmp_path / "a/1.mp4", "fight", ((62.5, 70),), "door", "train"),
        core.Record(tmp_path / "b.mp4", "normal", split="validation"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.mp4,fight\n", "no header with the columns path and label"),
        ("path,label\n", "lists no videos"),
        (CLEAN.replace("group", "groups"), 'Did you mean "group"'),
        (CLEAN.replace("start,end", "start_frame,end_frame"), "times go in start and end, in seconds"),
        (CLEAN.replace("group", "file"), '"path" and "file" could each be the path'),
        (CLEAN.replace("fight", ""), "line 2: the label is missing"),
        (CLEAN.replace("fight", "fi\0ght"), "line 2: the label holds a NUL"),
        ("path;label;start;end\na.mp4;fight;950;1,260\n", 'the end "1,260" could be 1260 or 1.26;'),
        (CLEAN.replace("val", "holdout"), 'line 3: the split is "holdout"'),
        (CLEAN.replace("62.5", "62,5"), "line 2: more cells than the header"),
        (CLEAN.replace("62.5", '"1,234"'), "could be 1234 or 1.2340"),
        (CLEAN.replace("62.5", '"1,234 sec"'), "could be 1234 or 1.2340"),
        (CLEAN.replace("62.5", "1 2"), "not a time from the start"),
        (CLEAN.replace("62.5", '"1,2.5"'), "not a time from the start"),
        (CLEAN.replace("62.5,70", '1.200,"1260,5"'), r'line 2: the start "1.200" could be 1200 or 1.2; write one'),
        ("path;label;start;end\na.mp4;fight;1.200;1.260\n", r'line 2: the start "1.200" could be 1200 or 1.2;'),
        ("path\tlabel\tstart\tend\na.mp4\tfight\t950\t1.260 s\n", r'the end "1.260 s" could be 1260 or 1.26;'),
        ("path;label;video_duration\na.npy;fight;1.200\nb.npy;normal;2.5\nc.npy;normal;7,5", "could be 1200 or 1.2;"),
        (CLEAN.replace("62.5", "3:15 PM"), "not a time from the start"),
        (CLEAN.replace("62.5", ""), "both a start and an end"),
        (CLEAN.replace("62.5", "80"), "line 2.*80 s to 70 s"),
        (CLEAN.replace("door", '"door'), "line 2: a quote is left open"),
        ('path,label,comment\na.mp4,fight,"two men\nb.mp4,normal,\n', "left open"),
    ],
)
def test_a_wrong_or_ambiguous_csv_names_the_cause(tmp_path, text, message):
    with pytest.raises(core.DataError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("row", "times_s"),
    [
        ("1.200,1.260", (1.2, 1.26)),
        ("1.200;62.5", (1.2, 62.5)),
        ("12,345;17,2", (12.345, 17.2)),
        ("0.500;1.260", (0.5, 1.26)),
        ("1.200;1:02.500", (1.2, 62.5)),
        ("1.2340;1234,567", (1.234, 1234.567)),
        ("1.200,5;1\u00a0260", (1200.5, 1260)),
        ("1'200.5;1.000.000", (1200.5, 10**6)),
    ],
)
def test_three_digits_after_a_mark_are_read_where_the_list_shows_what_they_mean(tmp_path, row, times_s):
    text = "path;label;start;end\na.mp4;fight;".replace(";", ";" if ";" in row else ",") + row
    assert read(tmp_path, text)[0].intervals_s == (times_s,)


def test_a_name_that_starts_with_a_tilde(tmp_path):
    assert read(tmp_path, "path,label\n~old.mp4,fight")[0].source == tmp_path / "~old.mp4"


def test_the_rest_of_a_video_is_normal_unless_it_is_unknown(tmp_path):
    for rest, labels in [
        ("", ["normal", "fight", "normal"]),
        ("Normal", ["normal", "fight", "normal"]),
        ("Unknown", ["fight"]),
    ]:
        records = read(tmp_path, f"path,label,start,end,rest\na.mp4,fight,5,9,{rest}\n")
        assert [stretch.label for stretch in intervals_of(records)] == labels
    with pytest.raises(core.DataError, match='line 2: the rest is "no"'):
        read(tmp_path, "path,label,start,end,rest\na.mp4,fight,5,9,no\n")


def test_a_csv_in_another_encoding_says_how_to_save_it(tmp_path):
    with pytest.raises(core.DataError, match="UTF-8"):
        read(tmp_path, CLEAN, "utf-16")


@given(st.integers(0, 10**7))
def test_every_spelling_of_a_time_gives_the_same_seconds(hundredths):
    seconds = hundredths / 100
    minutes, rest = divmod(seconds, 60)
    spellings = [f"{seconds}", f"{seconds:.2f} s", f"{minutes:.0f}:{rest:05.2f}", f"{minutes:.0f}m{rest:.2f}s"]
    spellings += [f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:06.3f}", f"{seconds:,.2f}"]
    for spelt in [*spellings, *(spelt.translate(str.maketrans(".,", ",.")) for spelt in spellings)]:
        assert parse_seconds(spelt) == pytest.approx(seconds)


@given(st.text("0123456789:.,hms e-", max_size=10))
def test_any_text_is_a_time_or_a_refusal(text):
    try:
        assert 0 <= parse_seconds(text) < float("inf")
    except ValueError as error:
        assert "write" in str(error)  # noqa: PT017


def folder_records(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [(r.source.relative_to(root).as_posix(), r.label, r.group, r.split) for r in read_records(root)]


def test_a_folder_inside_a_class_is_a_group_unless_it_holds_frames(tmp_path):
    assert folder_records(tmp_path, "Fight/door/a.mp4", "Normal/b.mp4", "Normal/c/1.png", ".git/d.mp4") == [
        ("Fight/door/a.mp4", "fight", "door", None),
        ("Normal/b.mp4", "normal", None, None),
        ("Normal/c", "normal", None, None),
    ]


def test_classes_may_sit_under_splits(tmp_path):
    assert folder_records(tmp_path, "train/fight/a.mp4", "val/normal/b.mp4") == [
        ("train/fight/a.mp4", "fight", None, "train"),
        ("val/normal/b.mp4", "normal", None, "validation"),
    ]


def test_splits_may_sit_under_classes_and_other_folders_are_not_classes(tmp_path):
    assert folder_records(tmp_path, "fight/test/door/a.mp4", "model/manifest.json", "normal/train/b.mp4") == [
        ("fight/test/door/a.mp4", "fight", "door", "test"),
        ("normal/train/b.mp4", "normal", None, "train"),
    ]


@pytest.mark.parametrize("link", ["fight", "train/fight"])
def test_a_class_that_cannot_be_reached_is_an_error(tmp_path, link):
    (tmp_path / "train").mkdir()
    (tmp_path / link).symlink_to(tmp_path / "unmounted")
    with pytest.raises(core.DataError, match="fight: No such file"):
        folder_records(tmp_path, "normal/a.mp4", "theft/b.mp4")


@pytest.mark.parametrize("suffix", ["mp4", "npy"])
def test_a_group_that_cannot_be_reached_is_a_source_that_will_fail(tmp_path, suffix):
    (tmp_path / "fight").mkdir()
    (tmp_path / "fight" / "yard").symlink_to(tmp_path / "unmounted")
    found = folder_records(tmp_path, f"fight/a.{suffix}", f"normal/b.{suffix}")
    assert [source for source, *_ in found] == [f"fight/a.{suffix}", "fight/yard", f"normal/b.{suffix}"]


def test_an_archive_beside_features_does_not_hide_them_but_a_recording_does(tmp_path):
    (tmp_path / "fight").mkdir()
    (tmp_path / "fight" / "features.tar").write_bytes(random.Random(0).randbytes(40_000))
    found = folder_records(tmp_path, "fight/a.npy", "normal/b.npy")
    assert [source for source, *_ in found] == ["fight/a.npy", "normal/b.npy"]
    write_video(tmp_path / "normal" / "b.mp4", scene(("alarm", 1))).rename(tmp_path / "normal" / "b.dat")
    assert [source for source, *_ in folder_records(tmp_path)] == ["fight/features.tar", "normal/b.dat"]


def test_no_video_of_a_folder_of_classes_is_lost_without_a_word(tmp_path, caplog):
    write_video(tmp_path / "fight" / "a.mp4", scene(("alarm", 1))).rename(tmp_path / "fight" / "a.dat")
    found = folder_records(tmp_path, "__other__/b.mp4", "__MACOSX/c.mp4", "loose.mp4")
    assert [source for source, *_ in found] == ["__other__/b.mp4", "fight/a.dat"]
    assert "in no class's folder: 1" in caplog.text


def test_a_published_set_names_a_folder_that_cannot_be_reached(tmp_path, caplog):
    for name in ("fi1_xvid.avi", "no1_xvid.avi"):
        (tmp_path / name).touch()
    (tmp_path / "more").symlink_to(tmp_path / "unmounted")
    assert len(read_records(f"hockey:{tmp_path}")) == 2
    assert "more was passed over" in caplog.text


def test_a_folder_with_no_classes_says_what_was_expected(tmp_path):
    with pytest.raises(core.DataError, match="one for each class"):
        folder_records(tmp_path, "a.mp4")


def test_files_of_features_are_the_sources_only_where_there_are_no_videos(tmp_path):
    assert folder_records(tmp_path, "fight/door/a.npy", "normal/b.npy") == [
        ("fight/door/a.npy", "fight", "door", None),
        ("normal/b.npy", "normal", None, None),
    ]
    assert folder_records(tmp_path, "normal/c.mp4") == [("normal/c.mp4", "normal", None, None)]


@pytest.mark.parametrize("heading", ["video_duration", "Video Length (s)", "length of video", "fileDuration_secs"])
def test_a_csv_may_give_the_length_of_the_video_behind_features(tmp_path, heading):
    records = read(tmp_path, f"path,label,{heading}\na.npy,fight,1:02.5\nb.npy,normal,\n")
    assert [record.duration_s for record in records] == [62.5, None]


@pytest.mark.parametrize("heading", ["duration", "length", "video length (frames)"])
def test_a_length_that_could_be_something_else_is_not_used(tmp_path, heading, caplog):
    assert read(tmp_path, f"path,label,{heading}\na.npy,fight,5\n")[0].duration_s is None
    assert "is not used" in caplog.text


@pytest.mark.parametrize("length", ["0", "long"])
def test_a_wrong_length_names_its_line(tmp_path, length):
    with pytest.raises(core.DataError, match="line 2"):
        read(tmp_path, f"path,label,video_duration\na.npy,fight,{length}\n")
