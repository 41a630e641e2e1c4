"""Training a head on cached features."""

import logging
import pickle
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import log_loss, roc_auc_score
from torch import nn

from oddframe.detection.modules import seeded
from oddframe.detection.windows import pad
from oddframe.errors import ConfigError, OddframeError
from oddframe.evaluation.scoring import peak_scores, targets_of
from oddframe.interfaces.head import TemporalHead
from oddframe.interfaces.loss import Loss
from oddframe.progress import Progress
from oddframe.recipe import Recipe
from oddframe.runtime.cache import replacing
from oddframe.runtime.eager import Eager, StepScores
from oddframe.training.clips import Clip

log = logging.getLogger(__name__)

# An epoch goes through a few clips several times. With one update an epoch, a head hardly leaves its first weights.
_BATCHES_FROM_FEW = 4


@dataclass
class Standing:
    """How far training has come, and its best epoch: the highest validation AUC, then the lowest log loss."""

    epochs: int = 0
    best_epoch: int = 0
    best_merit: tuple[float, float] = (-1.0, 0.0)
    best_weights: dict[str, Any] = field(default_factory=dict)


def train_head(
    head: TemporalHead,
    loss: Loss,
    train: Sequence[Clip],
    validation: Sequence[Clip],
    recipe: Recipe,
    *,
    device: str,
    checkpoint: Path,
    progress: Progress,
) -> Standing:
    """Leave `head` with its best weights. Every epoch is saved to `checkpoint`, and a run that finds one goes on."""
    config, steps, labels = recipe.training, recipe.window.steps, head.context.labels
    learner = nn.ModuleDict({"head": head, "loss": loss}).to(device)  # a loss may have weights too
    if not list(head.parameters()):
        raise ConfigError(f"{type(head).__name__} has no weights to train")
    optimizer = torch.optim.AdamW(
        learner.parameters(), lr=config.learning_rate, weight_decay=config.weight_decay, fused=True
    )
    standing = _resume(checkpoint, learner, optimizer)
    # A run of footage counts once for each window that fits in it, and each use takes a random window of it.
    examples = [(clip, run) for clip in train for run in clip.runs for _ in range(max(1, len(run) // steps))]
    examples *= max(1, _BATCHES_FROM_FEW * config.batch_size // len(examples))
    targets = targets_of([clip for clip, _ in examples], labels)
    truth = targets_of(validation, labels)

    while standing.epochs < config.epochs and standing.epochs - standing.best_epoch < config.patience:
        rng = np.random.default_rng([config.seed, standing.epochs])  # so a resumed run equals an unbroken one
        with seeded(int(rng.integers(2**32))):
            learner.train()
            batches = list(loss.draw(targets, config.batch_size, rng))
            for count, batch in enumerate(batches, start=1):
                windows = []
                for clip, run in (examples[index] for index in batch):
                    start = int(rng.integers(max(1, len(run) - steps + 1)))
                    windows.append(clip.video.read(run[start : start + steps]).values)
                features, mask, wanted = (
                    torch.from_numpy(array).to(device) for array in (*pad(windows, steps), targets[batch])
                )
                value = loss(head(features, mask), wanted)
                if not value.isfinite():
                    raise OddframeError("training diverged; try a lower training.learning_rate")
                optimizer.zero_grad()
                value.backward()
                torch.nn.utils.clip_grad_norm_(learner.parameters(), 1.0)
                optimizer.step()
                progress("training", (standing.epochs + count / len(batches)) / config.epochs)

        standing.epochs += 1
        scores = peak_scores(validation, Eager(StepScores(head), device), recipe.window)
        merit = float(roc_auc_score(truth, scores)), -float(log_loss(truth.ravel(), scores.ravel()))
        if merit > standing.best_merit:
            standing.best_epoch, standing.best_merit = standing.epochs, merit
            standing.best_weights = deepcopy(head.state_dict())
        with replacing(checkpoint) as file:
            state = {"learner": learner.state_dict(), "optimizer": optimizer.state_dict(), "standing": vars(standing)}
            torch.save(state, file)

    progress("training", 1.0)
    head.load_state_dict(standing.best_weights)
    return standing


def _resume(checkpoint: Path, learner: nn.Module, optimizer: torch.optim.Optimizer) -> Standing:
    try:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):  # none, or one that a power cut damaged
        return Standing()
    learner.load_state_dict(state["learner"])
    optimizer.load_state_dict(state["optimizer"])
    standing = Standing(**state["standing"])
    log.info("resuming an interrupted run after epoch %d", standing.epochs)
    return standing
