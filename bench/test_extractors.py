"""A frozen extractor as a scan runs it, against the same timm network in eager PyTorch at batch 8."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch

from oddframe import core
from oddframe.runtime.pipeline import random_steps


@pytest.mark.parametrize(
    ("model", "frames", "rounds"),
    [("bilt-mobilenet", 128, 15), ("bilt-densenet", 16, 5), ("bilt-convnext-tiny", 16, 5), ("bilt-vit", 16, 3)],
)
def test_extractor(race, model, frames, rounds):
    detector = core.load(model, device="cpu")
    encoder = detector._extractor.encoder
    eager = timm.create_model(detector.extractor.config.model, num_classes=0).eval()
    eager.load_state_dict(detector.extractor.network.state_dict())  # near-zero weights are zeroed on both sides
    steps = random_steps(encoder.sampling, frames)
    pictures = (torch.from_numpy(steps[:, 0]).permute(0, 3, 1, 2) - detector.extractor.mean) / detector.extractor.std
    batches = pictures.contiguous().split(8)

    with ThreadPoolExecutor(encoder.workers) as pool, torch.inference_mode():

        def ours():
            return np.concatenate(list(pool.map(encoder.run, np.split(steps, frames // encoder.batch_steps))))[:, 0]

        def peer():
            return torch.cat([eager(batch) for batch in batches]).numpy()

        np.testing.assert_allclose(ours(), peer(), atol=5e-3)
        race(ours, peer, against="timm eager", rounds=rounds)
