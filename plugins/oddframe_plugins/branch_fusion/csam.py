"""CSAM, the Channel-Spatial Attention Module of the Branch-Fusion Net paper (Sensors 23(3):1385, section 3.2).

The reduction of 16 and the lack of biases follow from Table 8's parameter counts. Ours are the first weights, the
hidden unit that is kept when there are fewer than 16 channels, and the reading of "parallel": both gates are computed
from the input, and both multiply it.
"""

from typing import Literal, TypeGuard, get_args

import torch
from torch import Tensor, nn

from oddframe_plugins import kernels
from oddframe_plugins.kernels import reference

Arrangement = Literal["channel", "spatial", "parallel", "spatial-channel", "channel-spatial"]
"""The rows of Table 5. Two names in a row run in that order."""

DEFAULT_ARRANGEMENT: Arrangement = "channel-spatial"


_REDUCTION = 16
_KERNEL = 7
_FIRST_SCALE = 0.1  # of each gate's last weights, so that it starts near 1/2 and far from saturation


class CSAM(nn.Module):
    """Scales maps [N, C, D, H, W] by a learned gate for each channel and one for each position. Fits any 3D network."""

    def __init__(self, channels: int, arrangement: Arrangement = DEFAULT_ARRANGEMENT) -> None:
        super().__init__()
        if arrangement not in get_args(Arrangement):
            raise ValueError(f"{arrangement!r} is not an arrangement; they are: {', '.join(get_args(Arrangement))}")
        if channels < 1:
            raise ValueError(f"CSAM needs at least 1 channel, not {channels}")
        self.channels, self.arrangement = channels, arrangement
        self.channel = ChannelGate(channels) if arrangement != "spatial" else None
        self.spatial = SpatialGate() if arrangement != "channel" else None

    @property
    def first_gain(self) -> float:
        """About how much of its input an untrained CSAM lets through: each gate halves it."""
        return 0.5 ** len(self._gates())

    def forward(self, maps: Tensor, residual: Tensor | None = None, *, relu: bool = False) -> Tensor:
        """A residual block can hand over its shortcut and its ReLU, which then cost no pass of their own."""
        if maps.dim() != 5 or maps.shape[1] != self.channels:
            raise ValueError(f"this CSAM takes maps [N, {self.channels}, D, H, W], not {list(maps.shape)}")
        channel, spatial = self.channel, self.spatial
        if self.arrangement == "channel-spatial" and as_built(channel, ChannelGate) and as_built(spatial, SpatialGate):
            return kernels.csam(maps, channel.narrow.weight, channel.widen.weight, spatial.conv.weight, residual, relu)
        scaled = maps
        for gate in self._gates():
            scaled = scaled * gate(maps if self.arrangement == "parallel" else scaled)
        return reference.finished(scaled, residual, relu)

    def extra_repr(self) -> str:
        return f"{self.channels}, {self.arrangement!r}"

    def _gates(self) -> list[nn.Module]:
        gates: list[nn.Module] = [gate for gate in (self.channel, self.spatial) if gate is not None]
        return gates[::-1] if self.arrangement == "spatial-channel" else gates


def as_built[Module: nn.Module](module: nn.Module | None, kind: type[Module]) -> TypeGuard[Module]:
    """Whether a fused operator may stand in for a module: nobody has replaced it, or hooked it to see what it gives."""
    return type(module) is kind and not (module._forward_hooks or module._forward_pre_hooks or module._backward_hooks)


class ChannelGate(nn.Module):
    """CAM, equation 1: maps [N, C, D, H, W] to a gate [N, C, 1, 1, 1]."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(1, channels // _REDUCTION)
        self.narrow = nn.Linear(channels, hidden, bias=False)
        self.widen = nn.Linear(hidden, channels, bias=False)
        with torch.no_grad():
            # Pooled maps are mostly positive and there is no bias, so a unit with a negative sum would start dead.
            self.narrow.weight *= self.narrow.weight.sum(dim=1, keepdim=True).sign()
            self.widen.weight *= _FIRST_SCALE

    def forward(self, maps: Tensor) -> Tensor:
        return reference.channel_gate(maps, self.narrow.weight, self.widen.weight)


class SpatialGate(nn.Module):
    """SAM, equation 2: maps [N, C, D, H, W] to a gate [N, 1, D, H, W]."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv3d(2, 1, _KERNEL, padding=_KERNEL // 2, bias=False)
        with torch.no_grad():
            self.conv.weight *= _FIRST_SCALE

    def forward(self, maps: Tensor) -> Tensor:
        return reference.spatial_gate(maps, self.conv.weight)
