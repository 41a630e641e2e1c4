from collections import Counter, defaultdict
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddframe import core
from oddframe.data.splits import assign_splits, draw_folds, without_duplicates
from oddframe.types.recipe import TrainingConfig


@dataclass(frozen=True)
class Item:
    fingerprint: str
    label: str
    group: str | None = None
    split: str | None = None

    @property
    def source(self):
        return f"{self.fingerprint}.mp4"


def loose(count, label):
    return [Item(f"{label}{index}", label) for index in range(count)]


items = st.builds(
    Item,
    st.sampled_from("abcdefghijklmnop"),
    st.sampled_from(["normal", "fight"]),
    st.none() | st.sampled_from("12345"),
)


@settings(max_examples=40)
@given(st.lists(items, max_size=30), st.integers(0, 99), st.sampled_from([0, 0.3]))
def test_groups_and_copies_stay_together_and_every_label_is_everywhere(linked, seed, test):
    clips, config = linked + loose(6, "normal") + loose(6, "fight"), TrainingConfig(seed=seed, test=test)
    splits = assign_splits(clips, config)
    sides = defaultdict(set)
    for clip, split in zip(clips, splits, strict=True):
        sides[clip.fingerprint].add(split)
        sides[clip.group or clip.fingerprint].add(split)
    assert all(len(side) == 1 for side in sides.values())
    assert len({(clip.label, split) for clip, split in zip(clips, splits, strict=True)}) == (6 if test else 4)
    assert assign_splits(clips, config) == splits


def test_shares_are_kept_and_the_seed_matters():
    clips = loose(150, "normal") + loose(50, "fight")
    first, second = (assign_splits(clips, TrainingConfig(seed=seed, test=0.3)) for seed in (0, 1))
    assert (first.count("test"), first.count("validation")) == (60, 40)
    assert first[150:].count("test") == pytest.approx(15, abs=1)
    assert first != second


def test_two_videos_of_each_label_are_enough():
    assert assign_splits(loose(2, "normal") + loose(2, "fight"), TrainingConfig()).count("validation") == 2


def test_given_splits_are_kept_and_spread_to_their_groups():
    given = [Item("x", "fight", "g", "test"), Item("y", "normal", "g")]
    splits = assign_splits(given + loose(5, "normal") + loose(5, "fight"), TrainingConfig())
    assert splits[:2] == ["test", "test"]
    assert set(splits[2:]) == {"train", "validation"}


@pytest.mark.parametrize(
    ("clips", "message"),
    [
        (
            [Item("x", "fight", "g", "test"), Item("y", "fight", "g", "train")],
            "x.mp4 .test. and y.mp4 .train. are in one",
        ),
        ([Item("x", "fight", None, "test"), Item("x", "fight", None, "train")], "are the same video"),
        ([Item("x", "fight", "g"), Item("y", "fight", "g")], 'too few groups.*"fight" has 1'),
        (
            [Item("x", "fight"), Item("y", "normal", None, "validation")],
            'validation split has no clip labelled "fight"',
        ),
    ],
)
def test_an_impossible_split_says_why(clips, message):
    with pytest.raises(core.DataError, match=message):
        assign_splits(clips + loose(5, "normal"), TrainingConfig())


@settings(max_examples=40)
@given(st.lists(items, max_size=30), st.integers(2, 5), st.integers(0, 99))
def test_folds_test_each_clip_once_and_keep_groups_whole(linked, count, seed):
    clips = linked + loose(6, "normal") + loose(6, "fight")
    folds = draw_folds(clips, count, seed)
    assert sorted(at for fold in folds for at in fold) == list(range(len(clips)))
    places = defaultdict(set)
    for number, fold in enumerate(folds):
        for clip in map(clips.__getitem__, fold):
            places[clip.fingerprint].add(number)
            places[clip.group or clip.fingerprint].add(number)
    assert all(len(place) == 1 for place in places.values())


def test_more_folds_than_groups_is_an_error():
    with pytest.raises(core.DataError, match='"fight" has 3'):
        draw_folds(loose(9, "normal") + loose(3, "fight"), 4, 0)


def test_of_identical_files_the_one_nearest_the_test_stays():
    clips = [
        SimpleNamespace(fingerprint="x", source=name, split=name, group=None)
        for name in ("validation", "test", "train", None)
    ]
    assert without_duplicates(clips)[0] == [1, 3]


@pytest.mark.parametrize("share", [0.05, 0.2])
def test_many_small_classes_are_each_held_out(share):
    clips = [clip for label in range(101) for clip in loose(10, f"action {label} ")]
    splits = assign_splits(clips, TrainingConfig(validation=share))
    held = Counter(clip.label for clip, split in zip(clips, splits, strict=True) if split == "validation")
    assert (len(held), set(held.values())) == (101, {max(1, round(10 * share))})


def test_a_few_unequal_cameras_get_other_folds_with_each_seed():
    sizes = enumerate([40, 31, 23, 17, 12, 8, 5, 3])
    clips = [Item(f"{at}-{n}", ["normal", "fight"][n % 2], str(at)) for at, size in sizes for n in range(size)]
    drawn = [draw_folds(clips, 4, seed) for seed in range(5)]
    assert len({frozenset(map(frozenset, folds)) for folds in drawn}) >= 4
    assert all(len({clips[at].label for at in fold}) == 2 for folds in drawn for fold in folds)


def test_a_duplicate_takes_its_split_from_its_group():
    named = [("x", "a", "g", None), ("y", "b", "g", "train"), ("x", "c", None, "test")]
    clips = [
        SimpleNamespace(**dict(zip(("fingerprint", "source", "group", "split"), row, strict=True))) for row in named
    ]
    assert without_duplicates(clips) == ([1, 2], {"c": "a"})
