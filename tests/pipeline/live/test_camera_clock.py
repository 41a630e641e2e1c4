import random

import pytest

from oddframe.pipeline.live.clock import CameraClock, WallClock


def times_s(*frames):
    clock = CameraClock(0.0)
    return [clock.time_of(stamp_s, arrival_s, 0.1) for stamp_s, arrival_s in frames]


def test_a_jump_in_the_timestamps_is_no_jump_in_time():
    frames = [(None, 5.0), (50.1, 5.0), (3650.2, 5.2), (3650.3, 5.3), (0.0, 5.4), (0.1, 5.5)]
    assert times_s(*frames) == pytest.approx([0, 0.1, 0.3, 0.4, 0.5, 0.6])


def test_frames_that_were_really_lost_leave_a_hole():
    assert times_s((0, 0), (0.1, 0.1), (4, 4)) == pytest.approx([0, 0.1, 4])
    assert times_s((0, 0), (0.1, 3.9), (4, 4)) == pytest.approx([0, 0.1, 4])  # after frames that were held up


@pytest.mark.parametrize("drift", [-2e-4, 2e-4])
def test_wall_clock_times_stay_right_for_days(drift):
    """The camera's clock is 17 s a day out, frames are delayed, and on the second day the computer's clock is set."""
    rng, wall, errors_s = random.Random(0), WallClock(), []

    def true_s(time_s):
        return 1.8e9 + time_s * (1 + drift) + 3600 * (time_s >= 100_000)

    for time_s in range(0, 200_000, 4):
        wall.tell(time_s, true_s(time_s) + (2 if time_s % 1000 == 500 else rng.uniform(0, 0.05)))
    for time_s in range(0, 200_000, 500):
        errors_s.append(wall.time_at(time_s).timestamp() - true_s(time_s))
    assert max(map(abs, errors_s)) < 0.2
