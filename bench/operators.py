"""The fused operators against the better of eager PyTorch and `torch.compile`. It needs only torch.

python bench/operators.py [--device cpu] [--no-compile] [--profile] [--out FILE]

On a GPU the batches, types and cuDNN settings are those that a scan and the shipped recipes use.
"""

import argparse
import json
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
from torch import Tensor

from oddframe_plugins import kernels
from oddframe_plugins.branch_fusion.branch_fusion_net import BranchFusionNet
from oddframe_plugins.kernels.autotune import fastest_s, prepared
from oddframe_plugins.kernels.configurations import Configuration, Csam, GroupedConv, StemConv

# Each stage's depth, height and width, and the channels of one of its 32 branches.
STAGES = [((8, 28, 28), 4), ((4, 14, 14), 8), ((2, 7, 7), 16), ((1, 4, 4), 32)]

# The batch, the type, and whether it is training. A recipe's batch is eight windows of two clips.
ON_A_GPU = [(16, torch.bfloat16, True), (8, torch.float16, False)]
ON_A_CPU = [(8, torch.float32, False), (8, torch.float32, True)]

_COMPILING_S = 170  # of the eight minutes that `make gpu-check` has

Call = Callable[[], object]


@dataclass(frozen=True)
class Network:
    """Branch-Fusion Net with CSAM, which chooses its own paths."""

    batch: int
    dtype: torch.dtype
    training: bool

    def __str__(self) -> str:
        return f"whole network, batch {self.batch}, {'training' if self.training else 'inference'}"


def cases(device: torch.device) -> Iterator[Configuration | Network]:
    """The slowest to compile come first."""
    gpu = device.type == "cuda"
    uses = ON_A_GPU if gpu else ON_A_CPU
    yield from (Network(*use) for use in uses)
    for batch, dtype, training in uses:
        if gpu and not training:
            yield StemConv((batch, 3, 16, 112, 112), dtype, training, 64, 7)
        for stage, (size, group) in enumerate(STAGES):
            channels = 64 * group
            for block_end in (True,) if gpu else (False, True):
                yield Csam((batch, channels, *size), dtype, training, channels // 16, block_end, block_end)
            if gpu:
                yield GroupedConv((batch, 32 * group, *size), dtype, training, group, 1, norm=not training)
            if gpu and stage:
                yield GroupedConv((batch, 32 * group, *STAGES[stage - 1][0]), dtype, training, group, 2, not training)


def paths(case: Configuration | Network, device: torch.device, *, compiled: bool) -> list[Call]:
    """Ours, then eager, then compiled. Training is the forward pass and every gradient."""
    torch._inductor.config.autotune_local_cache = False
    torch.compiler.reset()
    calls = _network_paths(case, device) if isinstance(case, Network) else _operator_paths(case, device)
    return [next(calls) for _ in range(2 + compiled)]


def _operator_paths(case: Configuration, device: torch.device) -> Iterator[Call]:
    arguments = case.arguments(torch.Generator(device).manual_seed(0))
    for_cudnn = [each.to(memory_format=torch.channels_last_3d) if each.dim() == 5 else each for each in arguments]
    grad_output = case.kernel(*arguments).normal_() if case.training else None

    def as_a_network_calls_it(
        maps: Tensor, narrow: Tensor, widen: Tensor, spatial: Tensor, *residual: Tensor
    ) -> Tensor:
        return kernels.csam(maps, narrow, widen, spatial, residual[0] if residual else None, bool(residual))

    yield prepared(case.kernel if device.type == "cuda" else as_a_network_calls_it, arguments, grad_output)
    yield prepared(case.reference, for_cudnn, grad_output)
    yield prepared(torch.compile(case.reference, dynamic=False), for_cudnn, grad_output)


def _network_paths(case: Network, device: torch.device) -> Iterator[Call]:
    network = BranchFusionNet(csam="channel-spatial").train(case.training).to(device)
    weights, half = list(network.parameters()), case.dtype if case.dtype.itemsize == 2 else None
    clips = torch.randn(case.batch, 16, 112, 112, 3, device=device).movedim(-1, 1)

    def run(forward: Callable[[Tensor], Tensor], switch: str) -> None:
        os.environ["ODDFRAME_KERNELS"] = switch
        with torch.set_grad_enabled(case.training), torch.autocast(device.type, half, enabled=half is not None):
            features = forward(clips)
        if case.training:
            torch.autograd.grad(features.sum(), weights)
        del os.environ["ODDFRAME_KERNELS"]

    yield from (partial(run, network, switch) for switch in ("on", "off"))
    yield partial(run, torch.compile(network, dynamic=False), "off")


def _compile_into_the_cache(case: Configuration | Network, device: torch.device) -> None:
    paths(case, device, compiled=True)[-1]()


def compiled_in_time(chosen: list[Configuration | Network], device: torch.device) -> set[Configuration | Network]:
    """Compiling takes far longer than timing, and can use every core. What it tunes meanwhile is not kept."""
    os.environ |= {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
    deadline = time.monotonic() + _COMPILING_S
    with multiprocessing.get_context("spawn").Pool(min(12, os.cpu_count() or 1)) as pool:
        jobs = {case: pool.apply_async(_compile_into_the_cache, (case, device)) for case in chosen}
        for job in jobs.values():
            job.wait(max(0, deadline - time.monotonic()))
        return {case for case, job in jobs.items() if job.ready() and job.successful()}


def profile(case: Network, device: torch.device) -> str:
    """If the device's total is well below the CPU's, launching sets the pace, and a CUDA graph would help."""
    call = paths(case, device, compiled=False)[0]
    call()  # the first runs the trials
    with torch.profiler.profile() as profiler:
        call()
        torch.get_device_module(device).synchronize()
    order = "self_device_time_total" if device.type == "cuda" else "self_cpu_time_total"
    return f"{case}\n{profiler.key_averages().table(sort_by=order, row_limit=30, max_name_column_width=100)}"


def measure(case: Configuration | Network, device: torch.device, *, compiled: bool) -> dict[str, Any]:
    calls = paths(case, device, compiled=compiled)
    ours_s, *peers_s = fastest_s(calls, device, rounds=5, round_s=0.02 if device.type == "cuda" else 0.2)
    times_us = {
        f"{name}_us": round(1e6 * s, 1)
        for name, s in zip(("ours", "eager", "compiled"), (ours_s, *peers_s), strict=False)
    }
    figures = times_us | {"times_as_fast": round(min(peers_s) / ours_s, 2)}
    if isinstance(case, Csam) and device.type == "cuda":
        # In tensors the size of the maps: see cuda/csam_forward.cu and cuda/csam_backward.cu. A copy moves two.
        moved = 4 + case.residual + case.training * (5 + 2 * case.relu)
        source, target = (torch.zeros(2**30, dtype=torch.uint8, device=device) for _ in range(2))
        copy_rate = 2 * source.nbytes / fastest_s([partial(target.copy_, source)], device)[0]
        rate = moved * torch.Size(case.shape).numel() * case.dtype.itemsize / ours_s
        figures["share_of_copy_bandwidth"] = round(rate / copy_rate, 2)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cuda:0")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out of the baseline")
    parser.add_argument("--profile", action="store_true", help="print where the network's time goes, and stop")
    parser.add_argument("--out", type=Path, help="write the figures to this JSON file")
    arguments = parser.parse_args()
    device, chosen, results = arguments.device, list(cases(arguments.device)), {}
    if arguments.profile:
        print(*(profile(case, device) for case in chosen if isinstance(case, Network)), sep="\n")
        return
    compiled = set() if arguments.no_compile else compiled_in_time(chosen, device)
    print(f"{'':96}{'ours, us':>12}{'eager':>12}{'compiled':>14}{'as fast':>9}{'of a copy':>11}")
    for case in chosen:
        figures = results[str(case)] = measure(case, device, compiled=case in compiled)
        times = f"{figures['ours_us']:>12}{figures['eager_us']:>12}{figures.get('compiled_us', 'not compiled'):>14}"
        ratios = f"{figures['times_as_fast']:>8}x{figures.get('share_of_copy_bandwidth', ''):>11}"
        print(f"{case!s:96}{times}{ratios}", flush=True)
        if arguments.out:
            lines = (f"{json.dumps(name)}: {json.dumps(figures)}" for name, figures in results.items())
            arguments.out.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
