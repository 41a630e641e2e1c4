"""A quick trial of a GPU against the CPU. That torch lists a GPU does not mean that it has kernels for it."""

import time
import warnings
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_TOLERANCE = 0.01  # of the result's norm; a GPU may round its products to TensorFloat-32
_ROUNDS = 3


class GpuTrial(NamedTuple):
    works: bool
    faster: bool
    why: str


def try_gpu(index: int) -> GpuTrial:
    """Runs a small convolutional network there and on the CPU."""
    generator = torch.Generator().manual_seed(0)
    pictures = torch.randn(8, 3, 128, 128, generator=generator)
    weights = [torch.randn(64, inputs, 3, 3, generator=generator) / inputs**0.5 for inputs in (3, 64, 64)]
    # Torch explains an old driver or an unsupported GPU in a warning, and then fails with less to say.
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            got, gpu_s = _timed(f"cuda:{index}", pictures, weights)
        except Exception as error:  # torch raises AssertionError, RuntimeError and others
            cause = str(warned[0].message if warned else error).strip()
            return GpuTrial(
                False, False, f"torch {torch.__version__} cannot use GPU {index}: {' '.join(cause.split())}"
            )
    expected, cpu_s = _timed("cpu", pictures, weights)
    if not torch.dist(got, expected) <= _TOLERANCE * expected.norm():
        return GpuTrial(False, False, f"GPU {index} gives other results than the CPU")
    why = f"a trial took {gpu_s * 1e3:.1f} ms on GPU {index} and {cpu_s * 1e3:.1f} ms on the CPU"
    return GpuTrial(True, gpu_s < cpu_s, why)


def _timed(device: str, pictures: Tensor, weights: list[Tensor]) -> tuple[Tensor, float]:
    """The result and the best time, which includes moving the pictures there and the result back."""
    run, times_s = partial(_network, pictures, [weight.to(device) for weight in weights]), []
    for _ in range(_ROUNDS):
        began = time.perf_counter()
        result = run()
        times_s.append(time.perf_counter() - began)
    return result, min(times_s)


def _network(pictures: Tensor, weights: list[Tensor]) -> Tensor:
    maps = functional.conv2d(pictures.to(weights[0].device), weights[0], stride=2)
    for weight in weights[1:]:
        maps = functional.conv2d(maps.relu(), weight)
    pooled = maps.mean(dim=(2, 3))
    return (pooled @ pooled.T).cpu()  # the product goes through cuBLAS, as the convolutions go through cuDNN
