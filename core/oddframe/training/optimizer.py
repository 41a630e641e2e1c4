"""AdamW, on torch's own fused update. Building any `torch.optim` class imports the compiler, which takes seconds."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """As much of an optimiser as the loop and a `GradScaler` use."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        self._weights, self._weight_decay = list(parameters), weight_decay
        self.param_groups = [{"params": self._weights}]
        self._state = {
            "means": list(map(torch.zeros_like, self._weights)),
            "squares": list(map(torch.zeros_like, self._weights)),
            "steps": [torch.zeros((), device=weight.device) for weight in self._weights],
        }

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """A weight with no gradient is left as it is."""
        used = {at: weight.grad for at, weight in enumerate(self._weights) if weight.grad is not None}
        weights, means, squares, steps = ([each[at] for at in used] for each in (self._weights, *self._state.values()))
        adamw(
            *(weights, list(used.values()), means, squares, [], steps),
            fused=True,
            lr=learning_rate,
            weight_decay=self._weight_decay,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def state_dict(self) -> dict[str, Any]:
        return self._state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensors in self._state.items():
            for own, saved in zip(tensors, state[name], strict=True):
                own.copy_(saved)
