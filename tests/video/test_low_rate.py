"""Which footage gives gaps for its low frame rate, at the default model's sampling."""

import itertools

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from footage import write_video
from oddframe import core
from oddframe.video.low_rate import LowRateFilter
from oddframe.video.sampling import Step, StepSampler
from street import texture

SAMPLING = core.Sampling(width=96, height=72, stride_s=0.3, frames=4, spacing_s=0.1, grey=True, min_fps=5)
GROUND = texture(0, 72, 96)


def view(moment_s):
    """A figure that crosses the picture every three seconds."""
    picture, left = GROUND.copy(), int(26 * moment_s % 78)
    picture[26:50, left : left + 16] = 255 - texture(1, 24, 16) / 3
    return picture


def with_clock(picture, time_s):
    picture[2:8, 4:50] = np.random.default_rng(round(1000 * time_s)).integers(0, 256, (6, 46))
    return picture


def noisy(picture, time_s):
    return picture + np.random.default_rng(round(1000 * time_s)).normal(0, 6, picture.shape)


def blinking(time_s):
    picture = GROUND.copy()
    picture[30:42, 40:52] = 255 * (time_s % 1 < 0.5)
    return picture


def held(time_s, fps):
    return np.floor(time_s * fps + 1e-6) / fps


def grey(picture):
    return picture.clip(0, 255).astype(np.uint8)


def frames_of(draw, edges_s):
    for start_s, end_s in itertools.pairwise(map(float, edges_s)):
        yield core.Frame(start_s, end_s, av.VideoFrame.from_ndarray(grey(draw(start_s)), format="gray"))


def sampled(frames, sampling=SAMPLING):
    sampler = LowRateFilter(StepSampler(sampling))
    return [*(item for frame in frames for item in sampler.push(frame)), *sampler.flush()]


def gaps_s(items):
    runs = (list(run) for is_step, run in itertools.groupby(items, lambda it: isinstance(it, Step)) if not is_step)
    return np.array([(run[0].start_s, run[-1].end_s) for run in runs]).reshape(-1, 2)


def at(fps, seconds=9):
    return np.arange(round(seconds * fps) + 1) / fps


@pytest.mark.parametrize("seconds", [2, 9])
@pytest.mark.parametrize("repeated_to", [None, 25])
@pytest.mark.parametrize("fps", [1, 2, 3, 4])
def test_movement_at_a_low_rate_is_a_gap(fps, repeated_to, seconds):
    frames = frames_of(lambda time_s: view(held(time_s, fps)), at(repeated_to or fps, seconds))
    assert gaps_s(sampled(frames)) == pytest.approx(np.array([(0, seconds)]), abs=0.31)


@pytest.mark.parametrize(("hold_s", "holds"), [(4, 2), (4, 5), (10, 4), (16, 4)])
def test_pictures_that_are_each_repeated_for_seconds_are_a_gap_from_the_first_jump(hold_s, holds):
    frames = frames_of(lambda time_s: view(time_s // hold_s * 0.7), at(10, hold_s * holds))
    assert gaps_s(sampled(frames)) == pytest.approx(np.array([(hold_s, hold_s * holds)]), abs=0.31)


@pytest.mark.parametrize(
    "draw",
    [
        lambda time_s: view(0) * (1, 0.4, 0.7, 0.2, 1)[int(time_s // 4)],
        lambda time_s: np.roll(view(time_s / 2), 17 * int(time_s // 4), axis=1),
        lambda time_s: view(time_s // 4 + min(time_s % 4, 1)),
    ],
    ids=["lights are switched", "a tour of cameras", "a walker stops and starts"],
)
def test_a_scene_that_changes_every_few_seconds_has_no_gap(draw):
    assert not len(gaps_s(sampled(frames_of(draw, at(10, 20)))))


def test_movement_after_a_long_hold_and_a_jump_is_soon_let_through():
    sampler = LowRateFilter(StepSampler(SAMPLING))
    frames = frames_of(lambda time_s: view(0 if time_s < 8 else max(time_s - 11, 1)), at(10, 13))
    assert [item for frame in frames for item in sampler.push(frame)][-1].end_s > 12.3


def test_repeated_frames_are_found_under_a_running_clock_and_lossy_coding(tmp_path):
    pictures = (with_clock(noisy(view(held(time_s, 2)), time_s), time_s) for time_s in at(25)[:-1])
    path = write_video(tmp_path / "a.mp4", (np.dstack([grey(each)] * 3) for each in pictures), fps=25, crf=28, g=20)
    assert gaps_s(sampled(core.read_video(path))) == pytest.approx(np.array([(0, 9)]), abs=0.61)


@pytest.mark.parametrize("repeated", [False, True])
def test_only_the_part_where_the_rate_drops_is_a_gap(repeated):
    edges_s = at(25, 12) if repeated else np.r_[0:4:0.04, 4:8:0.5, 8:12.01:0.04]
    frames = frames_of(lambda time_s: view(held(time_s, 2 if 4 <= time_s < 8 else 25)), edges_s)
    assert gaps_s(sampled(frames)) == pytest.approx(np.array([(4, 8)]), abs=0.31)


@pytest.mark.parametrize("stored_fps", [2, 25])
def test_only_the_part_where_things_move_is_a_gap(stored_fps):
    frames = frames_of(lambda time_s: view(np.clip(held(time_s, 2), 6, 10)), at(stored_fps, 18))
    assert gaps_s(sampled(frames)) == pytest.approx(np.array([(6.2, 10.5)]), abs=0.41)


@pytest.mark.parametrize(
    ("draw", "fps"),
    [
        *((view, fps) for fps in (5, 6, 12, 15, 30)),
        (lambda time_s: view(held(time_s, 25)), 30),
        (lambda time_s: view(held(time_s, 5)), 24),
        (lambda time_s: view(time_s if time_s % 3 < 2 else held(time_s, 1)), 25),
        (lambda time_s: noisy(view(0), time_s), 1),
        (lambda time_s: noisy(view(0), held(time_s, 2)), 25),
        (lambda time_s: with_clock(view(0), time_s), 1),
        (lambda time_s: with_clock(view(0), held(time_s, 1)), 25),
        (lambda time_s: view(0) * (1 if time_s < 4 else 0.4), 25),
        (blinking, 25),
    ],
    ids=[
        *("5", "6", "12", "15", "30", "25 to 30", "5 to 24", "stalls"),
        *("noise", "repeated noise", "clock at 1", "clock at 25", "light goes out", "light blinks"),
    ],
)
def test_ordinary_and_still_footage_has_no_gap(draw, fps):
    assert not len(gaps_s(sampled(frames_of(draw, at(fps)))))


@pytest.mark.parametrize(
    ("options", "has_gap"),
    [({}, False), ({"frames": 2}, True), ({"frames": 2, "min_fps": 0}, False), ({"frames": 2, "spacing_s": 1}, False)],
)
def test_what_is_too_low_depends_on_the_sampling(options, has_gap):
    sampling = core.Sampling(width=96, height=72, stride_s=0.2, **options)
    assert len(gaps_s(sampled(frames_of(view, at(1)), sampling))) == has_gap


def test_slow_movement_does_not_pass_for_jumps_between_steps_that_lie_apart():
    sampling = core.Sampling(width=96, height=72, stride_s=1, frames=2)
    assert not len(gaps_s(sampled(frames_of(lambda time_s: view(time_s / 8), at(25)), sampling)))


def test_smooth_movement_is_not_held_back():
    filtered, plain = LowRateFilter(StepSampler(SAMPLING)), StepSampler(SAMPLING)
    for frame in frames_of(view, at(25)):
        assert len(list(filtered.push(frame))) == len(list(plain.push(frame)))


@given(
    st.lists(
        st.tuples(st.sampled_from([0.04, 0.1, 0.25, 0.5, 3]), st.integers(1, 9), st.booleans()), min_size=1, max_size=6
    )
)
def test_steps_and_gaps_cover_any_footage_and_no_step_repeats_one_that_was_dropped(parts):
    pauses_s, moves = zip(*((pause_s, moves) for pause_s, count, moves in parts for _ in range(count)), strict=True)
    edges_s, moments_s = np.cumsum([0, *pauses_s]), iter(np.cumsum(moves) / 3)
    items = sampled(frames_of(lambda _: view(next(moments_s)), edges_s))
    assert [item.start_s for item in items] == [0, *(item.end_s for item in items[:-1])]
    assert items[-1].end_s == edges_s[-1]
    for before, item in itertools.pairwise([None, *items]):
        assert isinstance(before, Step) or not getattr(item, "repeats", False)
