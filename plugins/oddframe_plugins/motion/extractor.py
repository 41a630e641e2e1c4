"""Maps of how the picture moves, with the camera's own movement, the exposure and cuts taken out.

They say next to nothing about how a scene looks, so a head cannot learn its cameras in place of its incidents.
"""

import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn import functional

from oddframe import core
from oddframe_plugins.motion import flow

_FRAMES, _SPACING_S = 4, 0.1  # any footage of ten frames a second or more gives the same steps
_MIN_FPS = 5  # below this, cctv-fast misses most of the fights that it finds at full rate; see docs/video.md
_WIDTH = 96  # that speeds are measured in pixels of, whatever `size` is
_CUT = 0.15  # the likeness below which two frames are not of one shot; at twice that they fully are


class Motion(core.Extractor):
    """Each cell has nine numbers, all 0 where nothing moves, and about logarithmic from there.

    They are its velocity across and down; its speed, and its upward or downward speed; its acceleration; how much it
    deforms; the change that flow does not explain; all its change; and the edges of what is changing.
    """

    class Config(core.Config):
        size: int = Field(default=96, ge=32, le=640, multiple_of=32, description="Width of the grey 4:3 picture.")
        cell: int = Field(default=2, ge=1, le=32, description="Pixels on the side of one cell.")
        overlap: bool = Field(default=False, description="Each cell also covers half of each neighbour.")

        @model_validator(mode="after")
        def _cells_tile_the_picture(self) -> Motion.Config:
            if (self.size // 4) % self.cell:
                raise ValueError(f"a cell of {self.cell} does not divide a picture of {self.size}x{self.size * 3 // 4}")
            return self

    config: Config

    def __init__(self, config: Config | None = None) -> None:
        super().__init__(config)
        width, height, cell = self.config.size, self.config.size * 3 // 4, self.config.cell
        stride_s = round((_FRAMES - 1) * _SPACING_S, 6)  # so each pair of frames is in one step
        self.sampling = core.Sampling(
            width=width,
            height=height,
            stride_s=stride_s,
            frames=_FRAMES,
            spacing_s=_SPACING_S,
            grey=True,
            min_fps=_MIN_FPS,
        )
        self.features = core.FeatureSpec(dim=9, space="motion", grid=(height // cell, width // cell))

    def forward(self, steps: Tensor) -> Tensor:
        size = self.sampling.height, self.sampling.width

        def by_step(maps: Tensor, count: int = _FRAMES - 1) -> Tensor:
            return maps.reshape(-1, count, int(maps.shape[1]), *size)

        pictures = by_step(flow.levelled(steps.reshape(-1, 1, *size).float()), _FRAMES)
        before = pictures[:, :-1].flatten(0, 1)
        after = flow.steadied(before, pictures[:, 1:].flatten(0, 1))
        same_shot = (flow.likeness(before, after) / _CUT - 1).clamp(0, 1)
        shifts = flow.flow(before, after) * same_shot
        change = by_step((after - before).abs() * same_shot).mean(dim=1)
        unexplained = by_step((flow.warped(after, shifts) - before).abs() * same_shot).mean(dim=1)

        # A pixel's next shift is looked up where it has gone, so that steady movement has no acceleration.
        earlier, later = by_step(shifts)[:, :-1].flatten(0, 1), by_step(shifts)[:, 1:].flatten(0, 1)
        acceleration = by_step(_length(flow.warped(later, earlier) - earlier), _FRAMES - 2).mean(dim=1)
        velocity, speed = by_step(shifts).mean(dim=1), by_step(_length(shifts)).mean(dim=1)
        deformation = torch.add(*map(_length, flow.gradients(velocity)))
        edges = torch.add(*map(torch.abs, flow.gradients(pictures[:, 1])))

        in_widths = torch.cat([velocity, speed, acceleration], dim=1) * (_WIDTH / self.config.size)
        maps = torch.cat([in_widths, 4 * deformation, 30 * unexplained, 20 * change, 10 * edges], dim=1)
        cell, margin = self.config.cell, self.config.overlap * self.config.cell // 2
        maps = functional.avg_pool2d(maps, cell + 2 * margin, cell, margin)
        velocity, speed, middle, change, edges = maps.split([2, 1, 3, 1, 1], dim=1)
        maps = torch.cat(
            [velocity, speed, 2 * velocity[:, 1:].abs(), middle, change, edges * change / (change + 0.5)], 1
        )
        return (maps.sign() * torch.log1p(2 * maps.abs())).flatten(2).transpose(1, 2)


def _length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(dim=1, keepdim=True).sqrt()
