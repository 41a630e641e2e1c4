"""Hockey Fights, Movie Fights and Crowd: short clips with no list, whose name or folder is their label."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pydantic import Field

from oddframe import core
from oddframe_plugins.datasets.tree import FilesByName, Tree, plain_stem, warn_of_strays, within_splits

log = logging.getLogger(__name__)

FIGHT = "fight"


def folder_label(clip: Path) -> str | None:
    """The label that a folder such as `fights`, `noFights`, `Violence` or `NonViolence` gives the clips in it."""
    if named := re.fullmatch(r"(non?[ _-]?)?(fights?|violence|violent)", clip.parent.name.lower()):
        return core.NORMAL if named[1] else FIGHT
    return None


def labelled_clips(tree: Tree, label_of: Callable[[Path], str | None], *, published: int) -> dict[Path, str]:
    """The clips that `label_of` knows as fights or as normal, each once. The set has `published` of them."""
    labels = {path: label for path in tree.videos if (label := label_of(path))}
    counts = Counter(labels.values())
    if not (counts[FIGHT] and counts[core.NORMAL]):
        raise tree.layout_error(f"holds {counts[FIGHT]} fights and {counts[core.NORMAL]} normal clips of this set")
    warn_of_strays([path for path in tree.videos if path not in labels])
    clips = FilesByName(labels, key=lambda path: f"{labels[Path(path)]}/{plain_stem(path)}").each()
    if len(clips) < published:
        log.warning("%s holds %d clips, and the published set has %d", tree.root, len(clips), published)
    return {path: labels[path] for path in clips}


_HOCKEY_LAYOUT = "Hockey Fights: clips named like fi1_xvid.avi (fights) and no1_xvid.avi (normal)"


class Hockey(core.Dataset):
    """Hockey Fights (Bermejo Nievas et al., CAIP 2011): 1,000 clips, with no published groups or split."""

    title = "Hockey Fights"
    credit = "By Bermejo Nievas et al. (CAIP 2011)."

    def records(self, root: Path) -> Iterator[core.Record]:
        for source, label in labelled_clips(Tree(root, _HOCKEY_LAYOUT), _hockey_label, published=1000).items():
            yield core.Record(source, label)


def _hockey_label(clip: Path) -> str | None:
    named = re.match(r"(fi|no)[0-9]", clip.name.lower())
    return {"fi": FIGHT, "no": core.NORMAL}[named[1]] if named else None


_MOVIES_LAYOUT = "Movie Fights: fights/*.avi and noFights/*.mpg"


class MovieFights(core.Dataset):
    """Movie Fights (Bermejo Nievas et al., CAIP 2011): 200 clips, with no published groups or split."""

    title = "Movie Fights"
    credit = "By Bermejo Nievas et al. (CAIP 2011)."

    def records(self, root: Path) -> Iterator[core.Record]:
        tree = Tree(root, _MOVIES_LAYOUT)
        above_normal = {clip.parent.parent for clip in tree.videos if folder_label(clip) == core.NORMAL}

        def label_of(clip: Path) -> str | None:
            loose_fight = clip.parent in above_normal and clip.suffix.lower() == ".avi"
            return FIGHT if loose_fight else folder_label(clip)

        for source, label in labelled_clips(tree, label_of, published=200).items():
            yield core.Record(source, label)


_CROWD_LAYOUT = "Violent Flows: folders 1 to 5, each with Violence/*.avi and NonViolence/*.avi, or all 246 clips in one"
_CROWD_EACH = 123
_CUT_AT = 64


class Crowd(core.Dataset):
    """Crowd, or Violent Flows (Hassner, Itcher and Kliper-Gross, CVPRW 2012): 246 clips from YouTube, in five folds.

    A clip is named `SEARCH__TITLE__UPLOADER__ID`. In many names, all that follows the search is cut to 64 characters.
    """

    title = "Violent Flows"
    credit = "By Hassner, Itcher and Kliper-Gross (CVPRW 2012)."

    class Config(core.Config):
        fold: int | None = Field(default=None, ge=1, le=5, description="The published fold to make the test split.")
        groups: bool = Field(default=True, description="Keep the clips of one YouTube video on one side of a split.")

    def records(self, root: Path) -> Iterator[core.Record]:
        tree = Tree(root, _CROWD_LAYOUT)
        if len({folder_label(clip) for clip in tree.videos} - {None}) == 2 or not tree.videos:
            labels = labelled_clips(tree, folder_label, published=2 * _CROWD_EACH)
        else:
            labels = _from_names(tree)
        groups = _youtube_ids(labels) if self.config.groups else {}
        splits = _splits(labels, self.config.fold, tree) if self.config.fold else {}
        yield from within_splits(
            [core.Record(clip, label, group=groups.get(clip), split=splits.get(clip)) for clip, label in labels.items()]
        )


def _from_names(tree: Tree) -> dict[Path, str]:
    """The rule is ours. Only the published totals vouch for it, so a copy that misses them is refused."""
    labels = {
        clip: FIGHT if re.search("violence|hooligan", clip.name.lower()) else core.NORMAL
        for clip in tree.videos
        if "__" in clip.name
    }
    found = list({clip.stem.casefold(): label for clip, label in labels.items()}.values())
    if not found.count(FIGHT) == found.count(core.NORMAL) == _CROWD_EACH:
        raise tree.layout_error(
            f"has no folders of labels, and its names give {found.count(FIGHT)} fights and {found.count(core.NORMAL)} "
            f"normal clips, not {_CROWD_EACH} of each. To use other clips, list them in a CSV file of path and label"
        )
    log.warning("%s has no folders of labels, so the labels are inferred from the clips' names", tree.root)
    return labelled_clips(tree, labels.get, published=2 * _CROWD_EACH)


def _youtube_ids(clips: Iterable[Path]) -> dict[Path, str]:
    """A name that was cut takes the id of a whole one that begins like it, or else stands for the id itself."""
    starts, ids = {}, {}
    for clip in clips:
        described = re.sub(r"^(.+?__)\1*", "", clip.stem)  # some names give the search twice
        starts[clip] = described[:_CUT_AT]
        if whole := re.search(r"__([\w-]{11})$", described):
            ids[starts[clip]] = whole[1]
    return {clip: ids.get(start, start) for clip, start in starts.items()}


def _splits(clips: Iterable[Path], fold: int, tree: Tree) -> dict[Path, core.Split]:
    splits: dict[Path, core.Split] = {}
    for clip in clips:
        if not (number := re.fullmatch(r"(?:fold|set)?[ _-]?0?([1-5])", clip.parent.parent.name.lower())):
            raise tree.layout_error(f"has {clip.name} in none of the folders 1 to 5, which fold={fold} needs")
        splits[clip] = "test" if int(number[1]) == fold else "train"
    if len(set(splits.values())) < 2:
        raise tree.layout_error(f"needs clips both in fold {fold} and in others")
    return splits
