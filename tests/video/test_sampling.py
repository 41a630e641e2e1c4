import itertools
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from footage import plain
from oddframe import core
from oddframe.video.sampling import StepSampler


def sample(edges_s, sampling, pixel_aspect=1):
    """The steps of frames that are shown between `edges_s`, and whose brightness is their number."""
    sampler, steps = StepSampler(sampling), []
    for index, (start_s, end_s) in enumerate(itertools.pairwise(edges_s)):
        image = av.VideoFrame.from_ndarray(plain(index + 1, width=8, height=8), format="rgb24")
        steps += sampler.push(core.Frame(start_s, end_s, image, Fraction(pixel_aspect)))
    return [*steps, *sampler.flush()]


@given(st.lists(st.integers(1, 70), min_size=1, max_size=40), st.integers(1, 4), st.integers(1, 30), st.integers(1, 30))
def test_steps_cover_the_footage_with_the_frames_on_show(pauses, frames, spacing, stride):
    edges = np.cumsum([300, *pauses])  # in hundredths of a second
    sampling = core.Sampling(width=8, height=8, frames=frames, spacing_s=spacing / 100, stride_s=stride / 100)
    steps = sample((edges / 100).tolist(), sampling)
    starts = range(edges[0], edges[-1], stride)
    assert [step.start_s for step in steps] == pytest.approx([start / 100 for start in starts])
    assert [step.end_s for step in steps] == [*(step.start_s for step in steps[1:]), edges[-1] / 100]
    for step, start in zip(steps, starts, strict=True):
        shown = np.searchsorted(edges[:-1], start + spacing * np.arange(frames), side="right")
        assert [picture[0, 0, 0] for picture in step.pictures] == shown.tolist()


def test_timestamps_rounded_to_milliseconds_pick_the_same_frames():
    exact, sampling = np.arange(91) / 30, core.Sampling(width=8, height=8, stride_s=2 / 30)
    for edges_s in (exact, exact.round(3)):
        assert [step.pictures[0][0, 0, 0] for step in sample(edges_s, sampling)] == list(range(1, 91, 2))


def test_keeping_the_aspect_adds_bars_round_the_picture_as_shown():
    sampling = core.Sampling(width=16, height=16, stride_s=1, keep_aspect=True)
    (step,) = sample([0, 1], sampling, pixel_aspect=2)
    assert (step.pictures[0][:, 8, 0] > 0).tolist() == [False] * 4 + [True] * 8 + [False] * 4
