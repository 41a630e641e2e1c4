"""Training and testing one recipe many times: over seeds, and by cross-validation."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from oddframe.detection.model import Model
from oddframe.errors import ConfigError
from oddframe.evaluation.run_files import (
    check_run_destination,
    finish_run,
    holds_run,
    read_trial,
    start_run,
    write_trial,
)
from oddframe.evaluation.runs import Run, Trial
from oddframe.progress import Progress
from oddframe.runtime.cache import cache_key
from oddframe.runtime.fingerprints import code_digest
from oddframe.training.data import Data
from oddframe.training.fitting import Plan, Trainer
from oddframe.training.splits import draw_folds

_DEFAULT_FOLDS = 5
_MOST = 1000  # seeds, and folds


@dataclass(frozen=True)
class Experiment:
    seeds: int
    folds: int | None
    out: Path | None
    overwrite: bool

    def __post_init__(self) -> None:
        for name, count, least in [("seeds", self.seeds, 1), ("folds", self.folds, 2)]:
            if count is not None and not least <= count <= _MOST:
                raise ConfigError(f"the number of {name} is {count}; it must be between {least} and {_MOST}")
        if self.out and not holds_run(self.out):  # whether a run in it is this one shows later
            check_run_destination(self.out, overwrite=False)

    def run(self, model: Model, data: Data, *, fps: float | None, progress: Progress) -> Run:
        recipe = model.recipe
        if self.folds and recipe.training.test:
            raise ConfigError("folds and training.test each choose the test videos; give only one of them")
        trainer = Trainer(model, data, fps=fps, progress=progress, measured=True)
        given = [clip.split for clip in trainer.clips]
        folds = self.folds or (None if recipe.training.test or "test" in given else _DEFAULT_FOLDS)
        planned: list[tuple[int, int | None, Plan]] = []  # all of them first: an impossible split then costs nothing
        for seed in range(recipe.training.seed, recipe.training.seed + self.seeds):
            tests = enumerate(draw_folds(trainer.clips, folds, seed), start=1) if folds else [(None, None)]
            planned += [(seed, fold, trainer.plan(seed, test)) for fold, test in tests]
        described = trainer.recipe.model_dump(mode="json")
        if self.out:
            wholes = {clip.source: clip.whole for clip in trainer.clips}.values()
            truth = [[(each.start_s, each.end_s) for each in whole.stretches] for whole in wholes]
            key = cache_key(trainer.key(given, trainer.recipe), truth, folds, code_digest("oddframe.training"))
            start_run(self.out, model.name, described, key, overwrite=self.overwrite)

        trials = []
        for count, (seed, fold, plan) in enumerate(planned):
            trial = read_trial(self.out, seed, fold) if self.out else None
            if trial is None:
                fitted = trainer.fit(plan, partial(_overall, progress, count, len(planned)))
                trial = Trial.of(fitted.report, seed, fold)
                if self.out:
                    write_trial(trial, self.out)
                fitted.checkpoint.unlink(missing_ok=True)
            elif self.out and trial.evaluation.failed != trainer.failed:
                trial = replace(trial, evaluation=replace(trial.evaluation, failed=trainer.failed))
                write_trial(trial, self.out)
            trials.append(trial)
        run = Run(model.name, described, trials)
        if self.out:
            finish_run(run, self.out)
        return run


def _overall(progress: Progress, finished: int, total: int, stage: str, done: float) -> None:
    progress(stage, (finished + done) / total)
