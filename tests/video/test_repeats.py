import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from oddframe.video.sampling import Step
from oddframe.video.still_footage import RepeatMarker


@given(st.lists(st.sampled_from(["noise"] * 8 + ["same", "tick", "change"]), min_size=1, max_size=60))
def test_only_steps_far_from_a_change_take_an_earlier_feature(kinds):
    marker, scene, steps, given_out = RepeatMarker(alike=True), np.full((72, 96, 1), 100, np.uint8), [], []
    for at, kind in enumerate(kinds):
        side = {"tick": 2, "change": 20}.get(kind, 0)
        scene[:side, :side] ^= 64
        pictures = steps[-1].pictures if kind == "same" and steps else [scene + at % 2]
        steps.append(Step(0.3 * at, 0.3 * (at + 1), pictures))
        given_out += marker.push(steps[-1])
        assert len(steps) - len(given_out) <= (0 if kind == "change" else 5)
    assert list(map(id, [*given_out, *marker.flush()])) == list(map(id, steps))
    for at, kind in enumerate(kinds):
        near = "change" in kinds[max(1, at - 5) : at + 6]
        assert steps[at].repeats == (at > 0 and (kind == "same" or (kind == "noise" and not near)))
