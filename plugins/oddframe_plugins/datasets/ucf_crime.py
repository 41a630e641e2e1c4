"""UCF-Crime's lists, and the two data sets that are read from them: UCF-Crime and Crimes-mini."""

import hashlib
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from pydantic import Field

from oddframe import core
from oddframe_plugins.datasets.frame_numbers import PUBLISHED_FPS, Span, in_seconds
from oddframe_plugins.datasets.lists import Line, Lists, ListsConfig
from oddframe_plugins.datasets.tree import FilesByName, Tree

log = logging.getLogger(__name__)

_LAYOUT = (
    "UCF-Crime: videos named like Abuse001_x264.mp4 or features named like Abuse001_x264.npy, with Anomaly_Train.txt, "
    "Anomaly_Test.txt and Temporal_Anomaly_Annotation.txt (or Train_Annotation.txt and Test_Annotation.txt)"
)
_NAME = r"((?:\S*[/\\])?[a-z_]+[0-9]+[^\s/\\,;]*)"
_COUNT = r"([1-9][0-9]{0,8})"
_EVENTS = r"[a-z_]+((?: (?:-1|[0-9]{1,9}) (?:-1|[0-9]{1,9}))+)"


class UcfCrimeConfig(ListsConfig):
    features: bool = Field(default=False, description="Use the .npy files even where there are videos.")


@dataclass(frozen=True)
class Entry:
    """One video. `frames` is its length if a list gives it, and `spans` are its incidents if it is a test video."""

    name: str
    source: Path
    split: core.Split
    frames: int | None
    spans: tuple[Span, ...]

    @property
    def kind(self) -> str:
        return _kind(self.name)

    @property
    def duration_s(self) -> float | None:
        """Only features need it: a video has its own timestamps."""
        return self.frames / PUBLISHED_FPS if self.frames and self.source.suffix.lower() == ".npy" else None


def read_index(root: Path, config: UcfCrimeConfig) -> list[Entry]:
    tree = Tree(root, _LAYOUT)
    lists = Lists(tree, config.lists)
    counted_train = lists.read("Train_Annotation.txt", form=f"{_NAME} {_COUNT}", like="Abuse/Abuse001_x264.mp4 2729")
    counted_test = lists.read(
        "Test_Annotation.txt", form=f"{_NAME} {_COUNT} {_EVENTS}", like="Abuse/Abuse001_x264.mp4 900 Abuse 10 90 -1 -1"
    )
    timed = counted_test
    if names := lists.matching(r"Temporal_Anomaly_Annotation.*\.txt"):
        timed = lists.read(*names, form=f"{_NAME} {_EVENTS}", like="Abuse001_x264.mp4 Abuse 10 90 -1 -1")
    train = lists.read("Anomaly_Train.txt", form=_NAME, like="Abuse/Abuse001_x264.mp4") or counted_train
    test = lists.read("Anomaly_Test.txt", form=_NAME, like="Abuse/Abuse001_x264.mp4") or counted_test or timed
    if not train or not timed:
        raise lists.missing("Temporal_Anomaly_Annotation.txt" if train else "Anomaly_Train.txt")

    counts = {name: int(line.fields[1]) for name, line in _by_name(counted_train + counted_test).items()}
    spans = {name: _spans(line, counts.get(name)) for name, line in _by_name(timed).items()}
    listed, tested = _by_name(train + test), _by_name(test)
    for name, line in tested.items():
        if _kind(name) != core.NORMAL and name not in spans:
            raise line.wrong(f"{timed[0].path} does not say when the incident in {line.video.name} happens")
    sources = _sources(tree, [line.video for line in listed.values()], features=config.features)
    entries = [
        Entry(name, source, "test" if name in tested else "train", counts.get(name), spans.get(name, ()))
        for name, source in zip(listed, sources, strict=True)
    ]
    if unsized := sum(entry.source.suffix.lower() == ".npy" and not entry.frames for entry in entries):
        log.warning(
            "the videos behind %d feature files have no known length, so their rows may be misplaced in time; "
            "Train_Annotation.txt and Test_Annotation.txt give the lengths",
            unsized,
        )
    return sorted(entries, key=lambda entry: entry.name)


def _name(path: PurePath) -> str:
    """`abuse001` for Abuse001_x264.mp4, Abuse001_x264.mp4.npy, Abuse001_x264_i3d.npy and the like."""
    found = re.match(r"[a-z_]+[0-9]+", path.name.lower())
    return found[0] if found else ""


def _kind(name: str) -> str:
    return core.NORMAL if name.startswith("normal") else name.rstrip("0123456789_")


def _by_name(lines: list[Line]) -> dict[str, Line]:
    named: dict[str, Line] = {}
    for line in lines:
        first = named.setdefault(_name(line.video), line)
        if (first.path, first.fields) != (line.path, line.fields):
            raise line.wrong(f"{line.video.name} is also listed in {first.path}, line {first.number}")
    return named


def _spans(line: Line, count: int | None) -> tuple[Span, ...]:
    """The lists count frames from 1, include both ends, and give -1 for no interval."""
    numbers = [int(number) for number in line.fields[-1].split()]
    pairs = [pair for pair in zip(numbers[::2], numbers[1::2], strict=True) if pair != (-1, -1)]
    for first, last in pairs:
        if not 1 <= first <= min(last, count or last):
            raise line.wrong(f"{first} to {last} is not an interval of the video's frames, which count from 1")
    if bool(pairs) == (_kind(_name(line.video)) == core.NORMAL):
        raise line.wrong("a normal video has no interval, and any other has at least one")
    return tuple((first - 1, last) for first, last in pairs)


def _sources(tree: Tree, listed: list[PurePath], *, features: bool) -> list[Path]:
    videos = FilesByName(tree.videos, _name)
    if not features and any(name in videos for name in listed):
        return videos.locate(listed, tree)
    files = [path for path in tree.files if path.suffix.lower() == ".npy"]
    # The feature reader finds the flow from the RGB file. A flow file never stands in for one that is missing.
    rgb = FilesByName((path for path in files if not _is_flow(path.relative_to(tree.root))), _name)
    chosen = rgb if any(name in rgb for name in listed) else FilesByName(files, _name)
    if features and not any(name in chosen for name in listed):
        raise tree.layout_error("holds no .npy features of the listed videos, which features=true asks for")
    return chosen.locate([name.with_suffix(".npy") for name in listed], tree)


def _is_flow(path: Path) -> bool:
    """The last mention of a stream decides, so that `rgb_and_flow/all_rgbs/` is RGB."""
    return re.findall(r"rgb|flow", str(path).lower())[-1:] == ["flow"]


class UcfCrime(core.Dataset):
    """UCF-Crime (Sultani, Chen and Shah, CVPR 2018): 1,900 long videos, of which only the test videos have times."""

    title = "UCF-Crime"
    credit = "By Sultani, Chen and Shah (CVPR 2018)."

    class Config(UcfCrimeConfig):
        classes: bool = Field(default=False, description='Keep the 13 classes, in place of the one label "anomaly".')

    def records(self, root: Path) -> Iterator[core.Record]:
        for entry in read_index(root, self.config):
            yield core.Record(
                entry.source,
                entry.kind if self.config.classes or entry.kind == core.NORMAL else "anomaly",
                intervals_s=in_seconds(entry.spans, entry.source, entry.frames),
                split=entry.split,
                duration_s=entry.duration_s,
            )


# Crimes-mini, from Table 4 of its paper. UCF-Crime has only 50 of arson, 50 of explosion and 100 of stealing.
_MINI_COUNTS = {
    "arson": 100,
    "burglary": 100,
    "explosion": 100,
    "roadaccidents": 150,
    "stealing": 120,
    core.NORMAL: 320,
}


class CrimesMini(core.Dataset):
    """Our approximation of Crimes-mini, the set of the Branch-Fusion Net paper (Sensors 23(3):1385, section 4.1).

    The authors cropped, de-duplicated and expanded five classes of UCF-Crime, and we know of no public copy. This takes
    whole UCF-Crime videos instead, so its figures are not comparable with the paper's. Every video has one label and no
    times: UCF-Crime has times for too few of them.
    """

    title = "An approximation of Crimes-mini"
    credit = "Videos from UCF-Crime, by Sultani, Chen and Shah (CVPR 2018)."

    class Config(UcfCrimeConfig):
        seed: int = Field(default=0, description="Decides which normal videos are taken, and the 6:2:2 split.")

    def records(self, root: Path) -> Iterator[core.Record]:
        # A hash, unlike a generator's shuffle, gives the same order with every version of every library.
        entries = sorted(
            read_index(root, self.config),
            key=lambda entry: hashlib.sha256(f"{self.config.seed} {entry.name}".encode()).digest(),
        )
        for kind, count in _MINI_COUNTS.items():
            chosen = [entry for entry in entries if entry.kind == kind][:count]
            if not chosen:
                raise core.DataError(f"the lists for {root} have no {kind} video; expected those of all of UCF-Crime")
            fifth = round(len(chosen) / 5)
            for rank, entry in enumerate(chosen):
                split: core.Split = "test" if rank < fifth else "validation" if rank < 2 * fifth else "train"
                yield core.Record(entry.source, kind, split=split, duration_s=entry.duration_s)
