"""Kernels against the reference in float64."""

import torch

from oddframe_plugins.kernels.autotune import prepared
from oddframe_plugins.kernels.configurations import GroupedConv

# Of the largest element. In half precision, that is one rounding of the result.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 2e-5, torch.float16: 2**-10, torch.bfloat16: 2**-7}


def random_arguments(configuration, *, ties=False):
    """With `ties`, maps take three values and all channels one gate, so that every pool has several largest."""
    arguments = configuration.arguments(torch.Generator().manual_seed(sum(configuration.shape)))
    if isinstance(configuration, GroupedConv):  # tensor cores round the weight to the maps' type, as cuDNN does
        arguments[1] = arguments[1].to(configuration.dtype).float()
    if ties:
        arguments[0].round_().clamp_(-1, 1)
        arguments[2][:] = torch.tensor([0.25, -0.5, 0.125]).repeat(configuration.units)[: configuration.units]
    return arguments


def assert_as_the_reference(configuration, arguments, device="cpu", orders=lambda: [0]):
    """Values, and every gradient if the configuration is for training. Each order must give the same bits."""
    exact = [argument.double() for argument in arguments]
    grad_output = None
    if configuration.training:
        shape = configuration.reference(*exact).shape
        grad_output = torch.randn(shape, generator=torch.Generator().manual_seed(1)).to(configuration.dtype)
    expected = prepared(configuration.reference, exact, None if grad_output is None else grad_output.double())()
    arguments = [argument.to(device) for argument in arguments]
    run = prepared(configuration.kernel, arguments, None if grad_output is None else grad_output.to(device))
    first, *others = [run() for _ in orders()]
    assert first[0].dtype == configuration.dtype
    for index, (got, truth) in enumerate(zip(first, expected, strict=True)):
        tolerance = TOLERANCES[got.dtype] * float(truth.abs().max())
        torch.testing.assert_close(
            got.cpu().double(), truth, rtol=0, atol=tolerance, msg=f"result {index}: {{}}".format
        )
    for other in others:
        torch.testing.assert_close(other, first, rtol=0, atol=0)
