"""What the loss is shown: random windows of the training clips, or whole clips as bags."""

import itertools
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oddframe.data.clips import Clip
from oddframe.evaluation.scoring import targets_of
from oddframe.interfaces.head import HeadOutput
from oddframe.interfaces.loss import BagLoss, Bags
from oddframe.training.learner import Learner

# An epoch goes through a few clips several times. With one update an epoch, a head hardly leaves its first weights.
_BATCHES_FROM_FEW = 4
_BAG_STEPS = 512  # of features; a step of pixels takes a thousand times the memory, and a bag then has two windows


class Examples(Protocol):
    targets: NDArray[np.float32]

    def output(self, batch: NDArray[np.intp], rng: np.random.Generator) -> HeadOutput | Bags: ...


def examples_for(learner: Learner, clips: Sequence[Clip]) -> Examples:
    return (_Bags if isinstance(learner.loss, BagLoss) else _Windows)(learner, clips)


def _repeats(count: int, learner: Learner) -> int:
    return max(1, _BATCHES_FROM_FEW * learner.recipe.training.batch_size // count)


class _Windows:
    """A run of footage counts once for each window that fits in it, and each use takes a random window of it."""

    def __init__(self, learner: Learner, clips: Sequence[Clip]) -> None:
        self._learner, self._steps = learner, learner.recipe.window.steps
        self._runs = [(clip, run) for clip in clips for run in clip.runs for _ in range(len(run) // self._steps or 1)]
        self._runs *= _repeats(len(self._runs), learner)
        self.targets = targets_of([clip for clip, _ in self._runs], learner.labels.names)

    def output(self, batch: NDArray[np.intp], rng: np.random.Generator) -> HeadOutput:
        windows = []
        for clip, run in (self._runs[index] for index in batch):
            start = int(rng.integers(max(1, len(run) - self._steps + 1)))
            windows.append((clip.video, run[start : start + self._steps]))
        output: HeadOutput = self._learner(windows, rng)
        return output


class _Bags:
    """A clip is tiled with the same windows of the same steps that a scan uses; nothing is averaged to fit a bag."""

    def __init__(self, learner: Learner, clips: Sequence[Clip]) -> None:
        self._learner, self._steps = learner, learner.recipe.window.steps
        most_steps = learner.recipe.training.bag_steps or (_BAG_STEPS if learner.extractor is None else 0)
        self._most_windows = max(2, most_steps // self._steps)
        self._clips = list(clips) * _repeats(len(clips), learner)
        self.targets = targets_of(self._clips, learner.labels.names)

    def output(self, batch: NDArray[np.intp], rng: np.random.Generator) -> Bags:
        bags = [(self._clips[index], self._windows(self._clips[index], self.targets[index], rng)) for index in batch]
        logits = self._step_logits([(clip, window) for clip, windows in bags for window in windows], rng)
        rows, follows, count = [], [], itertools.count()
        for clip, windows in bags:
            # Tiles overlap at a run's ends; a step is taken from the last that holds it.
            places = {
                step: first + at
                for window, first in ((window, next(count) * self._steps) for window in windows)
                for at, step in enumerate(window)
            }
            starts = {run.start for run in clip.runs}
            rows.append(torch.tensor(list(places.values())))
            follows.append(torch.tensor([step - 1 in places and step not in starts for step in places]))
        order, following = (
            torch.nn.utils.rnn.pad_sequence(part, batch_first=True, padding_value=padding).to(logits.device)
            for part, padding in [(rows, -1), (follows, 0)]
        )
        return Bags(logits.flatten(0, 1)[order.clamp(min=0)], order >= 0, following)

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
            for at in range(0, len(windows), most):
                some = windows[at : at + most]
                odds = self._learner.labels.log_odds(self._step_logits([(clip, window) for window in some], rng))
                peaks += [float(steps[: len(window), columns].max()) for steps, window in zip(odds, some, strict=True)]
        self._learner.train()
        highest, others = np.split(np.argsort(peaks)[::-1], [most // 2])
        return [windows[at] for at in sorted([*highest, *rng.choice(others, most - len(highest), replace=False)])]

    def _step_logits(self, windows: list[tuple[Clip, range]], rng: np.random.Generator) -> Tensor:
        output: HeadOutput = self._learner([(clip.video, window) for clip, window in windows], rng)
        return output.for_each_step(self._steps)


def tiles(run: range, steps: int, phase: int) -> list[range]:
    """Windows that cover `run`, with their joins moved by `phase`. As in a scan, only a short run has a short one."""
    last = max(0, len(run) - steps)
    return [run[start : start + steps] for start in sorted({0, *range(phase, last, steps), last})]
