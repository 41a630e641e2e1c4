"""Two ways to divide whole groups at random so that each part has every label. Both give None if they find none."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

_TRIES = 32


def draw(
    labels: NDArray[np.str_], groups: NDArray[np.intp], share: float, rng: np.random.RandomState
) -> NDArray[np.bool_] | None:
    """Of several plain draws of groups, the one that is nearest to `share` of every label."""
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
