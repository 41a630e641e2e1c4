"""A program that uses oddframe keeps its own settings. Each test runs in a new process."""

import os

import pytest

IMPORT_EVERYTHING = """
import importlib, os, pkgutil, sys
import torch, timm, sklearn  # which set variables of their own

torch.set_num_threads(4)
before, seen = dict(os.environ), set()

def watch(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime."):
        seen.add(os.environ.get("ORT_DISABLE_TELEMETRY"))

sys.addaudithook(watch)
for package in map(importlib.import_module, ["oddframe", "oddframe_plugins", "oddframe_registry"]):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
assert seen == {"1"}, seen
assert dict(os.environ) == before, set(os.environ.items()) ^ set(before.items())
assert torch.get_num_threads() == 4
"""

KEEP_THE_VARIABLE = """
import os, oddframe.runtime.graphs
print(os.environ["ORT_DISABLE_TELEMETRY"])
"""

COMPUTE = """
import sys, torch
from oddframe import core
from oddframe.runtime.eager import Eager

torch.set_num_threads(4)
seen = set()

def note(module, inputs):
    seen.add(torch.get_num_threads())

torch.nn.modules.module.register_module_forward_pre_hook(note)
detector = core.load("toy", device="cpu")
for call in (
    lambda: detector.fit(sys.argv[1]),
    lambda: detector.scan(sys.argv[2]),
    lambda: Eager(torch.nn.ReLU(), "cpu")(torch.ones(1).numpy()),
):
    call()
    print(*seen, torch.get_num_threads())
"""


def test_importing_changes_neither_the_environment_nor_torchs_threads_and_telemetry_is_off(python):
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    python("-c", IMPORT_EVERYTHING, env=environment | {"ODDFRAME_THREADS": "1"})


@pytest.mark.parametrize("value", ["0", "1"])
def test_the_programs_own_telemetry_variable_is_put_back(python, value):
    assert python("-c", KEEP_THE_VARIABLE, env=os.environ | {"ORT_DISABLE_TELEMETRY": value}) == f"{value}\n"


def test_torch_is_limited_only_while_oddframe_computes(python, clips, recording):
    printed = python("-c", COMPUTE, clips, recording, env=os.environ | {"ODDFRAME_THREADS": "1"})
    assert printed.splitlines() == ["1 4"] * 3
