"""The contract of a temporal head."""

from collections.abc import Iterator

import torch
from torch import Tensor

from oddframe.interfaces.head import Footage, TemporalHead, Trainer
from oddframe.model.modules import build_head, configured, seeded
from oddframe.testing import promises
from oddframe.testing.promises import Options, require, require_same
from oddframe.types.features import FeatureSpec


def check_head(name: str, options: Options = None, *, features: FeatureSpec | None = None) -> None:
    """Shapes, masks, determinism, independence of the batch, gradients, and a round trip through a bundle's weights.

    By default it is tried on small features: on a grid, and pooled unless it needs a grid.
    """
    recipe = promises.recipe_with("head", name, options)
    component = configured("head", recipe.head)[0]
    grids = [(2, 3)] if component.needs_grid else [(2, 3), (1, 1)]
    usual = [FeatureSpec(dim=24, space="test", grid=grid, text_aligned=component.needs_text_aligned) for grid in grids]
    for spec in [features] if features else usual:
        for labels in [("one",), ("one", "two", "three")]:
            head = build_head(recipe, spec, labels, None)  # which checks its shapes
            as_if_trained(head)
            stored = promises.as_stored(recipe, "head", head)
            _check(head, build_head(stored, spec, labels, promises.stored_weights(head)))


def as_if_trained(head: TemporalHead) -> None:
    promises.disturb(head)
    features = head.context.features

    def run_loop() -> None:
        require(head.learns_from == "labelled data", f"it learns from {head.learns_from}, so it must not run the loop")

    with seeded(0):
        head.fit_with(Trainer(run_loop, _Noise(features), lambda texts: torch.randn(len(texts), features.dim)))


class _Noise(Footage):
    def __init__(self, features: FeatureSpec) -> None:
        self._steps = torch.randn(32, *features.shape)

    def __len__(self) -> int:
        return len(self._steps)

    def chunks(self, steps: range) -> Iterator[Tensor]:
        yield from self._steps[steps.start : steps.stop].split(3)


def _check(head: TemporalHead, loaded: TemporalHead) -> None:
    steps = head.context.window_steps
    mask = torch.arange(steps) < torch.tensor([steps, steps // 2, 1])[:, None]
    with seeded(0):
        features, noise = torch.randn(2, *mask.shape, *head.context.features.shape)
    features[~mask] = 0

    with torch.no_grad():
        given = features.clone(), mask.clone()
        logits = _logits(head, *given)
        require(logits.isfinite().all(), "its logits must be finite, for a window of one real step too")
        require(torch.equal(given[0], features) and torch.equal(given[1], mask), "it must not change its arguments")
        require(torch.equal(_logits(head, features, mask), logits), "it must give the same every time, in eval mode")
        padded = torch.where(mask[..., None, None], features, 100 * noise)
        require_same(_logits(head, padded, mask), logits, "steps outside the mask must not change its logits")
        alone = torch.cat([_logits(head, features[at : at + 1], mask[at : at + 1]) for at in range(len(mask))])
        require_same(alone, logits, "a window's logits must not depend on the rest of the batch")
        require_same(_logits(loaded, features, mask), logits, "it must give the same after it is saved and loaded")
        if head.reach is not None:
            _check_reach(head, head.reach)
    if head.learns_from != "labelled data":
        return
    # Training an extractor needs the gradient of the features.
    leaves = [("the features", features.requires_grad_()), *head.named_parameters()]
    with seeded(0):
        promises.require_gradients(_logits(head.train(), features, mask), leaves)


def _check_reach(head: TemporalHead, reach: int) -> None:
    def step_logits(features: Tensor) -> Tensor:
        return _logits(head, features, torch.ones(features.shape[:2], dtype=torch.bool))[:, 1:]

    span = 2 * reach + 1
    with seeded(0):
        features = torch.randn(1, 3 * span, *head.context.features.shape)
    first, middle, last = map(step_logits, features.split(span, dim=1))
    apart = torch.cat([first[:, : reach + 1], middle[:, reach, None], last[:, reach:]], dim=1)
    together = step_logits(features)[:, [*range(reach + 1), span + reach, *range(2 * span + reach, 3 * span)]]
    require_same(apart, together, f"steps beyond its reach of {reach} must not change a step's logits")


def _logits(head: TemporalHead, features: Tensor, mask: Tensor) -> Tensor:
    """The window's, then each real step's."""
    output = head(features, mask)
    return torch.cat([output.window[:, None], output.for_each_step(mask.shape[1]).masked_fill(~mask[..., None], 0)], 1)
