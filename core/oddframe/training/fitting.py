"""Fitting a model's head, to data (`fit`) or to words (`fit_words`).

Both build a new head, call its `fit_with`, and describe the result in a manifest. `fit` also chooses the thresholds,
measures the model and saves it.
"""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import torch

from oddframe import __version__
from oddframe.cache.store import cache_folder
from oddframe.data.clips import Clip
from oddframe.data.normal_footage import CachedFootage
from oddframe.data.records import Data
from oddframe.data.splits import groups_of, warn_of_duplicates
from oddframe.discovery.catalog import installed
from oddframe.evaluation.evaluation import Evaluation
from oddframe.evaluation.protocol import measure, targets_of
from oddframe.evaluation.run_files import check_run_destination, write_run
from oddframe.evaluation.runs import Run, Trial
from oddframe.evaluation.thresholds import choose_thresholds
from oddframe.interfaces.dataset import Split
from oddframe.interfaces.head import TemporalHead, Trainer
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.model import Model, learns_from
from oddframe.model.modules import build_head, build_loss, packages_of, weights_of
from oddframe.runtime.distributed import DistributedContext
from oddframe.training.learner import Learner, clip_scorer
from oddframe.training.loop import TrainingState, train
from oddframe.training.plan import Plan, Prepared, as_built, prepare
from oddframe.training.torchrun import distributed_context
from oddframe.types.errors import ConfigError, PluginError
from oddframe.types.labels import NORMAL, Labels
from oddframe.types.progress import Progress
from oddframe.types.recipe import Recipe
from oddframe.video.low_rate import TOO_LOW
from oddframe_registry.bundle import Weights, check_destination, write_bundle
from oddframe_registry.manifest import Manifest, TrainingData

log = logging.getLogger(__name__)

Splits = dict[str, list[Clip]]

_MOST_PROMPTS = 100
_WORDS_LIMITS = "It was not trained or measured on any footage: it compares single frames with the words of its labels."


@dataclass(frozen=True)
class TrainingReport:
    splits: dict[str, list[str]]
    """The sources in each split."""
    epochs: int
    best_epoch: int
    validation: Evaluation | None
    """These videos chose the checkpoint and the thresholds, so their metrics flatter. None if all were normal."""
    test: Evaluation | None
    failed: dict[str, str]
    """The sources that could not be read, each with the reason."""


@dataclass(frozen=True)
class Fitted:
    manifest: Manifest
    extractor: FrozenExtractor
    head_weights: Weights
    report: TrainingReport
    checkpoint: Path

    def drop_checkpoint(self) -> None:
        """Call it once the result is saved."""
        with suppress(OSError):  # there is none, or the cache is read-only
            self.checkpoint.unlink()

    def trial(self, seed: int, fold: int | None = None) -> Trial:
        report = self.report
        assert report.validation
        return Trial(
            report.test or report.validation, report.splits, seed, fold, report.best_epoch, report.validation.figures
        )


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
    """Check where the results will go, train, and save them."""

    def check() -> None:
        if out is not None:
            check_destination(Path(out), overwrite=overwrite)
        if run is not None:
            check_run_destination(Path(run), overwrite=overwrite, bundle=out)

    def save() -> None:
        if out is not None:
            write_bundle(trained.bundle(), Path(out), overwrite=overwrite)
        if run is not None:
            write_run(Run(model.name, fitted.manifest.recipe, [fitted.trial(seed)]), Path(run), overwrite=overwrite)

    with distributed_context(model.extractor.device) as distributed:
        distributed.on_rank_zero(check)
        seed, progress = model.recipe.training.seed, distributed.reporting(progress)
        prepared = prepare(model, data, distributed, fps=fps, progress=progress, measured=run is not None)
        fitted = fit_plan(prepared, prepared.plan(seed), distributed, progress)
        trained = model.with_head(fitted.manifest, fitted.head_weights, fitted.extractor)
        distributed.on_rank_zero(save)
    fitted.drop_checkpoint()
    return trained, fitted.report


def fit_words(model: Model, prompts: Sequence[str]) -> Model:
    """Each prompt becomes a label."""
    names = tuple(dict.fromkeys(" ".join(prompt.split()) for prompt in prompts))
    if not 1 <= len(names) <= _MOST_PROMPTS:
        raise ConfigError(f"there are {len(names)} prompts; give from 1 to {_MOST_PROMPTS}")
    for name in names:
        if name.lower() == NORMAL or not any(map(str.isalnum, name)):
            raise ConfigError(f'"{name}" describes no incident; write something like "a car crash"')
    recipe, extractor = model.recipe, model.extractor
    if learns_from(recipe) != "words":
        other = installed().default_model("words")
        hint = f"; the model {other} does" if other else ""
        raise ConfigError(f'the head "{recipe.head.name}" does not read words{hint}')
    head = build_head(recipe, extractor.features, names, None)
    _fit_head(head, extractor, "cpu")
    data = TrainingData(name="Words alone", clips={}, groups=0, fingerprints=[])
    manifest = new_manifest(as_built(recipe, extractor, head, None), Labels(names), data, limits=_WORDS_LIMITS)
    return model.with_head(manifest, weights_of(head))


def fit_plan(prepared: Prepared, plan: Plan, distributed: DistributedContext, progress: Progress) -> Fitted:
    """Fit a head to the plan's training clips, and measure it on the others."""
    recipe, assigned, duplicates = plan
    labels, extractor, failed = prepared.labels, prepared.extractor, prepared.failed
    warn_of_duplicates(duplicates, "the second of each pair is left out")
    splits: Splits = {
        name: [clip for clip, split in zip(prepared.clips, assigned, strict=True) if split == name]
        for name in get_args(Split)
        if name in assigned
    }
    checkpoint = cache_folder("runs") / f"{prepared.key(assigned, recipe)}.checkpoint"
    head, device = _initial_head(prepared, recipe), extractor.device
    trained = extractor.to_train(recipe) if prepared.end_to_end else None
    state, learner = TrainingState(), None

    def run_loop() -> None:
        nonlocal state, learner
        learner = Learner(trained, head, build_loss(recipe, labels), recipe, device, distributed)
        state = train(learner, splits["train"], splits["validation"], checkpoint=checkpoint, progress=progress)

    # When the extractor is trained too, the cache holds pixels and not features.
    normal = [clip for clip in splits.get("train", []) if clip.label == NORMAL and not prepared.end_to_end]
    labelled = head.learns_from == "labelled data"
    if labelled:
        _fit_head(head, extractor, device, normal, run_loop)
    else:  # only the loop can be shared among processes
        head.load_state_dict(distributed.on_rank_zero(lambda: _fit_head(head, extractor, device, normal)))
    scorer = clip_scorer(head, labels, recipe, device, distributed) if learner is None else learner.scorer()

    threshold = recipe.training.threshold
    if labelled and threshold is None:
        clips = splits["validation"]
        thresholds = choose_thresholds(labels, targets_of(clips, labels.names), scorer.clip_scores(clips))
    else:
        thresholds = dict.fromkeys(labels.names, 0.5 if threshold is None else threshold)
    before = prepared.start.manifest.data if prepared.start else extractor.taught_by
    inherited = set(before.fingerprints if before else ())
    measured = {
        name: replace(measure(part, scorer, thresholds, recipe.events, inherited), twins=duplicates, failed=failed)
        for name, part in splits.items()
        if name != "train"
    }
    manifest = new_manifest(
        recipe,
        labels,
        _training_data(prepared, splits, before),
        extractor_trained=prepared.end_to_end or extractor.taught_by is not None,
        thresholds=thresholds,
        metrics={name: evaluation.figures for name, evaluation in measured.items()},
    )
    sources = {name: sorted({str(clip.source) for clip in part}) for name, part in splits.items()}
    # A video at too low a rate is all gap, and gaps are left out of training with a warning.
    unread = {source: reason for source, reason in failed.items() if not reason.startswith(TOO_LOW)}
    report = TrainingReport(
        sources, state.epochs, state.best_epoch, measured.get("validation"), measured.get("test"), unread
    )
    if trained is not None:
        extractor = FrozenExtractor(recipe, weights_of(trained), device, manifest.data, extractor.asked_precision)
    return Fitted(manifest, extractor, weights_of(head), report, checkpoint)


def _initial_head(prepared: Prepared, recipe: Recipe) -> TemporalHead:
    """A new head, with any weights to fine-tune. If the labels have changed, the layers that they size start afresh."""
    features, names = prepared.extractor.features, prepared.labels.names
    head = build_head(recipe, features, names, None)
    if start := prepared.start:
        weights, wider = start.weights, build_head(recipe, features, (*names, ""), None).state_dict()
        same = tuple(start.manifest.labels) == names
        wanted = {name: own for name, own in head.state_dict().items() if same or own.shape == wider[name].shape}
        kept = [name for name, own in wanted.items() if name in weights and weights[name].shape == own.shape]
        if len(kept) < len(wanted):
            log.warning("the trained head does not fit these settings, so training starts from random weights")
            return head
        head.load_state_dict({name: torch.tensor(weights[name]) for name in kept}, strict=False)
    return head


def _fit_head(
    head: TemporalHead,
    extractor: FrozenExtractor,
    device: str,
    normal: Sequence[Clip] = (),
    run_loop: Callable[[], None] | None = None,
) -> dict[str, torch.Tensor]:
    """Every head is fitted here. Gives its new state."""

    def no_loop() -> None:
        raise PluginError(
            f"{type(head).__name__} learns from {head.learns_from}, so it has no training loop; "
            "it must override `fit_with`, and not call `run_loop`"
        )

    def embed_text(texts: Sequence[str]) -> torch.Tensor:
        return extractor.module.embed_text(texts).to(device)

    head.to(device).fit_with(Trainer(run_loop or no_loop, CachedFootage(normal, device), embed_text))
    return {name: values.cpu() for name, values in head.state_dict().items()}


def new_manifest(recipe: Recipe, labels: Labels, data: TrainingData, **fields: Any) -> Manifest:
    """Unless `fields` say otherwise, nothing was measured, and each threshold is a logit of 0."""
    return Manifest(
        oddframe_version=__version__,
        recipe=recipe.model_dump(mode="json"),
        packages=packages_of(recipe),
        labels=list(labels.names),
        has_normal=labels.has_normal,
        data=data,
        **{"thresholds": dict.fromkeys(labels.names, 0.5), "metrics": {}} | fields,
    )


def _training_data(prepared: Prepared, splits: Splits, before: TrainingData | None) -> TrainingData:
    """`before` is the data behind the weights that training started from."""
    learnt, credit = {clip.fingerprint for clip in splits["train"] + splits.get("validation", [])}, prepared.credit
    if before and before.credit not in credit:
        credit = f"{credit} It had learned from other data before: {before.credit}".strip()
    return TrainingData(
        clips={name: dict(sorted(Counter(clip.label for clip in part).items())) for name, part in splits.items()},
        groups=len(set(groups_of(prepared.clips))),
        fingerprints=sorted(learnt.union(before.fingerprints if before else ())),
        name=prepared.title,
        credit=credit,
    )
