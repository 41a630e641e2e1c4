"""UBI-Fights (Degardin and Proença, IJCB 2020): 1,000 long videos, with a label on every frame."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from pydantic import Field

from oddframe import core
from oddframe_plugins.datasets.fight_clips import FIGHT
from oddframe_plugins.datasets.frame_numbers import flagged_spans, in_seconds
from oddframe_plugins.datasets.lists import Lists, ListsConfig
from oddframe_plugins.datasets.tree import FilesByName, Tree, plain_stem, warn_of_strays

log = logging.getLogger(__name__)

_LAYOUT = "UBI-Fights: videos/fight/F_*.mp4, videos/normal/N_*.mp4, annotation/NAME.csv and test_videos.csv"
_STEM = r"[fn](?:_[0-9]+)+"


class UbiFights(core.Dataset):
    title = "UBI-Fights"
    credit = "By Degardin and Proença (IJCB 2020)."

    class Config(ListsConfig):
        weak: bool = Field(default=False, description="Give each training video one label, and no times.")

    def records(self, root: Path) -> Iterator[core.Record]:
        tree = Tree(root, _LAYOUT)
        lists = Lists(tree, self.config.lists)
        tests = lists.require("test_videos.csv", form=rf"({_STEM})(?:\.mp4)?", like="F_0_1_0_0_0")
        tested = {plain_stem(line.video) for line in tests}
        # A video that only the lists know of is missing, and gets a record so that it is reported.
        named = [*tree.videos, *(line.video for line in tests), *map(PurePath, lists.matching(rf"{_STEM}\.csv"))]
        stems = {plain_stem(path): path.stem for path in named if re.fullmatch(_STEM, plain_stem(path))}
        warn_of_strays([path for path in tree.videos if plain_stem(path) not in stems])
        labels = {name: FIGHT if name.startswith("f") else core.NORMAL for name in sorted(stems)}
        expected = [PurePath("videos", label, f"{stems[name]}.mp4") for name, label in labels.items()]
        for (name, label), source in zip(labels.items(), FilesByName(tree.videos).locate(expected, tree), strict=True):
            split: core.Split = "test" if name in tested else "train"
            if label == core.NORMAL or (self.config.weak and split == "train"):
                yield core.Record(source, label, split=split)
            else:
                yield _timed(source, f"{stems[name]}.csv", lists, split)


def _timed(source: Path, annotation: str, lists: Lists, split: core.Split) -> core.Record:
    flags = lists.require(annotation, form=r"([01])(?:\.0+)?(?:e\+?0+)?", like="0")
    if flags[-1].number not in (len(flags), 2 * len(flags) - 1):  # the second is a double-spaced file
        log.warning("%s has blank lines, which count as no frame; if they are frames, fill them in", flags[0].path)
    if spans := flagged_spans(line.fields[0] == "1" for line in flags):
        return core.Record(source, FIGHT, in_seconds(spans, source, len(flags)), split=split)
    log.warning("%s is named as a fight, but %s marks no frame, so it counts as normal", source, flags[0].path)
    return core.Record(source, core.NORMAL, split=split)
