"""Running a torch module on arrays, as on CUDA, and the modules that turn a head's logits into scores."""

import threading
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from oddframe.interfaces.head import HeadOutput, TemporalHead
from oddframe.runtime.hardware import torch_thread_limit
from oddframe.types.labels import Labels
from oddframe.types.machine import cores


class Eager:
    def __init__(self, module: nn.Module, device: str) -> None:
        self._module, self._device, self._threads = module.to(device), torch.device(device), cores()
        self._lock = threading.Lock()  # a plugin's module is not known to be safe on several threads

    def __call__(self, *inputs: NDArray[Any]) -> NDArray[np.float32]:
        with self._lock, torch_thread_limit(self._threads), torch.inference_mode():
            output = self._module.eval()(*map(self._to_device, inputs))
            values: NDArray[np.float32] = output.float().cpu().numpy()
        return values

    def _to_device(self, given: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(given)
        if self._device.type != "cuda":
            return tensor
        # From a pinned buffer the copy runs while the kernels are being queued. Torch keeps those buffers for reuse.
        return tensor.pin_memory().to(self._device, non_blocking=True)


class HalfEager(Eager):
    """An extractor with its products and convolutions in float16. Norms and softmax stay in float32 on CUDA."""

    precision = "float16"

    def __call__(self, *inputs: NDArray[Any]) -> NDArray[np.float32]:
        (steps,) = inputs
        values = self.unguarded(steps)
        overflowed = ~np.isfinite(values).reshape(len(values), -1).all(axis=1)
        if overflowed.any():  # float16 ends at 65,504
            values[overflowed] = super().__call__(steps[overflowed])
        return values

    def unguarded(self, steps: NDArray[np.uint8]) -> NDArray[np.float32]:
        with torch.autocast(self._device.type, torch.float16):
            return super().__call__(steps)


class StepScores(nn.Module):
    """A head's logits as scores in 0..1 for each step, [B, L, C]. With `boxes`, a head that scores cells adds four
    numbers: the box round the cells whose logits are above 0, or else round the highest."""

    def __init__(self, head: TemporalHead, labels: Labels, *, boxes: bool = False) -> None:
        super().__init__()
        self.head, self.labels, self.boxes = head, labels, boxes

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        output = self.head(features, mask)
        scores = self.labels.scores(output.for_each_step(features.shape[1]))
        if not self.boxes or output.places is None:
            return scores
        rows, columns = self.head.context.features.grid
        corners = torch.tensor([(column / columns, row / rows) for row in range(rows) for column in range(columns)])
        places, corners = output.places.amax(dim=-1, keepdim=True), corners.to(scores.device)
        inside = places >= places.amax(dim=2, keepdim=True).clamp(max=0)
        near, far = torch.where(inside, corners, 1.0).amin(dim=2), torch.where(inside, corners, 0.0).amax(dim=2)
        return torch.cat([scores, near, far + corners.new_tensor([1 / columns, 1 / rows])], dim=-1)


class ScoresAndLogits(nn.Module):
    """A head's scores, and the logits that they come from, both 0 in the padding.

    The logits are for checking the graph. A confident head's scores are all 0 or 1 but for rounding: they would hide a
    wrong graph, and a right one would not match them to a share of their size.
    """

    def __init__(self, scores: StepScores) -> None:
        super().__init__()
        self.scores = scores

    def forward(self, features: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        seen: list[HeadOutput] = []
        with self.scores.head.register_forward_hook(lambda _head, _inputs, output: seen.append(output)):
            scores = self.scores(features, mask)
        logits = seen[-1].for_each_step(features.shape[1])
        return scores.masked_fill(~mask[..., None], 0), logits.masked_fill(~mask[..., None], 0)
