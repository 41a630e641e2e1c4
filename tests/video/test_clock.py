import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddframe import core
from oddframe.video.clock import LONGEST_FRAME_S, Bounds, DecodedFrame, place

PICTURE = object()


def starts(stamps_s):
    items = list(place([DecodedFrame(PICTURE, stamp_s) for stamp_s in stamps_s], Bounds(), 0.1))
    assert all(isinstance(item, core.Frame) for item in items)
    return [item.start_s for item in items]


@pytest.mark.parametrize(
    "stamps_s",
    [
        [5.0, 5.1, 5.2, 5.3, 5.4],
        [None] * 5,
        [3.0] * 5,
        [50.0, 50.1, 50.2, 0.0, 0.1],
        [0.0, 0.1, 9000.0, 0.3, 0.4],
        [70.0, 70.1, 0.0, 70.3, 70.4],
        [0.0, 0.1, 0.2, 0.0, 0.1],
        [0.0, None, 0.2, None, 0.4],
    ],
)
def test_absent_stuck_restarted_and_stray_timestamps_keep_the_pace(stamps_s):
    assert starts(stamps_s) == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])


def test_frames_stamped_in_decoding_order_do_not_drift():
    stamps_s = [0, *(0.3 * group + offset for group in range(100) for offset in (0.3, 0.1, 0.2))]
    assert starts(stamps_s)[-1] == pytest.approx(30, abs=0.3)


def test_timestamps_that_fall_back_a_little_for_good_keep_their_pauses():
    assert starts([0.0, 0.1, 0.2, 0.3, *(0.1 * index for index in range(12)), 2.1])[-2:] == pytest.approx([1.5, 2.5])


@given(
    st.lists(st.tuples(st.none() | st.floats(-1e6, 1e6), st.floats(0, 1e4), st.integers(0, 3)), min_size=1),
    st.builds(
        Bounds, st.floats(0, 1e6), *[st.none() | st.floats(-1e6, 1e6)] * 2, st.integers(0, 3), st.sampled_from([1, 0.3])
    ),
)
def test_any_timestamps_give_every_frame_a_place_on_an_unbroken_clock(shots, bounds):
    items = list(place([DecodedFrame(index, *shot) for index, shot in enumerate(shots)], bounds, 0.04))
    frames = [item for item in items if isinstance(item, core.Frame)]
    assert [frame.image for frame in frames] == list(range(len(shots)))
    assert items[0].start_s == 0
    assert all(one.end_s == other.start_s for one, other in itertools.pairwise(items))
    assert all(item.start_s < item.end_s for item in items)
    assert all(frame.end_s - frame.start_s <= LONGEST_FRAME_S + 1e-6 for frame in frames)
