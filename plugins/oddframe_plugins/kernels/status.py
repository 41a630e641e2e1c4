"""Which path the operators take on this machine, and why."""

from collections.abc import Iterator

import torch

from oddframe_plugins.kernels import choices
from oddframe_plugins.kernels.building import KernelError, toolkit
from oddframe_plugins.kernels.library import library_for


def describe() -> Iterator[str]:
    """For `oddframe doctor`. On a GPU it builds the kernels, since nothing less shows that they can be built."""
    if choices.switched_off():
        yield "plain PyTorch everywhere, because ODDFRAME_KERNELS is off"
        return
    yield "cpu: the fused CSAM, and PyTorch's convolution"
    if not torch.cuda.is_available():
        cause = "this build of torch is not for CUDA" if torch.version.cuda is None else "torch finds no usable GPU"
        yield f"cuda: not in use, because {cause}"
        try:
            yield f"toolkit: {toolkit()}"
        except KernelError as error:
            yield f"toolkit: {error}"
        return  # with an old driver, torch still counts the GPUs, but fails on any question about them
    for index in range(torch.cuda.device_count()):
        yield from describe_gpu(torch.device("cuda", index))


def describe_gpu(device: torch.device) -> Iterator[str]:
    name = f"{device} ({torch.cuda.get_device_name(device)})"
    try:
        yield f"{name}: the kernels are built, in {library_for(device).path}"
    except KernelError as error:
        yield f"{name}: plain PyTorch, because {error}"
        return
    verdicts = choices.verdicts(device)
    for configuration, verdict in verdicts.items():
        yield f"  {'kernel' if verdict.kernel else 'PyTorch'} for {configuration}: {verdict.why}"
    if not verdicts:
        yield "  none has been used yet; each shape is checked and timed against PyTorch at its first use"
