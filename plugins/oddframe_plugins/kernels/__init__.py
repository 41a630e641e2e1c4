"""Fused operators for Branch-Fusion Net. This package imports only torch, and builds nothing until a GPU needs it.

`csam`, `grouped_conv` and `stem_conv` take the fastest right path for their arguments: a kernel, or the plain
definition in `reference`. The kernels themselves are `torch.ops.oddframe.*`.
"""

from oddframe_plugins.kernels import conv_ops, csam_ops  # noqa: F401 (they register the operators)
from oddframe_plugins.kernels.dispatch import csam, grouped_conv, stem_conv
from oddframe_plugins.kernels.reference import Norm

__all__ = ["Norm", "csam", "grouped_conv", "stem_conv"]
