import shutil
from collections import Counter

import numpy as np
import pytest

from footage import scene, write_video
from oddframe import core, testing
from oddframe.data.records import read_records, title_and_credit

UCF_LISTS = {
    "Anomaly_Train.txt": "Abuse/Abuse901_x264.mp4\nTraining_Normal/Normal_Videos001_x264.mp4\n",
    "Anomaly_Test.txt": "Arson/Arson902_x264.mp4\nTesting_Normal/Normal_Videos_001_x264.mp4\n",
    "Temporal_Anomaly_Annotation.txt": "Arson902_x264.mp4  Arson  1  6  16  32  \n"
    "Normal_Videos_001_x264.mp4  Normal  -1  -1  -1  -1  \n",
}
UCF_COUNTS = {
    "Train_Annotation.txt": "Training_Normal/Normal_Videos001_x264.mp4 90\nAbuse/Abuse901_x264.mp4 60\n",
    "Test_Annotation.txt": "Arson/Arson902_x264.mp4 30 Arson 1 6 16 32\n"
    "Testing_Normal/Normal_Videos_001_x264.mp4 120 Normal -1 -1 -1 -1\n",
}
UCF_STEMS = ["Abuse901_x264", "Arson902_x264", "Normal_Videos001_x264", "Normal_Videos_001_x264"]
UCF_FEATURES = [f"rgb/{stem}.npy" for stem in UCF_STEMS]
UBI_LISTS = {
    "test_videos.csv": "N_1_0_0_1_0\r\nF_1_0_0_0_0\r\n",
    "annotation/F_1_0_0_0_0.csv": "0\r\n" * 6 + "1\r\n" * 6,
    "annotation/F_2_0_0_0_0.csv": "1\r\n" * 3 + "0\r\n" * 9,
    "annotation/N_1_0_0_1_0.csv": "0\r\n" * 12,
}
UBI_VIDEOS = ["videos/fight/F_1_0_0_0_0.mp4", "videos/fight/F_2_0_0_0_0.mp4", "videos/normal/N_1_0_0_1_0.mp4"]
SETS = ["ubi-fights", "hockey", "movie-fights", "crowd", "ucf-crime", "crimes-mini", "ucf101", "hmdb51"]


def lay_out(root, names=(), lists=None):
    """Each of `names` is a file that holds its own name, so no two are alike and none is a readable video."""
    for name, text in {**{name: name for name in names}, **(lists or {})}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


def read(named, root, *fields):
    """The records, or for each one's path below `root` the given fields."""
    records = read_records(f"{named}:{root}")
    if not fields:
        return records
    return {r.source.relative_to(root).as_posix(): tuple(getattr(r, field) for field in fields) for r in records}


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("folder", ["absent", "other"])
def test_a_missing_or_mislaid_set_gives_the_layout_expected(tmp_path, name, folder):
    lay_out(tmp_path, ["other/holiday.mp4"])
    with pytest.raises(core.DataError, match=r"Expected .*\.(avi|mp4)"):
        read(name, tmp_path / folder)


ACTION = "run/v_run_g01_c01.avi"
CRIMES = [f"{kind}001_x264" for kind in ("Burglary", "Explosion", "RoadAccidents", "Stealing")]
SAMPLES = {
    "csv": (["a.mp4"], {"clips.csv": "path,label\na.mp4,fight\n"}),
    "folder": (["normal/a.mp4", "fight/b.mp4"], {}),
    "ubi-fights": (UBI_VIDEOS, UBI_LISTS),
    "hockey": (["fi1_xvid.avi", "no1_xvid.avi"], {}),
    "movie-fights": (["fights/newfi1.avi", "noFights/1.mpg"], {}),
    "crowd": (["1/Violence/a__T__u__abcdefghijk.avi", "2/NonViolence/b__T__u__bbcdefghijk.avi"], {}),
    "ucf-crime": (UCF_FEATURES, UCF_COUNTS),
    "crimes-mini": (
        [*UCF_FEATURES, *(f"rgb/{stem}.npy" for stem in CRIMES)],
        UCF_COUNTS | {"Train_Annotation.txt": "".join(f"{stem}.mp4 30\n" for stem in CRIMES)},
    ),
    "ucf101": (
        [ACTION, ACTION.replace("g01", "g02")],
        {"trainlist01.txt": f"{ACTION} 1", "testlist01.txt": ACTION.replace("g01", "g02")},
    ),
    "hmdb51": (["run/A_run_f_cm_np1_le_med_0.avi"], {"run_test_split1.txt": "A_run_f_cm_np1_le_med_0.avi 1"}),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_data_set_keeps_the_contract_and_a_published_one_names_its_makers(tmp_path, name):
    lay_out(tmp_path, *SAMPLES[name])
    testing.check_dataset(name, tmp_path / "clips.csv" if name == "csv" else tmp_path)
    assert all(title_and_credit(f"{name}:{tmp_path}")) == (name in SETS)


@pytest.mark.parametrize("named", ["ucf101,split=4", "crowd,fold=6", "hockey,fold=1", "ucf-crime,classes=perhaps"])
def test_a_wrong_option_is_refused(tmp_path, named):
    with pytest.raises(core.ConfigError):
        read(named, tmp_path)


@pytest.mark.parametrize("ending", [".mp4.npy", ".npy", "_i3d.npy"])
@pytest.mark.parametrize("lists", [UCF_LISTS | UCF_COUNTS, UCF_COUNTS])
def test_ucf_crime_features_are_matched_by_name_and_timed_at_the_published_rate(tmp_path, ending, lists):
    root = tmp_path / "set"
    lay_out(root, [f"rgb_flow/{stream}/{stem}{ending}" for stream in ("all_flows", "all_rgbs") for stem in UCF_STEMS])
    lay_out(tmp_path / "lists", lists=lists)
    sources = [root / "rgb_flow/all_rgbs" / f"{stem}{ending}" for stem in UCF_STEMS]
    assert read(f"ucf-crime,lists={tmp_path / 'lists'}", root) == [
        core.Record(sources[0], "anomaly", split="train", duration_s=2),
        core.Record(sources[1], "anomaly", ((0, 0.2), (0.5, 1)), split="test", duration_s=1),
        core.Record(sources[2], "normal", split="train", duration_s=3),
        core.Record(sources[3], "normal", split="test", duration_s=4),
    ]


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", "\n \n"),
        lambda text: text.replace(" ", "\t").replace("/", "\\"),
        lambda text: text.upper().rstrip(),
        lambda text: text + text,
    ],
)
def test_lists_as_other_tools_save_them_read_the_same(tmp_path, respell):
    lay_out(tmp_path / "a", UCF_FEATURES, UCF_LISTS | UCF_COUNTS)
    respelt = {f"deep/er/{name.lower()}": respell(text) for name, text in (UCF_LISTS | UCF_COUNTS).items()}
    lay_out(tmp_path / "b", UCF_FEATURES, respelt)
    fields = "label", "intervals_s", "split", "duration_s"
    assert read("ucf-crime", tmp_path / "b", *fields) == read("ucf-crime", tmp_path / "a", *fields)


def test_ucf_crime_videos_win_over_features_and_keep_their_own_time(tmp_path, caplog):
    lay_out(tmp_path, UCF_FEATURES, UCF_LISTS | UCF_COUNTS)
    video = write_video(tmp_path / "Part-1/Arson/Arson902_x264.mp4", scene(("alarm", 3)), fps=10)
    missing, arson, *_ = read("ucf-crime,classes=true", tmp_path)
    assert (arson.source, arson.label, arson.duration_s) == (video, "arson", None)
    assert np.allclose(arson.intervals_s, [(0, 0.6), (1.5, 3)])
    assert (missing.source, missing.label) == (tmp_path / "Abuse/Abuse901_x264.mp4", "abuse")
    assert list(read("ucf-crime,features=true", tmp_path, "label")) == UCF_FEATURES
    assert "misplaced" not in caplog.text


def test_flow_does_not_stand_in_for_one_missing_rgb_file(tmp_path):
    lay_out(tmp_path, [*UCF_FEATURES[1:], *(f"flow/{stem}.npy" for stem in UCF_STEMS)], UCF_COUNTS)
    assert not read("ucf-crime", tmp_path)[0].source.exists()
    assert all(record.source.exists() for record in read(f"ucf-crime,lists={tmp_path}", tmp_path / "flow"))


def test_features_of_unknown_length_are_remarked_on(tmp_path, caplog):
    lay_out(tmp_path, UCF_FEATURES, UCF_LISTS)
    assert {record.duration_s for record in read("ucf-crime", tmp_path)} == {None}
    assert "4 feature files have no known length" in caplog.text


def test_the_listed_folder_decides_between_namesakes(tmp_path):
    names = [f"{folder}/Normal_Videos_001_x264.mp4" for folder in ("Event_Recognition", "Testing_Normal")]
    lay_out(tmp_path, names, UCF_LISTS)
    assert read("ucf-crime", tmp_path)[-1].source == tmp_path / names[1]
    (tmp_path / "Testing_Normal").rename(tmp_path / "other")
    with pytest.raises(core.DataError, match="named for the same video, but differ"):
        read("ucf-crime", tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("Anomaly_Train.txt", "Abuse/Abuse901_x264.mp4\n\nhello\n", r"Anomaly_Train\.txt, line 3: expected a line"),
        ("Anomaly_Train.txt", "Arson/Arson902_x264.mp4", r"Test\.txt, line 1: .* also listed in .*Train\.txt"),
        ("Anomaly_Train.txt", "\r\n", "is empty"),
        ("copy/Anomaly_Train.txt", "Abuse/Abuse901_x264.mp4", "two versions of one list"),
        ("Anomaly_Test.txt", "Arson/Arson903_x264.mp4", "line 1: .* does not say when"),
        ("Temporal_Anomaly_Annotation.txt", "Arson902_x264.mp4 Arson 5 9 -1", "line 1: expected a line"),
        ("Temporal_Anomaly_Annotation.txt", "Arson902_x264.mp4 Arson 9 5 -1 -1", "line 1: 9 to 5 is not an interval"),
        ("Temporal_Anomaly_Annotation.txt", "Arson902_x264.mp4 Arson 31 40 -1 -1", "line 1: 31 to 40 is not"),
        ("Temporal_Anomaly_Annotation.txt", "Arson902_x264.mp4 Arson -1 -1 -1 -1", "line 1: .* at least one"),
    ],
)
def test_a_wrong_list_names_the_file_and_the_line(tmp_path, name, text, message):
    lay_out(tmp_path, UCF_FEATURES, UCF_LISTS | UCF_COUNTS | {name: text})
    with pytest.raises(core.DataError, match=message):
        read("ucf-crime", tmp_path)


def test_lists_with_none_of_their_videos_are_a_mislaid_set(tmp_path):
    lay_out(tmp_path, lists=UCF_LISTS)
    with pytest.raises(core.DataError, match="none of the 4 listed videos"):
        read("ucf-crime", tmp_path)


def test_crimes_mini_takes_table_4_as_far_as_it_can_and_splits_each_class(tmp_path):
    sizes = {"Arson": 9, "Burglary": 120, "Explosion": 5, "RoadAccidents": 5, "Stealing": 5, "Normal_Videos": 400}
    train = "".join(f"{kind}{n:03}_x264.mp4 30\n" for kind, size in (sizes | {"Abuse": 5}).items() for n in range(size))
    lay_out(tmp_path, UCF_FEATURES, UCF_COUNTS | {"Train_Annotation.txt": train})
    records = read("crimes-mini", tmp_path)
    counts = Counter((record.label, record.split) for record in records)
    for label, expected in {"arson": [6, 2, 2], "burglary": [60, 20, 20], "normal": [192, 64, 64]}.items():
        assert [counts[label, split] for split in ("train", "validation", "test")] == expected
    assert len({record.label for record in records}) == 6
    assert not any(record.intervals_s for record in records)
    assert read("crimes-mini,seed=0", tmp_path) == records
    assert set(read("crimes-mini,seed=1", tmp_path)) != set(records)


@pytest.mark.parametrize(("named", "training_times"), [("ubi-fights", ((0, 0.1),)), ("ubi-fights,weak=true", ())])
def test_ubi_fights_has_times_from_its_flags(tmp_path, named, training_times):
    lay_out(tmp_path / "UBI_FIGHTS", UBI_VIDEOS[1:], UBI_LISTS)
    write_video(tmp_path / "UBI_FIGHTS" / UBI_VIDEOS[0], scene(("normal", 1.2)), fps=4)
    assert list(read(named, tmp_path, "label", "split", "intervals_s").values()) == [
        ("fight", "test", ((1.5, 3),)),
        ("fight", "train", training_times),
        ("normal", "test", ()),
    ]


def test_ubi_fights_keeps_a_record_for_a_missing_video(tmp_path):
    lay_out(tmp_path, UBI_VIDEOS[:1], UBI_LISTS)
    assert list(read("ubi-fights", tmp_path, "label")) == UBI_VIDEOS


@pytest.mark.parametrize(
    ("flags", "remarked"), [("0\r\r\n1\r\r\n", False), ("0.00e+00\n1.00e+00\n\n", False), ("\n0\n\n1", True)]
)
def test_a_blank_line_that_could_be_a_frame_is_remarked_on(tmp_path, caplog, flags, remarked):
    lay_out(tmp_path, UBI_VIDEOS, UBI_LISTS | {"annotation/F_2_0_0_0_0.csv": flags})
    assert read("ubi-fights", tmp_path)[1].intervals_s == ((1 / 30, 2 / 30),)
    assert ("has blank lines" in caplog.text) == remarked


def test_a_fight_without_flags_is_never_a_fight_from_end_to_end(tmp_path, caplog):
    flags = "annotation/F_2_0_0_0_0.csv"
    lay_out(tmp_path, UBI_VIDEOS, UBI_LISTS | {flags: "0\n0\n"})
    assert read("ubi-fights", tmp_path)[1].label == "normal"
    assert "marks no frame" in caplog.text
    (tmp_path / flags).write_text("0\n2\n")
    with pytest.raises(core.DataError, match=r"F_2_0_0_0_0\.csv, line 2"):
        read("ubi-fights", tmp_path)
    (tmp_path / flags).unlink()
    with pytest.raises(core.DataError, match=r"has no F_2_0_0_0_0\.csv"):
        read("ubi-fights", tmp_path)


def test_hockey_labels_come_from_the_names_and_each_clip_counts_once(tmp_path, caplog):
    lay_out(tmp_path, ["a/FI1_xvid.AVI", "a/no65___xvid.avi", "a/notes.mp4", "__MACOSX/._no2_xvid.avi"])
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert read("hockey", tmp_path, "label", "group", "split") == {
        "a/FI1_xvid.AVI": ("fight", None, None),
        "a/no65___xvid.avi": ("normal", None, None),
    }
    assert "notes.mp4" in caplog.text
    assert "holds 2 clips, and the published set has 1000" in caplog.text


@pytest.mark.parametrize("fight", ["Peliculas/fights/1.avi", "Peliculas/newfi1.avi"])
def test_movie_fights(tmp_path, fight):
    lay_out(tmp_path, [fight, "Peliculas/noFights/1.mpg", "Peliculas/noFights/2.mp4"])
    assert read("movie-fights", tmp_path, "label") == {
        fight: ("fight",),
        "Peliculas/noFights/1.mpg": ("normal",),
        "Peliculas/noFights/2.mp4": ("normal",),
    }


def test_crowd_in_folds_takes_labels_from_folders_and_groups_from_ids(tmp_path):
    long = f"{'Title_' * 9}__somebody__abcdefghij_"
    names = [
        f"movies/1/Violence/fans__{long}.avi",
        f"movies/1/Violence/riot__riot__{long[:64]}.avi",
        "movies/2/NonViolence/no_violence__Song__someone___bcdefghi-k.avi",
    ]
    lay_out(tmp_path, names)
    assert list(read("crowd,fold=2", tmp_path, "label", "group", "split").values()) == [
        ("fight", "abcdefghij_", "train"),
        ("fight", "abcdefghij_", "train"),
        ("normal", "_bcdefghi-k", "test"),
    ]
    assert set(read("crowd,groups=false", tmp_path, "group", "split").values()) == {(None, None)}
    with pytest.raises(core.DataError, match="both in fold 3 and in others"):
        read("crowd,fold=3", tmp_path)


def test_a_group_that_a_published_split_divides_is_reported_and_the_split_stands(tmp_path, caplog):
    lay_out(tmp_path, ["1/Violence/a__T__u__abcdefghijk.avi", "2/NonViolence/b__T__u__abcdefghijk.avi"])
    first, second = read("crowd,fold=1", tmp_path)
    assert (first.split, second.split) == ("test", "train")
    assert first.group != second.group
    assert "both sides of the split" in caplog.text


def test_a_flat_crowd_is_labelled_by_name_only_if_that_gives_the_published_totals(tmp_path):
    searches = ["fans_violence__Match"] * 120 + ["fans__Hooligans"] * 3 + ["crowds__Wave"] * 123
    names = [f"{search}__user__{number:011}.avi" for number, search in enumerate(searches)]
    lay_out(tmp_path, names)
    labels = read("crowd", tmp_path, "label")
    assert [labels[name] for name in names] == [("fight",)] * 123 + [("normal",)] * 123
    with pytest.raises(core.DataError, match="none of the folders 1 to 5"):
        read("crowd,fold=1", tmp_path)
    (tmp_path / names[0]).unlink()
    with pytest.raises(core.DataError, match=r"122 fights and 123 normal.*CSV"):
        read("crowd", tmp_path)


def test_ucf101_takes_the_class_from_the_folder_and_the_group_from_the_name(tmp_path):
    names = ["Handstand/v_HandStand_g08_c01.avi", "Handstand/v_HandStand_g08_c02.avi", "YoYo/v_YoYo_g01_c01.avi"]
    lists = {"trainlist02.txt": f"{names[0]} 1\r\n{names[1]} 1\r\n", "testlist02.txt": f"{names[2]}\r\n"}
    lay_out(tmp_path / "UCF-101", names)
    lay_out(tmp_path / "ucfTrainTestlist", lists=lists)
    assert read("ucf101,split=2", tmp_path, "label", "group", "split") == {
        f"UCF-101/{names[0]}": ("handstand", "handstand/g08", "train"),
        f"UCF-101/{names[1]}": ("handstand", "handstand/g08", "train"),
        f"UCF-101/{names[2]}": ("yoyo", "yoyo/g01", "test"),
    }
    with pytest.raises(core.DataError, match=r"has no trainlist01\.txt"):
        read("ucf101", tmp_path)
    lay_out(tmp_path / "ucfTrainTestlist", lists={"testlist02.txt": names[1]})
    with pytest.raises(core.DataError, match=r"testlist02\.txt, line 1: this clip is also in"):
        read("ucf101,split=2", tmp_path)


def test_hmdb51_takes_names_literally_and_keeps_groups_within_a_class(tmp_path):
    film = "A_[Film]_(1);&#!"
    run, unused = (f"{film}_run_f_cm_np1_le_med_{number}.avi" for number in (0, 1))
    sit = f"{film}_sit_up_u_nm_np1_fr_goo_12.avi"
    lists = {"run_test_split3.txt": f"{run} 1 \n{unused} 0 \n", "splits/sit_up_test_split3.txt": f"{sit} 2 \n"}
    lay_out(tmp_path, [f"run/{run}", f"run/{unused}", f"sit_up/{sit}"], lists)
    assert read("hmdb51,split=3", tmp_path, "label", "group", "split") == {
        f"run/{run}": ("run", f"run/{film.lower()}", "train"),
        f"sit_up/{sit}": ("sit_up", f"sit_up/{film.lower()}", "test"),
    }


def test_hmdb51_source_videos_may_differ_only_in_letter_case(tmp_path, caplog):
    names = ["Race_run_f_cm_np1_le_med_0.avi", "race_run_f_cm_np1_le_med_1.avi"]
    lay_out(tmp_path, names, {"run_test_split1.txt": f"{names[0]} 1\n{names[1]} 2\n"})
    assert len({record.group for record in read("hmdb51", tmp_path)}) == 2
    assert "both sides" not in caplog.text
