"""Saving a run after each epoch, and going on from there."""

import logging
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from oddframe.cache.store import replacing
from oddframe.runtime.distributed import DistributedContext

log = logging.getLogger(__name__)


@dataclass
class Standing:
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

    def save(self, standing: Standing) -> None:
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

    def resume(self) -> Standing:
        """From the furthest that any process finds: after a restart, another machine may be the lead."""
        own = self._read()
        epochs = self.team.gather(own["standing"]["epochs"] if own else 0)
        state = self.team.taken_from(epochs.index(max(epochs)), lambda: own)
        if state is None:
            return Standing()
        for name, part in self.parts.items():
            part.load_state_dict(state[name])
        log.info("resuming an interrupted run after epoch %d", max(epochs))
        return Standing(**state["standing"])

    def _read(self) -> Any:
        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except OSError, RuntimeError, EOFError, pickle.UnpicklingError:  # none, or one that a power cut damaged
            return None
