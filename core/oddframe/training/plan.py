"""What training starts from: the data, read once into clips, and a plan that splits them for each seed or fold."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from oddframe.cache.keys import cache_key, dependencies_digest, weights_digest
from oddframe.data.clips import Clip
from oddframe.data.normal_footage import read_with_normal
from oddframe.data.records import Data, labels_of, read_records, title_and_credit
from oddframe.data.splits import assign_splits, without_duplicates
from oddframe.discovery.catalog import installed
from oddframe.interfaces.dataset import Split
from oddframe.interfaces.head import TemporalHead
from oddframe.interfaces.loss import BagLoss, Loss
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.model import Model
from oddframe.model.modules import build_head, build_loss
from oddframe.runtime.distributed import DistributedContext
from oddframe.training.torchrun import load_together
from oddframe.types.errors import ConfigError, DataError
from oddframe.types.labels import NORMAL, Labels
from oddframe.types.progress import Progress
from oddframe.types.recipe import Recipe
from oddframe.video.source import check_fps
from oddframe_registry.bundle import Bundle

log = logging.getLogger(__name__)

_TRIMMED_S = 30  # clips of incidents that are longer than this probably hold normal footage too


class Plan(NamedTuple):
    recipe: Recipe
    splits: list[Split | None]
    """Each clip's split, or None if it is left out as a duplicate of a held-out clip."""
    duplicates: dict[str, str]


@dataclass(frozen=True)
class Prepared:
    recipe: Recipe
    """With its parts' defaults filled in."""
    labels: Labels
    extractor: FrozenExtractor
    end_to_end: bool
    start: Bundle | None
    """A trained head to fine-tune."""
    clips: list[Clip]
    failed: dict[str, str]
    only_normal: bool
    title: str
    credit: str

    def key(self, splits: Sequence[Split | None], recipe: Recipe) -> str:
        """A digest of everything that decides the result of training with these splits of the clips."""
        return cache_key(
            self.model_key(recipe), [(clip.video.name, clip.start_s) for clip in self.clips], self.data_key(), splits
        )

    def model_key(self, recipe: Recipe) -> str:
        code = [dependencies_digest(installed().package(kind, part.name)) for kind, part in recipe.parts.items()]
        start = self.start and weights_digest(self.start.weights)
        return cache_key(recipe.model_dump(mode="json"), self.extractor.key, start, code)

    def data_key(self) -> str:
        """A digest of the clips. Unlike the feature cache's keys, it is the same on every kind of machine."""
        return cache_key(
            [(clip.fingerprint, clip.label, str(clip.runs), clip.group, clip.split) for clip in self.clips]
        )

    def plan(self, seed: int, test: Collection[int] | None = None) -> Plan:
        """`test` are the indices of the test clips. They override any splits that the data gives."""
        recipe, clips = self.recipe.changed({"training.seed": seed}), self.clips
        if self.only_normal:  # there is nothing to choose or to measure
            return Plan(recipe, [None if clip.split == "test" else "train" for clip in clips], {})
        if test is not None:
            clips = [replace(clip, split="test" if at in test else None) for at, clip in enumerate(clips)]
        kept, duplicates = without_duplicates(clips)
        assigned = dict(zip(kept, assign_splits([clips[at] for at in kept], recipe.training), strict=True))
        return Plan(recipe, [assigned.get(at) for at in range(len(clips))], duplicates)


def prepare(
    model: Model, data: Data, distributed: DistributedContext, *, fps: float | None, progress: Progress, measured: bool
) -> Prepared:
    """Read the data and cache its features. If the result is to be `measured`, the data needs incidents."""
    check_fps(fps)
    head = installed().component("head", model.recipe.head.name)
    if head.learns_from == "words":
        raise ConfigError(f'the head "{model.recipe.head.name}" is not trained: give it words, with `scan --find`')
    labelled = head.learns_from == "labelled data"
    if labelled:
        records = read_records(data)
        labels = labels_of(records, exclusive=model.recipe.labels.exclusive)
    else:
        records, labels = read_with_normal(data, model.extractor, head.incident_label), Labels((head.incident_label,))
    loss = build_loss(model.recipe, labels) if labelled else None
    only_normal = all(record.label == NORMAL for record in records)
    if only_normal and measured:
        raise DataError("a run is for measuring, and the data has no incident to measure with")
    extractor = model.extractor.suited_to(records, fps)
    end_to_end = labelled and _trains_extractor(model, extractor)
    recipe = as_built(model.recipe, extractor, build_head(model.recipe, extractor.features, labels.names, None), loss)
    start = model.start() if labelled else None

    clips, failed = load_together(distributed, records, extractor, fps=fps, progress=progress, pixels=end_to_end)
    if absent := sorted(({NORMAL} if only_normal else set(labels.classes)) - {clip.label for clip in clips}):
        raise DataError(f'there is no readable footage labelled "{absent[0]}" to train on')
    clips.sort(key=lambda clip: (clip.fingerprint, clip.start_s, clip.label))  # names and order change nothing
    if labels.has_normal and labelled and not isinstance(loss, BagLoss):
        _warn_of_weak_labels(clips)
    title, credit = title_and_credit(data)
    prepared = Prepared(recipe, labels, extractor, end_to_end, start, clips, failed, only_normal, title, credit)
    if distributed.size > 1:
        _check_all_agree(prepared, distributed)
    return prepared


def as_built(recipe: Recipe, extractor: FrozenExtractor, head: TemporalHead, loss: Loss | None) -> Recipe:
    """The recipe as a bundle records it: defaults filled in, pretrained weights pinned, and no unused loss."""
    parts = {
        "extractor": extractor.part,
        "head": recipe.head.as_built(head.config),
        "loss": recipe.loss.as_built(loss.config) if recipe.loss and loss is not None else None,
    }
    return recipe.model_copy(update=parts)


def _trains_extractor(model: Model, extractor: FrozenExtractor) -> bool:
    asked, name = model.recipe.training.end_to_end, model.recipe.extractor.name
    # If the stored head was trained with the extractor frozen, the extractor is pretrained: no need to build it.
    if not asked and model.stored and not model.stored.manifest.extractor_trained:
        return False
    module = extractor.module
    if asked is False and not (module.pretrained or extractor.taught_by):
        raise ConfigError(f'the extractor "{name}" has only random weights, so training.end_to_end cannot be false')
    if asked and not list(module.parameters()):
        raise ConfigError(f'the extractor "{name}" has no weights, so training.end_to_end cannot be true')
    return not module.pretrained if asked is None else asked


def _warn_of_weak_labels(clips: list[Clip]) -> None:
    whole = [clip for clip in clips if clip.label != NORMAL and not clip.whole.intervals[0].record.intervals_s]
    if whole and (length_s := median(clip.end_s - clip.start_s for clip in whole)) > _TRIMMED_S:
        log.warning(
            "the videos of incidents are about %.0f s long, and this loss takes every moment of them for the "
            "incident. If it fills only a part, give its times, or train with --set loss.name=top-k",
            length_s,
        )


def _check_all_agree(prepared: Prepared, distributed: DistributedContext) -> None:
    """Each process takes its shard of the same batch, so they need the same clips, in the same order."""
    unread = "".join(f" and could not read {name} ({why})" for name, why in list(prepared.failed.items())[:1])
    own = prepared.model_key(prepared.recipe), prepared.data_key(), f"has {len(prepared.clips)} clips{unread}"
    (first_model, first_data, first_has), *others = distributed.gather(own)
    for rank, (model, data, has) in enumerate(others, start=1):
        if model != first_model:
            raise ConfigError(
                f"processes 0 and {rank} have different recipes, weights, plugins or precisions; all need the same"
            )
        if data != first_data:
            raise DataError(
                f"the processes need the same videos, labels and splits, and they differ: process 0 {first_has}; "
                f"process {rank} {has}"
            )
