import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddframe import core
from oddframe.model.windows import Windower, score_windows
from oddframe.types.features import Features
from oddframe.types.recipe import WindowConfig

configs = st.integers(1, 12).flatmap(
    lambda steps: st.builds(WindowConfig, steps=st.just(steps), hop=st.integers(1, steps))
)
chunkings = st.lists(st.integers(1, 15), min_size=1, max_size=10)


def windows_of(chunks, config):
    times_s = np.arange(sum(chunks), dtype=float)
    features = Features(times_s.astype(np.float32)[:, None, None], times_s, times_s + 1, "numbers")
    windower, windows = Windower(config), []
    for start, end in itertools.pairwise(np.cumsum([0, *chunks])):
        windows += windower.push(features[start:end])
    return [*windows, *windower.flush()]


def described(windows):
    return [(window.features.start_s.tolist(), window.features[window.owned].start_s.tolist()) for window in windows]


@given(chunkings, configs)
def test_every_step_is_owned_once_by_a_full_window(chunks, config):
    windows = described(windows_of(chunks, config))
    assert [step for _, owned in windows for step in owned] == list(range(sum(chunks)))
    for seen, owned in windows:
        assert owned
        assert seen == [seen[0] + offset for offset in range(min(config.steps, sum(chunks)))]


@given(chunkings, configs)
def test_how_the_features_arrive_changes_nothing(chunks, config):
    assert described(windows_of(chunks, config)) == described(windows_of([sum(chunks)], config))


def test_a_window_owns_its_middle():
    windows = described(windows_of([14], WindowConfig(steps=10, hop=2)))
    assert [(seen[0], owned) for seen, owned in windows] == [(0, [*range(6)]), (2, [6, 7]), (4, [*range(8, 14)])]


def test_a_score_that_is_not_a_number_never_passes_as_normal():
    with pytest.raises(core.PluginError, match="not finite"):
        score_windows(windows_of([3], WindowConfig()), lambda features, mask: np.full((1, 10, 1), np.nan), 10, 1)
