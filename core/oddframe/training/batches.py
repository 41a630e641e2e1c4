"""Samplers, which make a batch from training examples: random windows of the clips, or whole clips as bags."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from oddframe.data.clips import Clip
from oddframe.evaluation.protocol import targets_of
from oddframe.interfaces.head import HeadOutput
from oddframe.interfaces.loss import BagLoss, Bags
from oddframe.training.learner import Batch, Learner

# An epoch repeats a small data set to fill this many batches. With one update an epoch, a head hardly learns.
_BATCHES_FROM_FEW = 4
_BAG_STEPS = 512  # of features; a step of pixels takes a thousand times the memory, and a bag then has two windows


def sampler_for(learner: Learner, clips: Sequence[Clip]) -> WindowSampler | BagSampler:
    """Its `targets`, [N, C], have a row for each example, and `sample` takes indices into them."""
    return (BagSampler if isinstance(learner.loss, BagLoss) else WindowSampler)(learner, clips)


def _repeats(count: int, learner: Learner) -> int:
    return max(1, _BATCHES_FROM_FEW * learner.recipe.training.batch_size // count)


class WindowSampler:
    """An example is a run of steps with no gap, listed once for each window that fits in it. Each use of it takes a
    random window."""

    def __init__(self, learner: Learner, clips: Sequence[Clip]) -> None:
        self._steps = learner.recipe.window.steps
        self._runs = [(clip, run) for clip in clips for run in clip.runs for _ in range(len(run) // self._steps or 1)]
        self._runs *= _repeats(len(self._runs), learner)
        self.targets = targets_of([clip for clip, _ in self._runs], learner.labels.names)

    def sample(self, indices: NDArray[np.intp], rng: np.random.Generator) -> Batch:
        windows = []
        for clip, run in (self._runs[index] for index in indices):
            start = int(rng.integers(max(1, len(run) - self._steps + 1)))
            windows.append((clip.video, run[start : start + self._steps]))
        return Batch(windows, self.targets[indices], rng)


class BagSampler:
    """An example is a whole clip, tiled with windows of the length that a scan uses. No steps are averaged."""

    def __init__(self, learner: Learner, clips: Sequence[Clip]) -> None:
        self._learner, self._steps = learner, learner.recipe.window.steps
        most_steps = learner.recipe.training.bag_steps or (_BAG_STEPS if learner.extractor is None else 0)
        self._most_windows = max(2, most_steps // self._steps)
        self._clips = list(clips) * _repeats(len(clips), learner)
        self.targets = targets_of(self._clips, learner.labels.names)

    def sample(self, indices: NDArray[np.intp], rng: np.random.Generator) -> Batch:
        bags = [(self._clips[at], self._windows(self._clips[at], self.targets[at], rng)) for at in indices]
        windows = [(clip.video, window) for clip, windows in bags for window in windows]
        return Batch(windows, self.targets[indices], rng, partial(self._to_bags, bags))

    def _windows(self, clip: Clip, targets: NDArray[np.float32], rng: np.random.Generator) -> list[range]:
        """All its tiles, or if they are too many, those that score highest now and a random few of the others."""
        windows = [window for run in clip.runs for window in tiles(run, self._steps, int(rng.integers(self._steps)))]
        most = self._most_windows
        if len(windows) <= most:
            return windows
        columns = np.flatnonzero(targets) if targets.any() else np.arange(len(targets))
        peaks = []
        self._learner.eval()
        with torch.no_grad():
            for some in itertools.batched(windows, most, strict=False):
                output = self._learner.output([(clip.video, window) for window in some], rng)
                odds = self._learner.labels.log_odds(output.for_each_step(self._steps))
                peaks += [float(steps[: len(window), columns].max()) for steps, window in zip(odds, some, strict=True)]
        self._learner.train()
        highest, others = np.split(np.argsort(peaks)[::-1], [most // 2])
        return [windows[at] for at in sorted([*highest, *rng.choice(others, most - len(highest), replace=False)])]

    def _to_bags(self, bags: list[tuple[Clip, list[range]]], output: HeadOutput) -> Bags:
        logits = output.for_each_step(self._steps).flatten(0, 1)
        rows, follows, first_rows = [], [], itertools.count(step=self._steps)
        for clip, windows in bags:
            row_of: dict[int, int] = {}
            for window in windows:  # tiles overlap at a run's ends; a step is taken from the last that holds it
                row_of.update(zip(window, itertools.count(next(first_rows))))
            starts = {run.start for run in clip.runs}
            rows.append(torch.tensor(list(row_of.values())))
            follows.append(torch.tensor([step - 1 in row_of and step not in starts for step in row_of]))
        order, following = (
            torch.nn.utils.rnn.pad_sequence(part, batch_first=True, padding_value=padding).to(logits.device)
            for part, padding in [(rows, -1), (follows, 0)]
        )
        return Bags(logits[order.clamp(min=0)], order >= 0, following)


def tiles(run: range, steps: int, phase: int) -> list[range]:
    """Windows that cover `run`, with their joins moved by `phase`. As in a scan, only a short run has a short one."""
    last = max(0, len(run) - steps)
    return [run[start : start + steps] for start in sorted({0, *range(phase, last, steps), last})]
