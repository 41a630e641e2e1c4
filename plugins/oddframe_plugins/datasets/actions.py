"""The action recognition sets UCF-101 and HMDB51. Each has a folder for each class, and three published splits."""

import logging
import re
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import ClassVar, NamedTuple

from pydantic import Field

from oddframe import core
from oddframe_plugins.datasets.lists import Line, Lists, ListsConfig
from oddframe_plugins.datasets.tree import FilesByName, Tree, within_splits

log = logging.getLogger(__name__)


class Action(NamedTuple):
    """One clip. `cut_from` names the video that it was cut from, if that is known."""

    line: Line
    label: str
    cut_from: str | None
    split: core.Split


class ActionSet(core.Dataset):
    layout: ClassVar[str]

    class Config(ListsConfig):
        split: int = Field(default=1, ge=1, le=3, description="Which of the three published splits to use.")

    @abstractmethod
    def actions(self, lists: Lists) -> Iterator[Action]:
        """The clips that the chosen split uses."""

    def records(self, root: Path) -> list[core.Record]:
        tree = Tree(root, self.layout)
        listed: dict[PurePath, Action] = {}
        for action in self.actions(Lists(tree, self.config.lists)):
            first = listed.setdefault(PurePath(action.label, action.line.video.name), action)
            if first.split != action.split:
                raise action.line.wrong(f"this clip is also in {first.line.path}, line {first.line.number}")
        sources = FilesByName(tree.videos).locate(list(listed), tree)
        # The splits keep a source video's clips together only within a class, so a group is no wider.
        return within_splits(
            [
                core.Record(source, label, group=cut_from and f"{label}/{cut_from}", split=split)
                for source, (_, label, cut_from, split) in zip(sources, listed.values(), strict=True)
            ]
        )


# The class is the folder: test lines have no number, and v_HandStandPushups is spelt unlike its class.
_UCF_LINE = r"(\w+[/\\]v_\w+_(g[0-9]+)_c[0-9]+\.\w+)(?: [0-9]+)?"
_UCF_SPLITS: tuple[core.Split, ...] = ("train", "test")


class Ucf101(ActionSet):
    """UCF-101 (Soomro, Zamir and Shah, 2012): 13,320 clips of 101 actions."""

    title = "UCF-101"
    credit = "By Soomro, Zamir and Shah (2012)."
    layout = "UCF-101: CLASS/v_CLASS_gNN_cNN.avi, with trainlist01.txt and testlist01.txt (02 and 03 for those splits)"

    def actions(self, lists: Lists) -> Iterator[Action]:
        for split in _UCF_SPLITS:
            name = f"{split}list{self.config.split:02}.txt"
            for line in lists.require(name, form=_UCF_LINE, like="Archery/v_Archery_g01_c01.avi"):
                yield Action(line, line.video.parent.name, line.fields[1], split)


_HMDB_CLASSES = 51
_HMDB_SPLITS: dict[str, core.Split] = {"1": "train", "2": "test"}  # 0 is a clip that the split does not use


class Hmdb51(ActionSet):
    """HMDB51 (Kuehne et al., ICCV 2011): 51 actions, each with 70 training and 30 test clips in a split."""

    title = "HMDB51"
    credit = "By Kuehne et al. (ICCV 2011)."
    layout = "HMDB51: CLASS/NAME.avi, unpacked from each class's archive, with the lists CLASS_test_splitN.txt"

    def actions(self, lists: Lists) -> Iterator[Action]:
        ending = f"_test_split{self.config.split}.txt"
        if not (names := lists.matching(f".+{re.escape(ending)}")):
            raise lists.missing(f"CLASS{ending}")
        if len(names) < _HMDB_CLASSES:
            log.warning("only %d of HMDB51's %d classes have a list named CLASS%s", len(names), _HMDB_CLASSES, ending)
        for name in names:
            label = name[: -len(ending)]
            # SOURCE_CLASS, then the body parts seen, camera motion, people, viewpoint, quality and clip number.
            tagged = re.compile(rf"(.+)_{re.escape(label)}(?:_[a-z0-9]+){{6}}", re.IGNORECASE)
            for line in lists.require(name, form=r"(.+\.\w+) ([012])", like="Film_run_f_cm_np1_le_med_0.avi 1"):
                if split := _HMDB_SPLITS.get(line.fields[1]):
                    parts = tagged.fullmatch(line.video.stem)
                    yield Action(line, label, parts[1] if parts else None, split)
