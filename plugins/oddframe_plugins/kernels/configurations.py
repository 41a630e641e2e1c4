"""The ways that an operator is used. Each can make random arguments of its kind, and run either path on them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from oddframe_plugins.kernels import conv_ops, reference


@dataclass(frozen=True)
class Configuration(ABC):
    shape: tuple[int, ...]
    dtype: torch.dtype
    training: bool

    def __str__(self) -> str:
        use = "training" if self.training else "inference"
        return f"{self.name}, {'x'.join(map(str, self.shape))}, {str(self.dtype).removeprefix('torch.')}, {use}"

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def arguments(self, generator: torch.Generator) -> list[Tensor]:
        """Maps in `dtype` and weights in float32, on the generator's device."""

    @abstractmethod
    def kernel(self, *arguments: Tensor) -> Tensor: ...

    @abstractmethod
    def reference(self, *arguments: Tensor) -> Tensor: ...

    def _maps(self, generator: torch.Generator) -> Tensor:
        return _normal(generator, *self.shape).to(self.dtype, memory_format=torch.channels_last_3d)


def _normal(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, device=generator.device, dtype=torch.float32)


def _weight(generator: torch.Generator, *shape: int) -> Tensor:
    """One that keeps the size of what passes through it."""
    weight = _normal(generator, *shape)
    return weight.div_(weight[0].numel() ** 0.5)


@dataclass(frozen=True)
class GroupedConv(Configuration):
    group: int
    stride: int
    norm: bool = False

    @property
    def name(self) -> str:
        return f"convolution in groups of {self.group}, stride {self.stride}{', BatchNorm, ReLU' * self.norm}"

    def arguments(self, generator: torch.Generator) -> list[Tensor]:
        vectors = [_normal(generator, self.shape[1]) for _ in range(4 * self.norm)]
        if vectors:
            vectors[-1].abs_().add_(0.1)  # the variance
        return [self._maps(generator), _weight(generator, self.shape[1], self.group, 3, 3, 3), *vectors]

    def kernel(self, *arguments: Tensor) -> Tensor:
        (maps, weight, *vectors), ops = arguments, torch.ops.oddframe
        out: Tensor = (
            ops.grouped_conv_norm_relu(maps, weight, self.stride, *vectors, 0.01)
            if self.norm
            else ops.grouped_conv(maps, weight, self.stride)
        )
        return out

    def reference(self, *arguments: Tensor) -> Tensor:
        maps, weight, *vectors = arguments
        return reference.grouped_conv(
            maps, weight, self.stride, reference.Norm._make([*vectors, 0.01]) if vectors else None
        )


@dataclass(frozen=True)
class StemConv(Configuration):
    outputs: int
    side: int

    @property
    def name(self) -> str:
        return f"stem convolution of side {self.side} to {self.outputs} channels"

    def arguments(self, generator: torch.Generator) -> list[Tensor]:
        return [self._maps(generator), _weight(generator, self.outputs, self.shape[1], *[self.side] * 3)]

    def kernel(self, *arguments: Tensor) -> Tensor:
        return conv_ops.folded_stem_conv(*arguments)

    def reference(self, *arguments: Tensor) -> Tensor:
        return reference.stem_conv(*arguments)


@dataclass(frozen=True)
class Csam(Configuration):
    units: int
    residual: bool = False
    relu: bool = False

    @property
    def name(self) -> str:
        return f"CSAM with {self.units} units{', sum' * self.residual}{', ReLU' * self.relu}"

    def arguments(self, generator: torch.Generator) -> list[Tensor]:
        channels = self.shape[1]
        shapes = [(self.units, channels), (channels, self.units), (1, 2, 7, 7, 7)]
        weights = [_weight(generator, *shape) / 2 for shape in shapes]  # halved, or the gates would saturate
        return [self._maps(generator), *weights, *(self._maps(generator) for _ in range(self.residual))]

    def kernel(self, *arguments: Tensor) -> Tensor:
        out: Tensor = torch.ops.oddframe.csam(*arguments[:4], arguments[4] if self.residual else None, self.relu)[0]
        return out

    def reference(self, *arguments: Tensor) -> Tensor:
        maps, narrow, widen, spatial, *residual = arguments
        return reference.csam(maps, narrow, widen, spatial, residual[0] if residual else None, self.relu)
