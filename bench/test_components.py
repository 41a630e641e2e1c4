"""Every installed extractor and head as a scan runs it, against its own module in eager PyTorch; and the operators.

A plugin's are among them once it is installed: `pytest bench/test_components.py -k NAME [--set head.width=64]`.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch

import operators
from oddframe import core
from oddframe.api import Detector
from oddframe.cli.options import parse_settings
from oddframe.discovery.catalog import installed
from oddframe.runtime.batching import random_steps
from oddframe.testing.components import as_if_trained

BACKBONES = {"bilt-mobilenet": 128, "bilt-densenet": 32, "bilt-convnext-tiny": 32, "bilt-vit": 16}
EAGER = "eager PyTorch"
CPU = torch.device("cpu")


def named(kind):
    """Apart from the tests' own, which pytest's path makes visible."""
    return sorted(
        each.spec.name for each in installed().entries if each.kind == kind and each.distribution != "toy-plugin"
    )


@pytest.fixture
def built(pytestconfig):
    def build(extractor, head, **settings):
        recipe = core.Recipe.parse({"extractor": {"name": extractor}, "head": {"name": head}})
        try:
            detector = Detector(
                recipe.changed(settings | parse_settings(pytestconfig.option.set)), name="", device="cpu"
            )
            detector.check()
        except core.OddframeError as error:
            pytest.skip(str(error))
        return detector

    return build


def as_scanned(encoder, steps):
    batches = [steps[at : at + encoder.batch_steps] for at in range(0, len(steps), encoder.batch_steps)]

    def run():
        with ThreadPoolExecutor(encoder.workers) as pool:
            return np.concatenate(list(pool.map(encoder.run, batches)))

    return run


def race_extractors(race, title, ours, peer, against, count, rounds):
    got, expected = (np.reshape(run(), (count, -1)) for run in (ours, peer))
    assert np.linalg.norm(got - expected) <= 0.1 * np.linalg.norm(expected)  # int8 moves features by a few percent
    race("Extractors", title, ours, {against: peer}, rounds=rounds, steps=count)


@pytest.mark.parametrize("model", BACKBONES)
def test_backbone(race, model):
    detector = core.load(model, device="cpu")
    encoder, extractor = detector._extractor.encoder, detector.extractor
    eager = timm.create_model(extractor.config.model, num_classes=0).eval()
    eager.load_state_dict(extractor.network.state_dict())  # near-zero weights are zeroed on both sides
    steps = random_steps(encoder.sampling, BACKBONES[model])
    pictures = (torch.from_numpy(steps[:, 0]).permute(0, 3, 1, 2) - extractor.mean) / extractor.std
    batches = pictures.contiguous().split(8)
    peer = torch.inference_mode()(lambda: torch.cat([eager(batch) for batch in batches]).numpy())
    race_extractors(race, f"`{model}`", as_scanned(encoder, steps), peer, "timm eager", len(steps), rounds=5)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in named("extractor") if name not in ("timm", "npy")),
        ("branch-fusion", {"extractor.csam": True}),
    ],
    ids=lambda each: each if isinstance(each, str) else "csam" * len(each),
)
def test_extractor(race, built, name, settings, monkeypatch):
    detector = built(name, "linear", **settings)
    if not detector._extractor.inputs.has_frames:
        pytest.skip("it reads files of features")
    encoder, module = detector._extractor.encoder, detector.extractor
    steps = random_steps(encoder.sampling, 8 * -(-encoder.workers * encoder.batch_steps // 4))  # whole batches for both
    monkeypatch.setenv("ODDFRAME_KERNELS", "off")
    peer = torch.inference_mode()(
        lambda: torch.cat([module(batch) for batch in torch.from_numpy(steps).split(8)]).numpy()
    )
    title = f"`{name}`" + " with CSAM" * len(settings)
    race_extractors(race, title, as_scanned(encoder, steps), peer, EAGER, len(steps), rounds=3)


@pytest.mark.parametrize("name", named("head"))
def test_head(race, built, name):
    kind = installed().component("head", name)
    detector = (
        built("motion", name)
        if kind.needs_grid
        else built("siglip", name)
        if kind.needs_text_aligned
        else built("npy", name, **{"extractor.dim": 1280})
    )
    head = detector._head
    as_if_trained(module := head.module)
    steps, scorer = detector.recipe.window.steps, head.scorer().scorer
    features = np.random.default_rng(0).standard_normal((2, steps, *module.context.features.shape), np.float32)
    mask = np.ones((2, steps), bool)
    peer = torch.inference_mode()(lambda: module(torch.from_numpy(features), torch.from_numpy(mask)))
    race("Heads", f"`{name}`", lambda: scorer(features, mask), {EAGER: peer}, rounds=21, steps=2 * steps)


@pytest.mark.parametrize(
    "case", [case for case in operators.cases(CPU) if not isinstance(case, operators.Network)], ids=str
)
def test_operator(race, case):
    ours, eager = operators.paths(case, CPU, compiled=False)
    ours(), eager()
    race("Operators", str(case), ours, {EAGER: eager}, rounds=7)
