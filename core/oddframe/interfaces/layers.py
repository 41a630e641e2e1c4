"""Pieces for heads that leave a window's padding out, and export to a graph."""

import torch
from torch import Tensor, nn

_WIDE = 2.5  # inputs to each hidden unit
_LEAST_WEIGHT = 0.01  # of a batch in the running statistics, so they follow an extractor that is being trained
_LEAST_VARIANCE = 0.01  # so that a dead feature stays quiet


def take_steps(steps: Tensor, order: Tensor) -> Tensor:
    """Windows [B, L, W], each with its steps in its own `order`, which is [B, L']."""
    windows = torch.arange(steps.shape[0], device=steps.device)[:, None]
    rows = steps.flatten(0, 1).index_select(0, (order + windows * steps.shape[1]).flatten())
    return rows.view(-1, order.shape[1], steps.shape[2])


def recurrent_layer(kind: type[nn.LSTM | nn.GRU], dim: int, hidden: int) -> nn.Module:
    """One batch-first layer, whose first input weights shrink as the input gets wider.

    PyTorch scales them by `hidden` alone. A thousand features then saturate every gate from the first update, and
    a small data set never undoes that.
    """
    layer = kind(dim, hidden, batch_first=True)
    with torch.no_grad():
        layer.get_parameter("weight_ih_l0").mul_(min(1, _WIDE * hidden / dim))
    return layer


def both_ways(forwards: nn.Module, backwards: nn.Module, steps: Tensor, mask: Tensor) -> Tensor:
    """Two batch-first recurrent layers' outputs side by side; the second runs from each window's last real step.

    A bidirectional layer would start in the padding, and packed sequences do not export to a graph.
    """
    position = torch.arange(steps.shape[1], device=steps.device)
    reverse = torch.where(mask, mask.sum(1, keepdim=True) - 1 - position, position)
    return torch.cat([forwards(steps)[0], take_steps(backwards(take_steps(steps, reverse))[0], reverse)], dim=-1)


class Standardise(nn.Module):
    """Brings each feature of layer-normed steps [B, L, W] to mean 0 and variance 1 over the training footage.

    Most of a frozen network's output is the same for every picture, and a few features drown the others. Unlike
    BatchNorm it uses its running statistics in training too, so a small batch does not lose its own mean.
    """

    mean: Tensor
    square: Tensor
    batches: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("square", torch.ones(width))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        if self.training:
            real, weight = steps.detach()[mask], self.batches.add_(1).reciprocal().clamp(min=_LEAST_WEIGHT)
            self.mean.lerp_(real.mean(dim=0), weight)
            self.square.lerp_(real.square().mean(dim=0), weight)
        return (steps - self.mean) * (self.square - self.mean.square() + _LEAST_VARIANCE).rsqrt()
