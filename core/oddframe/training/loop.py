"""The training loop and its checkpoints. Single-process and distributed training share it."""

import logging
import math
import pickle
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from oddframe.data.clips import Clip
from oddframe.evaluation.metrics import RankedScores
from oddframe.evaluation.protocol import targets_of
from oddframe.model.modules import seeded
from oddframe.runtime.distributed import DistributedContext
from oddframe.training.batches import sampler_for
from oddframe.training.learner import Learner
from oddframe.types.errors import ConfigError, OddframeError
from oddframe.types.labels import Labels
from oddframe.types.progress import Progress
from oddframe.types.recipe import TrainingConfig
from oddframe_registry.files import replacing

log = logging.getLogger(__name__)

_WARM_UP = 0.1  # the share of a cosine schedule in which the learning rate rises
_LARGEST_REUSED_BYTES = 2**25 - 2**16  # the largest freed block that glibc will keep for reuse


@dataclass
class TrainingState:
    """How many epochs are finished, and the best of them."""

    epochs: int = 0
    best_epoch: int = 0
    best_metric: tuple[float, float] = (-1.0, 0.0)
    best_weights: dict[str, Any] = field(default_factory=dict)


def train(
    learner: Learner, clips: Sequence[Clip], validation: Sequence[Clip], *, checkpoint: Path, progress: Progress
) -> TrainingState:
    """Leave `learner` with its best weights. Each epoch is saved to `checkpoint`, and a run that finds one resumes.

    Every process draws the same batches and trains on its own shard of each. All of them get the same validation
    scores, so they stop at the same epoch.
    """
    config, distributed = learner.recipe.training, learner.distributed
    parameters = [parameter for parameter in learner.parameters() if parameter.requires_grad]
    if not parameters or not list(learner.head.parameters()):
        raise ConfigError(f"{type(learner.head).__name__} has no weights to train")
    optimizer = torch.optim.AdamW(parameters, config.learning_rate, weight_decay=config.weight_decay, fused=True)
    scaler = torch.GradScaler(torch.device(learner.device).type, enabled=learner.precision == torch.float16)
    saved = _Checkpoint(checkpoint, {"learner": learner, "optimizer": optimizer, "scaler": scaler}, distributed)
    state, sampler, loss_of = saved.resume(), sampler_for(learner, clips), distributed.data_parallel(learner)

    # glibc gives large blocks back to the system until it has seen a larger one freed, and each step would then fault
    # its pages in again. This block is never touched, so it takes no memory.
    np.empty(_LARGEST_REUSED_BYTES, np.uint8)

    while state.epochs < config.epochs and state.epochs - state.best_epoch < config.patience:
        rng = np.random.default_rng([config.seed, state.epochs])  # so a resumed run equals an unbroken one
        with seeded(int(rng.integers(2**32))):
            learner.train()
            batches = list(learner.loss.draw(sampler.targets, config.batch_size, rng))
            if distributed.rank:  # from here on, each process draws its own windows, augmentation and dropout
                rng = np.random.default_rng([config.seed, state.epochs, distributed.rank])
                torch.manual_seed(int(rng.integers(2**32)))
            for count, batch in enumerate(batches, start=1):
                learner.loss.epochs_done = done = state.epochs + (count - 0.5) / len(batches)
                optimizer.param_groups[0]["lr"] = learning_rate(config, done)
                shard, weight = _own_shard(learner, batch, sampler.targets)
                if not (loss := loss_of(sampler.sample(shard, rng))).isfinite():
                    raise OddframeError("training diverged; try a lower training.learning_rate")
                scaler.scale(loss * weight).backward()
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(parameters, 1.0)
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
                progress("training", (state.epochs + count / len(batches)) / config.epochs)

        distributed.sync_buffers(learner)
        state.epochs += 1
        if config.keep == "last":
            state.best_epoch = state.epochs
        else:
            truth, scores = targets_of(validation, learner.labels.names), learner.scorer().clip_scores(validation)
            if (metric := validation_metric(learner.labels, truth, scores)) > state.best_metric:
                state.best_epoch, state.best_metric = state.epochs, metric
                state.best_weights = deepcopy(learner.state_dict())
        saved.save(state)

    progress("training", 1.0)
    if config.keep == "best":
        learner.load_state_dict(state.best_weights)
    return state


def learning_rate(config: TrainingConfig, epochs_done: float) -> float:
    if config.schedule == "constant":
        return config.learning_rate
    done = epochs_done / config.epochs
    falling = (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
    return config.learning_rate * (done / _WARM_UP if done < _WARM_UP else falling)


def _own_shard(
    learner: Learner, batch: NDArray[np.intp], targets: NDArray[np.float32]
) -> tuple[NDArray[np.intp], float]:
    """This process's examples, and the weight of their loss: DDP averages over processes, and shards differ in size."""
    rank, size = learner.distributed.rank, learner.distributed.size
    if size == 1 or not all(map(len, shards := learner.loss.shards(targets[batch], size))):
        return batch, 1.0  # too small to divide, so every process trains on all of it
    return batch[shards[rank]], len(shards[rank]) * size / len(batch)


def validation_metric(labels: Labels, truth: NDArray[np.float32], scores: NDArray[np.float32]) -> tuple[float, float]:
    """From clips' targets and scores, [N, C]: the mean AUC, or for actions the top-1 accuracy; and then, to break
    ties, the mean log-likelihood. Higher is better."""
    if labels.has_normal:
        first = np.mean([_auc(*label) for label in zip(truth.T, scores.T, strict=True)])
    else:
        first = np.mean(truth.argmax(axis=1) == scores.argmax(axis=1))
    least = np.finfo(np.float32).eps
    likelihoods = np.where(truth, scores, 1 - scores).clip(least, 1 - least)
    return float(first), float(np.log(likelihoods).mean(dtype=np.float64))


def _auc(truth: NDArray[np.float32], scores: NDArray[np.float32]) -> float:
    ranked = RankedScores(scores, np.c_[1 - truth, truth].astype(float), np.zeros(len(truth), int), 1)
    return float(ranked.auc(np.ones((1, 1)))[0])


@dataclass
class _Checkpoint:
    """The file that holds the training state, and the `state_dict` of each of `parts`."""

    path: Path
    parts: dict[str, Any]
    distributed: DistributedContext
    _warned: bool = False

    def save(self, state: TrainingState) -> None:
        """Only rank 0 writes. If it cannot, training goes on."""
        if self.distributed.rank != 0:
            return
        contents = {name: part.state_dict() for name, part in self.parts.items()} | {"state": vars(state)}
        try:
            with replacing(self.path) as file:
                torch.save(contents, file)
        except (OSError, RuntimeError) as error:  # torch raises the second as it tidies up after the first
            cause = error if isinstance(error, OSError) else error.__context__
            if not isinstance(cause, OSError):
                raise
            if not self._warned:
                log.warning(
                    "training goes on, but may not be resumed: no checkpoint can be written to %s: %s",
                    self.path.parent,
                    cause.strerror,
                )
            self._warned = True

    def resume(self) -> TrainingState:
        """From the latest checkpoint that any process finds: after a restart, another machine may have rank 0."""
        try:
            own = torch.load(self.path, map_location="cpu", weights_only=True)
        except OSError, RuntimeError, EOFError, pickle.UnpicklingError:  # none, or one that a power cut damaged
            own = None
        epochs = self.distributed.gather(own["state"]["epochs"] if own else 0)
        contents = self.distributed.on_rank(epochs.index(max(epochs)), lambda: own)
        if contents is None:
            return TrainingState()
        for name, part in self.parts.items():
            part.load_state_dict(contents[name])
        log.info("resuming an interrupted run after epoch %d", max(epochs))
        return TrainingState(**contents["state"])
