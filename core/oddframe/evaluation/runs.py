"""A run: one recipe's results over seeds and folds. And the difference between two runs on the same videos."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

from oddframe.evaluation.evaluation import ConfidenceInterval, Evaluation, confidence_interval, resampled
from oddframe.evaluation.metrics import ScoredVideo
from oddframe.types.errors import DataError


@dataclass(frozen=True)
class Trial:
    """One trained model's scores. They are on the test split, or if `splits` has none, on validation."""

    evaluation: Evaluation
    splits: dict[str, list[str]] = field(repr=False)
    seed: int
    fold: int | None = None
    best_epoch: int | None = None
    validation: dict[str, float | None] = field(default_factory=dict)
    """The metrics on the validation split: choose between recipes by these."""


@dataclass(frozen=True)
class Estimate:
    """A mean over trials, its standard deviation over seeds, and its 95% interval from resampling groups."""

    mean: float | None
    sd: float | None = None
    interval: ConfidenceInterval = None
    trials: int = 0
    """How many trials could give the metric."""


@dataclass(frozen=True, eq=False)
class Run:
    model: str
    recipe: dict[str, Any] = field(repr=False)
    trials: list[Trial] = field(repr=False)

    @cached_property
    def figures(self) -> dict[str, Estimate]:
        (draws,) = resampled(self.evaluations)
        metrics = [evaluation.figures for evaluation in self.evaluations]
        return {name: self._estimate(metrics, name, confidence_interval(values)) for name, values in draws.items()}

    @cached_property
    def validation(self) -> dict[str, Estimate]:
        metrics = [trial.validation for trial in self.trials]
        return {name: self._estimate(metrics, name) for name in {name: None for each in metrics for name in each}}

    @property
    def evaluations(self) -> list[Evaluation]:
        return [trial.evaluation for trial in self.trials]

    @property
    def seen_in_training(self) -> int:
        """Measured videos that a trial's model had learned from, summed over the trials."""
        return sum(evaluation.seen_in_training for evaluation in self.evaluations)

    @property
    def failed(self) -> dict[str, str]:
        return self.evaluations[0].failed

    def _estimate(
        self, metrics: list[dict[str, float | None]], name: str, bounds: ConfidenceInterval = None
    ) -> Estimate:
        by_seed = defaultdict(list)
        for trial, values in zip(self.trials, metrics, strict=True):
            if (value := values.get(name)) is not None:
                by_seed[trial.seed].append(value)
        means = list(map(fmean, by_seed.values()))
        sd, count = stdev(means) if len(means) > 1 else None, sum(map(len, by_seed.values()))
        return Estimate(fmean(means) if means else None, sd, bounds, count)

    def to_dict(self) -> dict[str, Any]:
        """What `oddframe experiment --json` prints."""
        return {
            "model": self.model,
            "figures": {name: vars(estimate) for name, estimate in self.figures.items()},
            "validation": {name: vars(estimate) for name, estimate in self.validation.items()},
            "trials": [
                {"seed": trial.seed, "fold": trial.fold, "figures": trial.evaluation.figures} for trial in self.trials
            ],
            "seen_in_training": self.seen_in_training,
            "twins": self.evaluations[0].twins,
            "failed": self.failed,
            "recipe": self.recipe,
        }


def compare(first: Run, second: Run) -> dict[str, Estimate]:
    """How much higher each metric is in `second`. Both are resampled together, so what they share cancels out."""
    tested = [{frozenset(map(_as_labelled, each.videos)) for each in run.evaluations} for run in (first, second)]
    if tested[0] != tested[1]:
        one, other = (frozenset().union(*parts) for parts in tested)
        raise DataError(
            "the runs were not measured on the same videos with the same labels, times and splits: they have "
            f"{len(one)} and {len(other)} videos, {len(one & other)} in common. Use the same data, seeds and folds."
        )
    before, after = resampled(first.evaluations, second.evaluations)
    return {
        name: Estimate(later - earlier, interval=confidence_interval(after[name] - before[name]))
        for name in before
        if name in after
        if (earlier := first.figures[name].mean) is not None and (later := second.figures[name].mean) is not None
    }


def _as_labelled(video: ScoredVideo) -> tuple[object, ...]:
    times_s = [round(time_s, 2) for span in video.incidents if video.timed for time_s in span[:2]]
    return video.fingerprint, video.label, *times_s
