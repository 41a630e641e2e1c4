"""Whether a configuration runs its kernel on a GPU, and the report of that for `oddframe doctor`.

At its first use the kernel is checked against the reference, and both are timed. The verdict is kept on disk.
"""

import hashlib
import json
import logging
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from oddframe_plugins.kernels.configurations import Configuration
from oddframe_plugins.kernels.library import KernelError, cache_folder, library_for, toolkit

log = logging.getLogger(__name__)

_known: dict[tuple[Configuration, torch.device], bool] = {}
_unusable: set[torch.device] = set()
_one_trial_at_a_time = threading.Lock()
# Another thread has none of the caller's autocast, inference mode, stream or hooks on saved tensors.
_trials = ThreadPoolExecutor(1, thread_name_prefix="oddframe-trials")

# Of a result's norm. The reference may use TensorFloat-32, and two near-equal numbers may rank either way in a pool.
_TOLERANCES = {torch.float32: 5e-3, torch.float16: 5e-3, torch.bfloat16: 1e-2}
_ROUNDS, _ROUND_S = 3, 0.01


class Verdict(NamedTuple):
    kernel: bool
    why: str
    right: bool = True


def switched_off() -> bool:
    return os.environ.get("ODDFRAME_KERNELS", "").strip().lower() in ("off", "0", "false", "no")


def use_kernel(configuration: Configuration, device: torch.device) -> bool:
    key = configuration, device
    if key not in _known:
        if device in _unusable or torch.cuda.is_current_stream_capturing():  # a trial has to wait for the GPU
            return False
        with _one_trial_at_a_time:
            _known[key] = _choose(configuration, device)
    return _known[key]


def verdicts(device: torch.device) -> dict[str, Verdict]:
    """Those on disk for this kind of GPU, by configuration."""
    return dict(sorted(entry for file in _folder(device).glob("*.json") if (entry := _read(file))))


def _choose(configuration: Configuration, device: torch.device) -> bool:
    try:
        library_for(device)
    except KernelError as error:
        _unusable.add(device)
        log.warning("Branch-Fusion Net's operators run in PyTorch, without their CUDA kernels: %s", error)
        return False
    name = f"{configuration}{', deterministic' * torch.are_deterministic_algorithms_enabled()}"
    file = _folder(device) / f"{_digest(name)}.json"
    if entry := _read(file):
        return entry[1].kernel
    try:
        verdict = _trials.submit(_judge_in_this_thread, configuration, device).result()
    except RuntimeError as error:  # most likely a lack of memory, so nothing is written, and next time may go better
        log.warning("%s runs in PyTorch, as its kernel could not be tried: %s", configuration, error)
        return False
    if not verdict.right:
        log.warning("%s runs in PyTorch, as %s", configuration, verdict.why)
    with suppress(OSError):  # a cache that cannot be written costs only another trial
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as partial:
            json.dump([name, *verdict], partial)
        Path(partial.name).replace(file)
    return verdict.kernel


def _judge_in_this_thread(configuration: Configuration, device: torch.device) -> Verdict:
    """Autograd's own thread may be the caller that is waiting, if it is recomputing a checkpoint."""
    with (
        torch.autograd.set_multithreading_enabled(False),
        torch.cuda.device(device.index if device.type == "cuda" else -1),
    ):
        return judge(configuration, device)


def _folder(device: torch.device) -> Path:
    return cache_folder() / _digest(torch.cuda.get_device_name(device))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _read(file: Path) -> tuple[str, Verdict] | None:
    try:
        name, kernel, why, right = json.loads(file.read_text())
    except (OSError, ValueError, TypeError):
        return None
    return name, Verdict(kernel is True, why, right)


def judge(configuration: Configuration, device: torch.device) -> Verdict:
    """On random arguments: a user's own may be all zeros, as a new residual branch's are, and would show nothing."""
    generator = torch.Generator(device).manual_seed(0)
    arguments = configuration.arguments(generator)
    exact = [argument.float() for argument in arguments]
    grad_output = None
    if configuration.training:
        out = configuration.kernel(*arguments)
        # None near zero, where the reference's own rounding decides which side of a ReLU an element is on.
        grad_output = torch.empty_like(out).normal_(generator=generator).mul_(out.abs() > 0.01)
    kernel = prepared(configuration.kernel, arguments, grad_output)
    expected = prepared(configuration.reference, exact, None if grad_output is None else grad_output.float())()
    for got, truth in zip(kernel(), expected, strict=True):
        error, size = float(torch.dist(got.float(), truth)), float(truth.norm())
        if not error <= _TOLERANCES[configuration.dtype] * size:
            return Verdict(
                False, f"the kernel is wrong here: it is {error:.3g} from a result of size {size:.3g}", right=False
            )
    if torch.are_deterministic_algorithms_enabled():
        return Verdict(True, "the kernel is right, and with deterministic algorithms on, no clock decides")
    del exact, expected
    kernel_s, reference_s = fastest_s([kernel, prepared(configuration.reference, arguments, grad_output)], device)
    return Verdict(
        kernel_s < reference_s, f"the kernel took {kernel_s * 1e6:.0f} us, and PyTorch {reference_s * 1e6:.0f} us"
    )


def prepared(
    path: Callable[..., Tensor], arguments: Sequence[Tensor], grad_output: Tensor | None
) -> Callable[[], Sequence[Tensor]]:
    """A call that gives the result, and with `grad_output` every argument's gradient. Half precision is by autocast."""
    leaves = [argument.detach().requires_grad_(grad_output is not None) for argument in arguments]
    device, dtype = leaves[0].device.type, leaves[0].dtype
    half = dtype if dtype.itemsize == 2 else None

    def run() -> Sequence[Tensor]:
        with torch.autocast(device, half, enabled=half is not None):
            out = path(*leaves)
        return [out] if grad_output is None else [out.detach(), *torch.autograd.grad(out, leaves, grad_output)]

    return run


def fastest_s(
    calls: Sequence[Callable[[], object]], device: torch.device, *, rounds: int = _ROUNDS, round_s: float = _ROUND_S
) -> list[float]:
    """Each call's best time, launching included, over rounds in which they take turns."""

    def time_s(call: Callable[[], object], count: int) -> float:
        module = torch.get_device_module(device)
        module.synchronize(device)
        began = time.perf_counter()
        for _ in range(count):
            call()
        module.synchronize(device)
        return (time.perf_counter() - began) / count

    for call in calls:
        call()  # the first may search for an algorithm
    counts = [max(1, round(round_s / time_s(call, 1))) for call in calls]
    times_s = [list(map(time_s, calls, counts)) for _ in range(rounds)]
    return list(map(min, zip(*times_s, strict=True)))


def describe() -> Iterator[str]:
    """For `oddframe doctor`. On a GPU it builds the kernels, since nothing less shows that they can be built."""
    if switched_off():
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
    known = verdicts(device)
    for configuration, verdict in known.items():
        yield f"  {'kernel' if verdict.kernel else 'PyTorch'} for {configuration}: {verdict.why}"
    if not known:
        yield "  none has been used yet; each shape is checked and timed against PyTorch at its first use"
