"""One call of `fit`: check where the results will go, train, and save them."""

from pathlib import Path

from oddframe.data.records import Data
from oddframe.evaluation.run_files import check_run_destination, write_run
from oddframe.evaluation.runs import Run, Trial
from oddframe.model.model import Model
from oddframe.training.fitting import TrainingReport, fit_plan
from oddframe.training.preparing import prepare
from oddframe.training.torchrun import distributed_context
from oddframe.types.progress import Progress
from oddframe_registry.bundle import check_destination, write_bundle


def fit(
    model: Model,
    data: Data,
    *,
    out: str | Path | None,
    run: str | Path | None,
    overwrite: bool,
    fps: float | None,
    progress: Progress,
) -> tuple[Model, TrainingReport]:
    def check() -> None:
        if out is not None:
            check_destination(Path(out), overwrite=overwrite)
        if run is not None:
            check_run_destination(Path(run), overwrite=overwrite, bundle=out)

    def save() -> None:
        if out is not None:
            write_bundle(trained.bundle(), Path(out), overwrite=overwrite)
        if run is not None:
            trial = Trial.of(fitted.report, seed)
            write_run(Run(model.name, fitted.manifest.recipe, [trial]), Path(run), overwrite=overwrite)

    with distributed_context(model.extractor.device) as team:
        team.on_rank_zero(check)
        seed, progress = model.recipe.training.seed, team.reporting(progress)
        prepared = prepare(model, data, team, fps=fps, progress=progress, measured=run is not None)
        fitted = fit_plan(prepared, prepared.plan(seed), team, progress)
        trained = model.with_head(fitted.manifest, fitted.head_weights, fitted.extractor)
        team.on_rank_zero(save)
    fitted.drop_checkpoint()
    return trained, fitted.report
