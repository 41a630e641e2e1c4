"""CSAM as `torch.library` operators. `csam` gives the result, and then the tables that its gradient needs."""

from typing import Any

import torch
from torch import Tensor

from oddframe_plugins.kernels import csam_cpu, csam_cuda, reference
from oddframe_plugins.kernels.csam_tensors import Gradients, new_forward, new_gradients
from oddframe_plugins.kernels.library import OPERATORS, define, register_autocast


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    (*operands, _, relu), (out, *tables) = inputs, output
    ctx.mark_non_differentiable(*tables)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*operands, out if relu else None, *tables)


def _backward(ctx: Any, grad_output: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    if grad_output is None:
        return (None,) * 6
    saved = ctx.saved_tensors
    if torch.is_grad_enabled():
        *grad_operands, passed = _differentiable(grad_output, *saved[:5])
    else:
        gradients = Gradients(*torch.ops.oddframe.csam_backward(grad_output, *saved))
        grad_operands, passed = list(gradients[:4]), grad_output if saved[4] is None else gradients.passed
    return *grad_operands, passed if ctx.needs_input_grad[4] else None, None


def _differentiable(
    grad_output: Tensor, maps: Tensor, narrow: Tensor, widen: Tensor, spatial: Tensor, out: Tensor | None
) -> tuple[Tensor, ...]:
    """By the reference, for when a gradient of the gradient may follow."""
    passed = grad_output if out is None else grad_output * (out > 0)
    weights = (weight.to(maps.dtype) for weight in (narrow, widen, spatial))
    return *torch.func.vjp(reference.csam, maps, *weights)[1](passed), passed


def _common_type(
    maps: Tensor, narrow: Tensor, widen: Tensor, spatial: Tensor, residual: Tensor | None, relu: bool
) -> tuple[Any, ...]:
    """Under autocast the reference multiplies and adds the maps, which keeps or widens their type."""
    if residual is not None:
        dtype = torch.promote_types(maps.dtype, residual.dtype)
        maps, residual = maps.to(dtype), residual.to(dtype)
    return maps, narrow, widen, spatial, residual, relu


define(
    "csam(Tensor maps, Tensor narrow, Tensor widen, Tensor spatial, Tensor? residual, bool relu) "
    "-> (Tensor, Tensor, Tensor, Tensor)",
    fake=new_forward,
    cuda=csam_cuda.forward,
)
define(
    "csam_backward(Tensor grad_output, Tensor maps, Tensor narrow, Tensor widen, Tensor spatial, Tensor? out, "
    "Tensor channel_table, Tensor position_table, Tensor hidden) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    fake=new_gradients,
    cuda=csam_cuda.backward,
)
OPERATORS.impl("csam", csam_cpu.forward, "CPU")
OPERATORS.impl("csam_backward", csam_cpu.backward, "CPU")
register_autocast("csam", _common_type)
register_autocast("csam_backward", lambda *arguments: arguments)
torch.library.register_autograd("oddframe::csam", _backward, setup_context=_setup_context, lib=OPERATORS)
