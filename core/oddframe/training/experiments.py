"""Training and testing one recipe many times: over seeds, and by cross-validation."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from oddframe.cache.keys import cache_key
from oddframe.data.records import Data
from oddframe.data.splits import draw_folds
from oddframe.evaluation.run_files import (
    check_run_destination,
    finish_run,
    holds_run,
    read_trial,
    start_run,
    write_trial,
)
from oddframe.evaluation.runs import Run, Trial
from oddframe.model.model import Model
from oddframe.runtime.distributed import DistributedContext
from oddframe.training.fitting import fit_plan
from oddframe.training.plan import Plan, Prepared, prepare
from oddframe.training.torchrun import distributed_context
from oddframe.types.errors import ConfigError
from oddframe.types.progress import Progress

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

    def run(self, model: Model, data: Data, *, fps: float | None, progress: Progress) -> Run:
        """All processes train each trial together, and only rank 0 reads or writes `out`."""
        if self.folds and model.recipe.training.test:
            raise ConfigError("folds and training.test each choose the test videos; give only one of them")
        with distributed_context(model.extractor.device) as distributed:
            distributed.on_rank_zero(self._check_destination)
            progress = distributed.reporting(progress)
            prepared = prepare(model, data, distributed, fps=fps, progress=progress, measured=True)
            has_test = prepared.recipe.training.test or any(clip.split == "test" for clip in prepared.clips)
            folds = self.folds or (None if has_test else _DEFAULT_FOLDS)
            planned = self._plans(prepared, folds)  # all of them first: an impossible split then costs nothing
            described = prepared.recipe.model_dump(mode="json")
            if out := self.out:
                key = _key(prepared, folds)
                distributed.on_rank_zero(lambda: start_run(out, model.name, described, key, overwrite=self.overwrite))
            trials = [
                self._trial(prepared, plan, fold, distributed, partial(_overall, progress, count, len(planned)))
                for count, (fold, plan) in enumerate(planned)
            ]
            run = Run(model.name, described, trials)
            if out:
                distributed.on_rank_zero(lambda: finish_run(run, out))
        return run

    def _check_destination(self) -> None:
        if self.out and not holds_run(self.out):  # whether a run in it is this one shows later
            check_run_destination(self.out, overwrite=False)

    def _plans(self, prepared: Prepared, folds: int | None) -> list[tuple[int | None, Plan]]:
        first = prepared.recipe.training.seed
        planned: list[tuple[int | None, Plan]] = []
        for seed in range(first, first + self.seeds):
            tests = enumerate(draw_folds(prepared.clips, folds, seed), start=1) if folds else [(None, None)]
            planned += [(fold, prepared.plan(seed, test)) for fold, test in tests]
        return planned

    def _trial(
        self, prepared: Prepared, plan: Plan, fold: int | None, distributed: DistributedContext, progress: Progress
    ) -> Trial:
        seed, out = plan.recipe.training.seed, self.out
        trial = distributed.on_rank_zero(lambda: read_trial(out, seed, fold)) if out else None
        if trial is None:
            fitted = fit_plan(prepared, plan, distributed, progress)
            self._save(trial := fitted.trial(seed, fold), distributed)
            fitted.drop_checkpoint()
        elif distributed.on_rank_zero(lambda: trial is not None and trial.evaluation.failed != prepared.failed):
            self._save(
                trial := replace(trial, evaluation=replace(trial.evaluation, failed=prepared.failed)), distributed
            )
        return trial

    def _save(self, trial: Trial, distributed: DistributedContext) -> None:
        if out := self.out:
            distributed.on_rank_zero(lambda: write_trial(trial, out))


def _key(prepared: Prepared, folds: int | None) -> str:
    wholes = {clip.source: clip.whole for clip in prepared.clips}.values()
    truth = [[(each.start_s, each.end_s) for each in whole.intervals] for whole in wholes]
    given = [clip.split for clip in prepared.clips]
    return cache_key(prepared.key(given, prepared.recipe), truth, folds)


def _overall(progress: Progress, finished: int, total: int, stage: str, done: float) -> None:
    progress(stage, (finished + done) / total)
