"""The contract of a loss."""

import numpy as np
import torch
from torch import Tensor

from oddframe.interfaces.head import HeadOutput
from oddframe.interfaces.loss import BagLoss, Bags, Loss
from oddframe.model.modules import build_loss, seeded
from oddframe.testing import promises
from oddframe.testing.promises import Options, require, require_same
from oddframe.types.labels import Labels

_STEPS = 6


def check_loss(name: str, options: Options = None) -> None:
    """A finite scalar that prefers right answers; its gradients, masks, determinism, batches and stored options."""
    recipe = promises.recipe_with("loss", name, options)
    for labels in [Labels(("one",)), Labels(("one", "two")), Labels(("one", "two"), exclusive=True)]:
        loss = build_loss(recipe, labels)
        targets = torch.zeros(8, len(labels.names))
        targets[::2] = torch.eye(len(labels.names)).repeat(4, 1)[:4]  # pairs of an incident and a normal clip
        _check_values(loss, build_loss(promises.as_stored(recipe, "loss", loss), labels), targets)
        _check_batches(loss, targets.numpy())


def _check_values(loss: Loss, loaded: Loss, targets: Tensor) -> None:
    real = torch.arange(_STEPS) < torch.arange(len(targets))[:, None] % _STEPS + 1

    def of(logits: Tensor, by: Loss = loss) -> Tensor:
        bags = Bags(logits, real, real & (torch.arange(_STEPS) > 0))
        value: Tensor = by(bags if isinstance(by, BagLoss) else HeadOutput(logits.mean(dim=1), logits), targets)
        return value

    with seeded(0):
        logits = torch.randn(len(targets), _STEPS, targets.shape[1], requires_grad=True)
    value, right = of(logits), (2 * targets - 1)[:, None].expand_as(logits)
    require(value.dim() == 0 and value.isfinite(), "it must give one finite number")
    require(torch.equal(of(logits), value), "it must give the same every time")
    require_same(of(logits, loaded), value, "it must give the same after its options are saved and loaded")
    require(of(3 * right) < of(-3 * right), "it must be lower for right answers than for wrong ones")
    if isinstance(loss, BagLoss):
        require_same(of(logits.masked_fill(~real[..., None], 50)), value, "steps that are not real must not change it")
    for name, given in [
        ("the logits", logits),
        ("sure, right logits", 200 * right),
        ("sure, wrong ones", -200 * right),
    ]:
        leaf = given.detach().requires_grad_()
        require(of(leaf).isfinite(), f"it must be finite for {name}")
        promises.require_gradients(of(leaf), [(name, leaf)])


def _check_batches(loss: Loss, targets: np.ndarray) -> None:
    first, second = ([batch.tolist() for batch in loss.draw(targets, 4, np.random.default_rng(0))] for _ in range(2))
    require(first and all(first), "`draw` must give batches, and none may be empty")
    require(all(0 <= index < len(targets) for batch in first for index in batch), "`draw` must give examples' indices")
    require(first == second, "`draw` must take its chances from the generator that it is given")
