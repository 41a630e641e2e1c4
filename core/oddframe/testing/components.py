"""The contracts of an extractor, a head, the two together, a loss and a data set."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from oddframe.api import load, open_model
from oddframe.interfaces.dataset import Record
from oddframe.interfaces.extractor import Extractor, FeatureReader
from oddframe.interfaces.head import Footage, HeadOutput, TemporalHead, Trainer
from oddframe.interfaces.loss import BagLoss, Bags, Loss
from oddframe.model.modules import build_extractor, build_head, build_loss, configured, seeded, weights_of
from oddframe.testing import promises
from oddframe.testing.promises import Options, require, require_same
from oddframe.training.fitting import new_manifest
from oddframe.types.errors import DataError
from oddframe.types.features import FeatureSpec
from oddframe.types.labels import Labels
from oddframe.types.recipe import Part
from oddframe_registry.bundle import Bundle, write_bundle
from oddframe_registry.manifest import TrainingData


def check_extractor(name: str, options: Options = None) -> None:
    """Shapes, determinism, independence of the batch, gradients, and a round trip through a bundle's weights."""
    recipe = promises.recipe_with("extractor", name, options)
    extractor = build_extractor(recipe, None, frozen=False)
    if not extractor.pretrained:
        promises.disturb(extractor)
    weights = promises.stored_weights(extractor) if extractor.stores_weights else {}
    loaded = build_extractor(promises.as_stored(recipe, "extractor", extractor), weights)
    require(loaded.features == extractor.features, "its `features` must be the same when it is loaded again")
    if isinstance(extractor, FeatureReader):
        return  # it takes no pixels
    require(loaded.sampling == extractor.sampling, "its `sampling` must be the same when it is loaded again")

    steps = varied_steps(extractor)
    with torch.no_grad():
        features, shape = extractor(steps), (len(steps), *extractor.features.shape)
        require(features.shape == shape, f"it must give [N, P, D], here {list(shape)}, not {list(features.shape)}")
        require(features.dtype == torch.float32, f"it must give float32, not {features.dtype}")
        require(features.isfinite().all(), "its features must be finite, for a black picture too")
        require(torch.equal(steps, varied_steps(extractor)), "it must not change the steps that it is given")
        require(not torch.equal(features[0], features[-1]), "its features must depend on the picture")
        require(torch.equal(extractor(steps), features), "it must give the same every time, in eval mode")
        require_same(extractor(steps[1:2]), features[1:2], "a step's features must not depend on the rest of the batch")
        require_same(loaded(steps), features, "it must give the same after its weights are saved and loaded")
    if not extractor.pretrained:
        promises.require_gradients(extractor.train()(steps), extractor.named_parameters())


def varied_steps(extractor: Extractor) -> torch.Tensor:
    """A bright pattern, a dim one and black. The left third of each moves down."""
    frames, height, width, colours = extractor.sampling.step_shape
    coarse = torch.rand(3, colours, height // 8 + 2, width // 8 + 2, generator=torch.Generator().manual_seed(0))
    pictures = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear").permute(0, 2, 3, 1)
    steps = pictures[:, None].repeat(1, frames, 1, 1, 1)
    for frame in range(frames):
        steps[:, frame, :, : width // 3] = pictures[:, :, : width // 3].roll(frame, dims=1)
    return (steps * torch.tensor([255, 85, 0]).view(-1, 1, 1, 1, 1)).to(torch.uint8)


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
            _check_head(head, build_head(stored, spec, labels, promises.stored_weights(head)))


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


def _check_head(head: TemporalHead, loaded: TemporalHead) -> None:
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
            _check_receptive_field(head, head.reach)
    if head.learns_from != "labelled data":
        return
    # Training an extractor needs the gradient of the features.
    leaves = [("the features", features.requires_grad_()), *head.named_parameters()]
    with seeded(0):
        promises.require_gradients(_logits(head.train(), features, mask), leaves)


def _check_receptive_field(head: TemporalHead, reach: int) -> None:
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


_LABELS = ("one", "two")


def check_model(model: str | Path, settings: Options = None) -> None:
    """A recipe's head on its extractor's features, gradients through both, and a round trip through a real bundle.

    It takes what `core.load` takes, so `check_model(MODEL, {"head.name": "mine"})` tries one pair.
    """
    recipe = open_model(model, settings=settings, device="cpu").recipe
    extractor = build_extractor(recipe, None, frozen=False)
    check_head(recipe.head.name, recipe.head.options, features=extractor.features)
    head = build_head(recipe, extractor.features, _LABELS, None)
    learning = torch.nn.ModuleDict({"head": head} | ({} if extractor.pretrained else {"extractor": extractor}))
    as_if_trained(head)
    if not extractor.pretrained:
        promises.disturb(extractor)

    stored = promises.as_stored(promises.as_stored(recipe, "extractor", extractor), "head", head)
    manifest = new_manifest(stored, Labels(_LABELS), TrainingData(clips={}, groups=0, fingerprints=[]))
    kept = {"head": head} | ({"extractor": extractor} if extractor.stores_weights else {})
    with tempfile.TemporaryDirectory() as folder:
        write_bundle(Bundle(manifest, weights_of(torch.nn.ModuleDict(kept))), Path(folder, "model"))
        loaded = load(Path(folder, "model"), device="cpu")
    with torch.no_grad():
        same = _model_logits(loaded.extractor, loaded.head), _model_logits(extractor, head)
    require_same(*same, "the model must give the same after it is saved and loaded")
    learning.train()
    if any(weight.requires_grad for weight in learning.parameters()):
        promises.require_gradients(_model_logits(extractor, head), learning.named_parameters())


def _model_logits(extractor: Extractor, head: TemporalHead) -> torch.Tensor:
    if isinstance(extractor, FeatureReader):
        features = torch.randn(3, *extractor.features.shape, generator=torch.Generator().manual_seed(0))
    else:
        features = extractor(varied_steps(extractor))
    window = features[torch.arange(head.context.window_steps) % len(features)][None]
    output = head(window, torch.ones(window.shape[:2], dtype=torch.bool))
    return torch.cat([output.window, output.for_each_step(window.shape[1])[0]])


_BAG_STEPS = 6


def check_loss(name: str, options: Options = None) -> None:
    """A finite scalar that prefers right answers; its gradients, masks, determinism, batches and stored options."""
    recipe = promises.recipe_with("loss", name, options)
    for labels in [Labels(("one",)), Labels(("one", "two")), Labels(("one", "two"), exclusive=True)]:
        loss = build_loss(recipe, labels)
        targets = torch.zeros(8, len(labels.names))
        targets[::2] = torch.eye(len(labels.names)).repeat(4, 1)[:4]  # pairs of an incident and a normal clip
        _check_loss_values(loss, build_loss(promises.as_stored(recipe, "loss", loss), labels), targets)
        _check_batches(loss, targets.numpy())


def _check_loss_values(loss: Loss, loaded: Loss, targets: Tensor) -> None:
    real = torch.arange(_BAG_STEPS) < torch.arange(len(targets))[:, None] % _BAG_STEPS + 1

    def of(logits: Tensor, by: Loss = loss) -> Tensor:
        bags = Bags(logits, real, real & (torch.arange(_BAG_STEPS) > 0))
        value: Tensor = by(bags if isinstance(by, BagLoss) else HeadOutput(logits.mean(dim=1), logits), targets)
        return value

    with seeded(0):
        logits = torch.randn(len(targets), _BAG_STEPS, targets.shape[1], requires_grad=True)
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


def check_dataset(name: str, root: str | Path, options: Options = None) -> None:
    """On a sample in its layout: records of sources that exist, the same every time; and an error for no sample."""
    component, config = configured("dataset", Part(name=name, **(options or {})))
    records = list(component(config).records(Path(root)))
    require(records, f"it lists nothing in {root}")
    require(all(isinstance(record, Record) for record in records), "it must give core.Record objects")
    require(list(component(config).records(Path(root))) == records, "it must list the same, in one order, every time")
    require(len(set(records)) == len(records), "it must not list a record twice")
    splits: dict[str, str] = {}
    for record in records:
        require(record.source.exists(), f"it lists {record.source}, which does not exist")
        require(isinstance(record.label, str) and record.label.strip(), f"{record.source} must have a label, as text")
        if record.split and record.group is not None:
            splits.setdefault(record.group, record.split)
            require(splits[record.group] == record.split, f'the group "{record.group}" must be in only one split')
    with tempfile.TemporaryDirectory() as empty:
        try:
            list(component(config).records(Path(empty)))
        except DataError, OSError:  # `train` reports either
            return
    raise AssertionError("for an empty folder it must raise core.DataError, saying what layout it expects")
