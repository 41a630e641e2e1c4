"""The training loop."""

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
from torch import Tensor, nn

from oddframe.data.clips import Clip
from oddframe.evaluation.metrics import RankedScores
from oddframe.evaluation.scoring import targets_of
from oddframe.model.modules import seeded
from oddframe.runtime.distributed import DistributedContext
from oddframe.training.batches import Examples, examples_for
from oddframe.training.learner import Learner
from oddframe.training.optimizer import AdamW
from oddframe.training.torchrun import Ranks
from oddframe.types.errors import ConfigError, OddframeError
from oddframe.types.progress import Progress
from oddframe.types.recipe import TrainingConfig
from oddframe_registry.files import replacing

log = logging.getLogger(__name__)

_WARM_UP = 0.1  # of a cosine schedule
_LARGEST_REUSED_BYTES = 2**25 - 2**16  # by glibc


class _BatchLoss(nn.Module):
    """All of a step's forward passes and its loss as one call, which is what DistributedDataParallel needs."""

    def __init__(self, learner: Learner, examples: Examples) -> None:
        super().__init__()
        self.learner, self._examples = learner, examples

    def forward(self, batch: NDArray[np.intp], rng: np.random.Generator) -> Tensor:
        targets = torch.from_numpy(self._examples.targets[batch]).to(self.learner.device)
        value: Tensor = self.learner.loss(self._examples.output(batch, rng), targets)
        return value


def train(
    learner: Learner, clips: Sequence[Clip], validation: Sequence[Clip], *, checkpoint: Path, progress: Progress
) -> TrainingState:
    """Leave `learner` with its best weights. Each epoch is saved to `checkpoint`, and a run that finds one goes on.

    Every process of a team draws the same batches, and has the same loss and validation scores, so all stop together.
    """
    config, team, parameters = learner.recipe.training, learner.team, list(learner.parameters())
    if not list(learner.head.parameters()):
        raise ConfigError(f"{type(learner.head).__name__} has no weights to train")
    optimizer = AdamW(parameters, config.weight_decay)
    scaler = torch.GradScaler(torch.device(learner.device).type, enabled=learner.precision == torch.float16)
    saved = Checkpoint(checkpoint, {"learner": learner, "adamw": optimizer, "scaler": scaler}, team)
    standing, examples = saved.resume(), examples_for(learner, clips)
    loss_of: nn.Module = _BatchLoss(learner, examples)
    if isinstance(team, Ranks):
        loss_of = team.parallel(loss_of)

    # glibc gives large blocks back to the system until it has seen a larger one freed, and each step would then fault
    # its pages in again. This block is never touched, so it takes no memory.
    np.empty(_LARGEST_REUSED_BYTES, np.uint8)

    while standing.epochs < config.epochs and standing.epochs - standing.best_epoch < config.patience:
        rng = np.random.default_rng([config.seed, standing.epochs])  # so a resumed run equals an unbroken one
        with seeded(int(rng.integers(2**32))):
            learner.train()
            batches = list(learner.loss.draw(examples.targets, config.batch_size, rng))
            for count, batch in enumerate(batches, start=1):
                learner.loss.epochs_done = done = standing.epochs + (count - 0.5) / len(batches)
                if not (value := loss_of(batch, rng)).isfinite():
                    raise OddframeError("training diverged; try a lower training.learning_rate")
                scaler.scale(value).backward()
                scaler.unscale_(optimizer)  # type: ignore[arg-type]
                nn.utils.clip_grad_norm_(parameters, 1.0)
                scaler.step(optimizer, learning_rate(config, done))  # type: ignore[arg-type]
                scaler.update()
                learner.zero_grad()
                progress("training", (standing.epochs + count / len(batches)) / config.epochs)

        standing.epochs += 1
        if config.keep == "last":
            standing.best_epoch = standing.epochs
        elif (merit := _merit(learner, validation)) > standing.best_merit:
            standing.best_epoch, standing.best_merit = standing.epochs, merit
            standing.best_weights = deepcopy(learner.state_dict())
        saved.save(standing)

    progress("training", 1.0)
    if config.keep == "best":
        learner.load_state_dict(standing.best_weights)
    return standing


def learning_rate(config: TrainingConfig, epochs_done: float) -> float:
    if config.schedule == "constant":
        return config.learning_rate
    done = epochs_done / config.epochs
    falling = (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
    return config.learning_rate * (done / _WARM_UP if done < _WARM_UP else falling)


def _merit(learner: Learner, clips: Sequence[Clip]) -> tuple[float, float]:
    """The AUC, or for actions the top-1 accuracy; then, to break ties, the log loss."""
    truth, scores = targets_of(clips, learner.labels.names), learner.scoring().clip_scores(clips)
    if learner.labels.has_normal:
        first = np.mean([_auc(*label) for label in zip(truth.T, scores.T, strict=True)])
    else:
        first = np.mean(truth.argmax(axis=1) == scores.argmax(axis=1))
    least = np.finfo(np.float32).eps
    likelihoods = np.where(truth, scores, 1 - scores).clip(least, 1 - least)
    return float(first), float(np.log(likelihoods).mean(dtype=np.float64))


def _auc(truth: NDArray[np.float32], scores: NDArray[np.float32]) -> float:
    ranking = RankedScores(scores, np.c_[1 - truth, truth].astype(float), np.zeros(len(truth), int), 1)
    return float(ranking.auc(np.ones((1, 1)))[0])


@dataclass
class TrainingState:
    """How far training has come, and its best epoch."""

    epochs: int = 0
    best_epoch: int = 0
    best_merit: tuple[float, float] = (-1.0, 0.0)
    best_weights: dict[str, Any] = field(default_factory=dict)


@dataclass
class Checkpoint:
    """`parts` each have a `state_dict`."""

    path: Path
    parts: dict[str, Any]
    team: DistributedContext
    _warned: bool = False

    def save(self, standing: TrainingState) -> None:
        """Training goes on if it cannot be saved."""
        if self.team.rank != 0:
            return
        state = {name: part.state_dict() for name, part in self.parts.items()}
        try:
            with replacing(self.path) as file:
                torch.save(state | {"standing": vars(standing)}, file)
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
        """From the furthest that any process finds: after a restart, another machine may be the lead."""
        own = self._read()
        epochs = self.team.gather(own["standing"]["epochs"] if own else 0)
        state = self.team.on_rank(epochs.index(max(epochs)), lambda: own)
        if state is None:
            return TrainingState()
        for name, part in self.parts.items():
            part.load_state_dict(state[name])
        log.info("resuming an interrupted run after epoch %d", max(epochs))
        return TrainingState(**state["standing"])

    def _read(self) -> Any:
        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except OSError, RuntimeError, EOFError, pickle.UnpicklingError:  # none, or one that a power cut damaged
            return None
