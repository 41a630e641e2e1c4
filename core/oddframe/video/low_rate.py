"""Finding where things move at too few pictures a second for the model, whether frames are far apart or repeated.

Such footage is a series of *holds*, in each of which one picture stays on show, with a jump from each to the next.
Only the small pictures that steps already have are compared.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oddframe.types.frames import Frame, Gap
from oddframe.video.sampling import Step, StepSampler

TOO_LOW = "the frame rate is too low"

# A change is the sum, over a picture's cells, of how far each differs beyond noise, in units of that noise.
_LEAST_MOVEMENT = 15.0
_NOISE_MEDIANS, _MOST_NOISE = 6, 24.0  # noise is so many times the median difference, up to so many grey levels
_REPEAT = 0.1  # of a jump: what lossy coding may change in a repeated frame
_NEW = 0.3  # of a jump: what it must differ by from the picture before last, as a blinking light does not
_CLOCK_HEIGHT, _CLOCK_MARGIN = 1 / 8, 1 / 4  # of the picture: a clock is so tall, and so near the top or the bottom

_RATE_SLACK = 0.9  # a camera that is set to a rate gives about that
_PAUSE_S = 2.5  # a picture that stays for longer is most often a still scene, so it takes more to call it a repeat
_LONGEST_REPEAT_S = 17.0  # recorders go down to a frame in 16 s
_LEAST_LONG_JUMP = 4 * _LEAST_MOVEMENT
_NEXT_HOLD = 2.2  # times the last: how long the next jump is waited for, since one picture may be like the last
_PATIENCE_S = 1.05  # for which steps wait, once the picture stops, to see whether it will jump
_SHORTEST_GAP_S = 1.45  # less is a stutter
_LEAST_EVIDENCE, _STAMPED_EVIDENCE = 3, 2  # in long holds; one that timestamps vouch for counts for more
# In units of the longest hold that is short enough. The first two keep one pause from outweighing many short holds.
_MOST_GAIN, _LEAST_LOSS, _MOST_EXCESS = 0.4, 0.25, 1.5
_SMOOTH_HOLDS = 3
_INSTANT_S = 1e-3


@dataclass
class _Hold:
    start_s: float
    cells: NDArray[np.float32]
    jump: float
    """The change that began it."""
    frame_s: float
    """How long its latest frame lasts."""
    frames: int = 1
    stir: float = 0.0
    """The largest change within it."""


@dataclass
class _Suspect:
    """Holds that are, on average, too long."""

    start_s: float
    end_s: float
    excess: float = 0.0
    """By how much in all. Sampling rounds the length of each hold, but the errors do not add up."""
    evidence: int = 0
    last_hold_s: float = 0.0
    last_jump_s: float = 0.0
    jump: float = 0.0
    """The size of its latest jumps."""
    sure: bool = False

    @property
    def patience_s(self) -> float:
        return min(max(_NEXT_HOLD * self.last_hold_s, _PAUSE_S), _LONGEST_REPEAT_S)


class LowRateFilter:
    """Gives a sampler's steps, with a gap in place of such steps. Push frames; flush at a gap or the end.

    Steps wait only while they may belong to a gap, so smooth movement is not delayed. A gap comes in pieces, as they
    become known.
    """

    def __init__(self, sampler: StepSampler) -> None:
        sampling = sampler.sampling
        self._sampler, self._spacing_s, fps = sampler, sampling.spacing_s, sampling.lowest_fps
        # Where steps lie apart, any slow movement seems to jump between them, so only timestamps can tell.
        self._even = sampling.frames == 1 or sampling.stride_s < sampling.frames * sampling.spacing_s + _INSTANT_S
        self._limit_s = 1 / (_RATE_SLACK * fps) if fps else math.inf
        self._reason = f"{TOO_LOW}: things move, and this model needs {fps:g} new frames a second"
        self._waiting: deque[Step] = deque()
        self._hold: _Hold | None = None
        self._earlier: _Hold | None = None
        self._suspect: _Suspect | None = None
        self._picture: NDArray[np.uint8]
        self._cells: NDArray[np.float32]
        self._time_s = self._end_s = -math.inf
        self._smooth, self._after_gap = 0, False

    def push(self, frame: Frame) -> Iterator[Step | Gap]:
        for step in self._sampler.push(frame):
            yield from self._take(step)

    def flush(self, *, in_phase: bool = False) -> Iterator[Step | Gap]:
        """With `in_phase`, the footage goes on after an interval that is skipped."""
        for step in self._sampler.flush(in_phase=in_phase):
            yield from self._take(step)
        if self._hold and self._suspect:
            self._extend(self._hold, self._end_s)
        yield from self._close(ended=not in_phase)
        yield from self._release(math.inf)
        self._hold = self._earlier = None
        self._smooth = 0

    def _take(self, step: Step) -> Iterator[Step | Gap]:
        if self._limit_s == math.inf:
            yield step
            return
        self._waiting.append(step)
        self._end_s = step.end_s
        if self._hold is None:
            self._picture, self._cells = step.pictures[0], step.grid.cells[0]
            self._hold = _Hold(step.start_s, self._cells, 0.0, step.frame_s[0])
            self._time_s = step.start_s
        first = max(0, 1 + math.floor((self._time_s - step.start_s + _INSTANT_S) / self._spacing_s))
        for at, change in enumerate(self._changes(step, first), start=first):
            yield from self._see(step, at, change)
        step.smooth, step.slow = self._smooth >= _SMOOTH_HOLDS, min(step.frame_s) > self._limit_s
        hold, suspect = self._hold, self._suspect
        if suspect and self._time_s - suspect.end_s > max(suspect.patience_s, hold.frame_s):
            yield from self._close()
        if self._suspect:
            yield from self._release(self._suspect.start_s)
        elif hold.frame_s > self._limit_s or (hold.frames > 1 and self._time_s - hold.start_s < _PATIENCE_S):
            yield from self._release(hold.start_s)
        else:
            yield from self._release(math.inf)

    def _changes(self, step: Step, first: int) -> list[float]:
        """To each of its pictures, from the `first` on."""
        if step.repeats or first >= len(step.pictures):
            return [0.0] * (len(step.pictures) - first)
        cells = step.grid.cells[first:]
        before, self._cells = np.concatenate([self._cells[None], cells[:-1]]), cells[-1]
        return _changes(before, cells, step.grid.noise)

    def _see(self, step: Step, at: int, change: float) -> Iterator[Step | Gap]:
        """A picture either goes on with the hold, or ends it; and a hold that has ended is judged."""
        hold, self._time_s = self._hold, step.start_s + at * self._spacing_s
        assert hold
        if step.pictures[at] is self._picture:
            return
        self._picture = step.pictures[at]
        recent = self._is_recent(hold)
        same = self._even and change < max(_LEAST_MOVEMENT, self._coding_noise(hold.jump) * recent)
        if same and hold.frame_s <= self._limit_s:
            hold.frames, hold.stir, hold.frame_s = hold.frames + 1, max(hold.stir, change), step.frame_s[at]
            self._smooth = self._smooth if self._time_s - hold.start_s < self._limit_s else 0
            if hold.frame_s > self._limit_s:  # its timestamps say how long it lasts, so it is a hold of its own
                self._earlier, self._hold = hold, _Hold(self._time_s, hold.cells, 0.0, hold.frame_s)
            return
        cells = self._cells if step.repeats else step.grid.cells[at]
        held_s = hold.frame_s if hold.frames == 1 else self._time_s - hold.start_s
        moved = change >= _LEAST_MOVEMENT
        self._smooth = self._smooth + 1 if moved and held_s <= self._limit_s else 0
        if self._suspect:
            self._extend(hold, self._time_s)
        if held_s <= self._limit_s:
            if self._suspect and hold.jump > _REPEAT * change:  # or else it was coding noise that began this hold
                self._suspect.excess -= max(1 - held_s / self._limit_s, _LEAST_LOSS)
                if self._suspect.excess <= 0:
                    yield from self._close()
        elif moved and (hold.frames == 1 or self._is_repeated(hold, change, cells, step.grid.noise)):
            suspect = self._suspect = self._suspect or _Suspect(hold.start_s, self._time_s)
            suspect.end_s = suspect.last_jump_s = self._time_s
            suspect.last_hold_s, suspect.jump = held_s, (suspect.jump + change) / 2
            suspect.evidence += _STAMPED_EVIDENCE if hold.frames == 1 else 1
            suspect.excess = min(suspect.excess + min(held_s / self._limit_s - 1, _MOST_GAIN), _MOST_EXCESS)
            if suspect.sure or self._is_sure(suspect):
                yield from self._drop(suspect)
        elif hold.frames > 1 and not recent:
            yield from self._close()
        self._earlier, self._hold = hold, _Hold(self._time_s, cells, change, step.frame_s[at])

    def _coding_noise(self, jump: float) -> float:
        return _REPEAT * max(jump, self._suspect.jump if self._suspect else 0)

    def _is_recent(self, hold: _Hold) -> bool:
        return self._time_s - hold.start_s <= _PAUSE_S

    def _is_repeated(self, hold: _Hold, jump: float, cells: NDArray[np.float32], noise: float) -> bool:
        """Whether its frames are copies of one, and not a pause in the scene. `cells` are of the picture after it."""
        if self._time_s - hold.start_s > _LONGEST_REPEAT_S or hold.stir > self._coding_noise(jump):
            return False
        if not self._is_recent(hold):  # a light that is switched is no jump
            relit = (hold.cells - hold.cells.mean()) * (cells.std() / max(float(hold.cells.std()), 1)) + cells.mean()
            if hold.stir > _REPEAT * jump or _changes(relit[None], cells[None], noise)[0] < _LEAST_LONG_JUMP:
                return False
        if self._earlier is None:
            return True
        return hold.jump >= _LEAST_MOVEMENT and _changes(self._earlier.cells[None], cells[None], noise)[0] > _NEW * jump

    def _extend(self, hold: _Hold, until_s: float) -> None:
        """Take in the picture that the last jump led to, for as long as the one before it was held."""
        suspect = self._suspect
        assert suspect
        if hold.start_s == suspect.last_jump_s == suspect.end_s and until_s - hold.start_s > self._limit_s:
            longest_s = max(suspect.last_hold_s + self._spacing_s, hold.frame_s)
            suspect.end_s = min(until_s, hold.start_s + longest_s)
            suspect.evidence += hold.frame_s > self._limit_s

    def _is_sure(self, suspect: _Suspect, *, ended: bool = False) -> bool:
        whole = ended and suspect.start_s == 0 and suspect.end_s > self._end_s - self._limit_s  # a very short clip
        return whole or (suspect.end_s - suspect.start_s >= _SHORTEST_GAP_S and suspect.evidence >= _LEAST_EVIDENCE)

    def _close(self, *, ended: bool = False) -> Iterator[Step | Gap]:
        suspect = self._suspect
        if suspect and self._hold:
            self._extend(self._hold, min(self._time_s, self._end_s))
            if suspect.sure or self._is_sure(suspect, ended=ended):
                yield from self._drop(suspect, ended=ended)
        self._suspect = None

    def _drop(self, suspect: _Suspect, *, ended: bool = False) -> Iterator[Step | Gap]:
        suspect.sure = True
        yield from self._release(suspect.start_s)
        until_s = math.inf if ended and suspect.end_s > self._end_s - self._limit_s else suspect.end_s
        steps = []
        while self._waiting and self._waiting[0].start_s < until_s - _INSTANT_S:
            steps.append(self._waiting.popleft())
        if steps:
            self._after_gap = True
            yield Gap(steps[0].start_s, steps[-1].end_s, self._reason)

    def _release(self, until_s: float) -> Iterator[Step]:
        while self._waiting and self._waiting[0].end_s < until_s + _INSTANT_S:
            step = self._waiting.popleft()
            step.repeats &= not self._after_gap  # the step that it repeats was dropped
            self._after_gap = False
            yield step


class Coverage:
    """Follows what a file's `LowRateFilter` gives, to tell how much of the file had too low a rate."""

    def __init__(self) -> None:
        self.steps, self.smooth = 0, False
        self.reason: str | None = None
        self._low_rate_s: list[tuple[float, float]] = []
        self._smooth_until_s, self._slow_steps = 0.0, 0

    @property
    def low_rate_s(self) -> tuple[tuple[float, float], ...]:
        """Each gap with the footage round it, as far as the nearest smooth movement on each side.

        It is all of a video that has no such movement, if most of its frames are too far apart to have shown any.
        """
        return ((0.0, math.inf),) if not self.smooth and 2 * self._slow_steps > self.steps else tuple(self._low_rate_s)

    def count(self, item: Step | Gap) -> None:
        within = bool(self._low_rate_s) and self._low_rate_s[-1][1] == math.inf
        if isinstance(item, Gap):
            self.reason = item.reason
            self._low_rate_s += [] if within else [(self._smooth_until_s, math.inf)]
            return
        self.steps += 1
        self._slow_steps += item.slow
        if item.smooth:
            self.smooth, self._smooth_until_s = True, item.end_s
            if within:
                self._low_rate_s[-1] = self._low_rate_s[-1][0], item.start_s


def _changes(before: NDArray[np.float32], after: NDArray[np.float32], noise: float) -> list[float]:
    """Between pictures' cells [N, H, W, C], leaving out the strip in which a clock is most likely to be drawn."""
    differences = np.abs(after - before).max(axis=3)
    # Noise and coding change the whole picture, most of all in frames that are far apart. Things that move do not.
    sample = np.sort(differences[:, ::3, ::3].reshape(len(differences), -1))
    floors = (_NOISE_MEDIANS * sample[:, sample.shape[1] // 2, None, None]).clip(noise, _MOST_NOISE)
    rows = np.maximum(differences - floors, 0).sum(axis=2) / noise
    strip, margin = math.ceil(_CLOCK_HEIGHT * rows.shape[1]), math.ceil(_CLOCK_MARGIN * rows.shape[1])
    changes = []
    for each in rows.tolist():
        tops = [*range(margin - strip + 1), *range(len(each) - margin, len(each) - strip + 1)]
        changes.append(sum(each) - max(sum(each[top : top + strip]) for top in tops))
    return changes
