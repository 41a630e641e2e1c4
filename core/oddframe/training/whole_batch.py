"""Running one process's share of a batch so that the result is that of the whole batch in one process."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from oddframe.interfaces.head import HeadOutput
from oddframe.interfaces.layers import batch_mean
from oddframe.training.torchrun import Ranks

_DROPOUTS = (functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d)


class WholeBatch(TorchFunctionMode):
    """Inside it, the functions whose result depends on the rest of the batch take the other processes' part in.

    It replaces functions and not modules, so subclasses such as timm's are covered, and weights keep their names.
    torch's SyncBatchNorm would do neither, and needs a GPU. `lengths` are the real steps of each of the windows.
    """

    def __init__(self, team: Ranks, lengths: Sequence[int]) -> None:
        super().__init__()
        self._team, self._lengths, self.own = team, lengths, team.share(len(lengths))

    def gathered(self, output: HeadOutput) -> HeadOutput:
        """The output for all the windows, so a loss may pair them or weigh them as it likes."""
        return HeadOutput._make(None if part is None else self._gathered(part) for part in output)

    def _gathered(self, own: Tensor) -> Tensor:
        whole = self._team.summed(_padded(own.detach(), self.own.start, len(self._lengths) - self.own.stop))
        own = own.clone()
        if own.requires_grad:  # the shares' gradients add up to the whole's, and DDP takes their mean
            own.register_hook(lambda gradient: None if gradient is None else gradient * self._team.size)
        return torch.cat([whole[: self.own.start], own, whole[self.own.stop :]])

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is batch_mean:
            return self._mean(args[0].mean(dim=0), len(args[0]))[0].to(args[0].dtype)
        if func is functional.batch_norm and kwargs["training"]:
            return self._batch_norm(*args, **kwargs)
        if func in _DROPOUTS and kwargs["training"] and kwargs["p"] and args[0].ndim:
            return self._dropout(lambda whole: func(whole, **kwargs), args[0])
        return func(*args, **kwargs)

    def _mean(self, mean: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The mean over the whole batch and its count, from those of this share."""
        own = torch.cat([mean.double().flatten(), mean.new_ones(1, dtype=torch.float64)]) * count
        total = _Summed.apply(own, self._team)
        return (total[:-1] / total[-1]).view_as(mean), total[-1]

    def _batch_norm(
        self,
        maps: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        *,
        weight: Tensor | None,
        bias: Tensor | None,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Tensor:
        wide = maps.to(torch.promote_types(maps.dtype, torch.float32))
        variance, mean = (each.double() for each in torch.var_mean(wide, [0, *range(2, maps.ndim)], correction=0))
        (mean, square), count = self._mean(torch.stack([mean, variance + mean.square()]), maps[:, 0].numel())
        variance = (square - mean.square()).clamp(min=0)
        if running_mean is not None and running_var is not None:
            with torch.no_grad():
                running_mean.lerp_(mean.to(running_mean), momentum)
                running_var.lerp_((variance * count / (count - 1)).to(running_var), momentum)
        scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
        shift = (0 if bias is None else bias) - mean * scale
        shift, scale = (each.to(wide).view(-1, *[1] * (maps.ndim - 2)) for each in (shift, scale))
        return torch.addcmul(shift, wide, scale).to(maps.dtype)

    def _dropout(self, drop: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """Draws the whole batch's mask, if the rows are so many for each real step or for each window."""
        for sizes in (self._lengths, [1] * len(self._lengths)):
            each, rest = divmod(len(rows), sum(sizes[self.own]))
            if not rest:
                before, after = each * sum(sizes[: self.own.start]), each * sum(sizes[self.own.stop :])
                return drop(_padded(rows, before, after))[before : before + len(rows)]
        return drop(rows)


class _Summed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, team: Ranks) -> Tensor:
        context.team = team
        return team.summed(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.team.summed(gradient), None


def _padded(rows: Tensor, before: int, after: int) -> Tensor:
    return functional.pad(rows, [0, 0] * (rows.ndim - 1) + [before, after])
