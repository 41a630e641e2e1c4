"""A frozen extractor as a scan runs it, against the same timm network in eager PyTorch at batch 8."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch

from oddframe import core
from oddframe.runtime.encoding import random_steps


def encode(encoder, steps):
    with ThreadPoolExecutor(encoder.workers) as pool:
        return np.concatenate(list(pool.map(encoder.run, np.split(steps, len(steps) // encoder.batch_steps))))[:, 0]


@pytest.mark.parametrize(
    ("model", "frames", "rounds"),
    [("bilt-mobilenet", 128, 15), ("bilt-densenet", 16, 5), ("bilt-convnext-tiny", 16, 5), ("bilt-vit", 16, 3)],
)
def test_extractor(race, model, frames, rounds):
    detector = core.load(model, device="cpu")
    encoder, extractor = detector._extractor.encoder, detector.extractor
    eager = timm.create_model(extractor.config.model, num_classes=0).eval()
    eager.load_state_dict(extractor.network.state_dict())  # near-zero weights are zeroed on both sides
    steps = random_steps(encoder.sampling, frames)
    pictures = (torch.from_numpy(steps[:, 0]).permute(0, 3, 1, 2) - extractor.mean) / extractor.std
    batches = pictures.contiguous().split(8)

    @torch.inference_mode()
    def peer():
        return torch.cat([eager(batch) for batch in batches]).numpy()

    np.testing.assert_allclose(encode(encoder, steps), peer(), atol=5e-3)
    race(lambda: encode(encoder, steps), peer, against="timm eager", rounds=rounds)


def test_mobilenet_against_the_machines_limit(race):
    detector = core.load("bilt-mobilenet", device="cpu")
    encoder = detector._extractor.encoder
    steps = random_steps(encoder.sampling, 128)
    products = []
    for layer in detector.extractor.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(
                lambda conv, _, output: products.append(output.numel() * conv.weight[0].numel())
            )
    detector.extractor(torch.from_numpy(steps[:1]))
    square, tall = torch.rand(1024, 1024), torch.rand(sum(products) * len(steps) // 1024**2, 1024)
    result = torch.empty_like(tall)
    race(
        lambda: encode(encoder, steps),
        lambda: torch.mm(tall, square, out=result),
        against="a matrix product as large",
        rounds=15,
    )
