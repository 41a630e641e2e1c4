"""Dividing clips into train, validation and test, with each group on one side."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Protocol, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from oddframe.interfaces.dataset import Split
from oddframe.types.errors import DataError
from oddframe.types.recipe import TrainingConfig

log = logging.getLogger(__name__)


class Grouped(Protocol):
    @property
    def fingerprint(self) -> str: ...
    @property
    def group(self) -> str | None: ...


class Splittable(Grouped, Protocol):
    @property
    def source(self) -> object: ...
    @property
    def label(self) -> str: ...
    @property
    def split(self) -> Split | None: ...


def groups_of(clips: Sequence[Grouped]) -> NDArray[np.intp]:
    """A group number for each clip. Clips of one video, or of identical files, are one group whatever they say."""
    nodes: dict[tuple[str, str], int] = {}
    files = [nodes.setdefault(("file", clip.fingerprint), len(nodes)) for clip in clips]
    named = [
        file if clip.group is None else nodes.setdefault(("group", clip.group), len(nodes))
        for clip, file in zip(clips, files, strict=True)
    ]
    links = coo_array((np.ones(len(clips)), (files, named)), shape=(len(nodes), len(nodes)))
    groups: NDArray[np.intp] = connected_components(links, directed=False)[1][files]
    return groups


def given_splits(clips: Sequence[Splittable]) -> list[Split | None]:
    """The split that the data gives to each clip's group, if any."""
    groups = groups_of(clips)
    given: dict[int, Splittable] = {}
    for clip, group in zip(clips, groups.tolist(), strict=True):
        if clip.split and (other := given.setdefault(group, clip)).split != clip.split:
            link = "are the same video" if clip.fingerprint == other.fingerprint else "are in one group"
            raise DataError(
                f"{other.source} ({other.split}) and {clip.source} ({clip.split}) {link}, so they must be in one split"
            )
    return [given[group].split if group in given else None for group in groups.tolist()]


def without_duplicates(clips: Sequence[Splittable]) -> tuple[list[int], dict[str, str]]:
    """If the data puts identical files in two splits, the one in the test split stays, or else that in validation.

    Gives the indices of the clips that stay, and a map from each file that stays to its duplicate that was left out.
    """
    of_group = {clip.group: clip.split for clip in clips if clip.group is not None and clip.split}
    given = [clip.split or of_group.get(clip.group or "") for clip in clips]
    ranks = {at: get_args(Split).index(split) for at, split in enumerate(given) if split}
    staying = {clips[at].fingerprint: at for at in sorted(ranks, key=ranks.__getitem__)}
    kept, duplicates = [], {}
    for at, clip in enumerate(clips):
        other = staying.get(clip.fingerprint, at)
        if given[at] not in (None, given[other]) and clip.source != clips[other].source:
            duplicates[str(clips[other].source)] = str(clip.source)
        else:
            kept.append(at)
    return kept, duplicates


def warn_of_duplicates(duplicates: Mapping[str, str], consequence: str) -> None:
    if duplicates:
        pairs = "".join(f"\n  {one} = {other}" for one, other in itertools.islice(duplicates.items(), 20))
        more = f"\n  and {len(duplicates) - 20} more" if len(duplicates) > 20 else ""
        log.warning("identical files sit on both sides of the split; %s:%s%s", consequence, pairs, more)


def draw_folds(clips: Sequence[Splittable], folds: int, seed: int) -> list[set[int]]:
    """The indices of the clips in each fold. Groups stay whole, and every fold has every label."""
    groups, labels = groups_of(clips), np.array([clip.label for clip in clips])
    parts = deal(labels, groups, [1 / folds] * folds, np.random.RandomState(seed))
    if parts is None:
        raise DataError(f"too few groups to give every label to each of {folds} folds: {_scarcest(labels, groups)}")
    return [set(np.flatnonzero(parts == fold).tolist()) for fold in range(folds)]


def assign_splits(clips: Sequence[Splittable], config: TrainingConfig) -> list[Split]:
    """Each clip's split. Those that the data gives are kept, and the others are drawn from the training part."""
    groups, labels = groups_of(clips), np.array([clip.label for clip in clips])
    splits = np.array([split or "train" for split in given_splits(clips)], dtype=object)
    rng = np.random.RandomState(config.seed)
    for name, share in [("test", config.test), ("validation", config.validation / (1 - config.test))]:
        if share and name not in splits and (pool := np.flatnonzero(splits == "train")).size:
            splits[pool[_hold_out(labels[pool], groups[pool], share, rng, name)]] = name
    for name in ("train", "validation"):
        if absent := sorted(set(labels) - set(labels[splits == name])):
            raise DataError(f'the {name} split has no clip labelled "{absent[0]}"')
    return list(splits)


def _hold_out(
    labels: NDArray[np.str_], groups: NDArray[np.intp], share: float, rng: np.random.RandomState, name: str
) -> NDArray[np.bool_]:
    held = draw(labels, groups, share, rng)
    if held is not None:
        return held
    parts = deal(labels, groups, [1 - share, share], rng)  # with many labels, or a rare one, chance misses some
    if parts is None:
        raise DataError(
            f"too few groups to keep a {name} split apart: {_scarcest(labels, groups)} to share with training. "
            "Each label needs videos from more groups; a video with no group is a group of its own."
        )
    return np.asarray(parts == 1)


def _scarcest(labels: NDArray[np.str_], groups: NDArray[np.intp]) -> str:
    count, label = min((len(set(groups[labels == label])), str(label)) for label in set(labels))
    return f'"{label}" has {count}'


_TRIES = 32


def draw(
    labels: NDArray[np.str_], groups: NDArray[np.intp], share: float, rng: np.random.RandomState
) -> NDArray[np.bool_] | None:
    """Which clips to hold out: of several random draws of groups, the nearest to `share` of every label."""
    kinds, owners = (np.unique(values, return_inverse=True)[1] for values in (labels, groups))
    if (count := int(owners.max()) + 1) < 2:
        return None
    totals, size = np.bincount(kinds), min(max(1, round(share * count)), count - 1)
    best, lowest = None, np.inf
    for _ in range(_TRIES):
        held = np.isin(owners, rng.permutation(count)[:size])
        shares = np.bincount(kinds[held], minlength=len(totals)) / totals
        if shares.min() > 0 and shares.max() < 1 and (distance := np.abs(shares - share).max()) < lowest:
            best, lowest = held, distance
    return best


def deal(
    labels: NDArray[np.str_], groups: NDArray[np.intp], shares: Sequence[float], rng: np.random.RandomState
) -> NDArray[np.intp] | None:
    """Each clip's part. A group goes to a part that still lacks its labels, or else to the one furthest behind in them.

    Large groups tend to go first, which evens the parts out. scikit-learn's StratifiedGroupKFold always sends them
    first, and so gives a few cameras of unequal size the same folds whatever the seed.
    """
    kinds, owners = (np.unique(values, return_inverse=True)[1] for values in (labels, groups))
    holdings = csr_array((1 / np.bincount(kinds)[kinds], (owners, kinds)))  # each group's share of each label
    if np.bincount(holdings.indices).min() < len(shares):
        return None
    sizes = holdings.max(axis=1).toarray().ravel()
    for _ in range(_TRIES):
        loads, parts = np.zeros((len(shares), holdings.shape[1])), np.empty(len(sizes), np.intp)
        for group in np.argsort(-sizes * rng.uniform(0.1, 1, len(sizes))):
            own = slice(*holdings.indptr[group : group + 2])
            held, weights = holdings.indices[own], holdings.data[own]
            fullness = (loads[:, held] + weights / 2) @ weights / shares
            parts[group] = np.lexsort((fullness, np.count_nonzero(loads[:, held], axis=1)))[0]
            loads[parts[group], held] += weights
        if loads.all():
            return np.asarray(parts[owners], dtype=np.int64)
    return None
