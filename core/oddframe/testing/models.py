"""The contract of an extractor and a head together."""

import tempfile
from pathlib import Path

import torch

from oddframe import __version__
from oddframe.api import load, open_model
from oddframe.interfaces.extractor import Extractor, FeatureReader
from oddframe.interfaces.head import TemporalHead
from oddframe.model.modules import build_extractor, build_head, weights_of
from oddframe.testing import promises
from oddframe.testing.extractors import varied_steps
from oddframe.testing.heads import as_if_trained, check_head
from oddframe.testing.promises import Options, require_same
from oddframe_registry.bundle import Bundle, write_bundle
from oddframe_registry.manifest import Manifest, TrainingData

_LABELS = ("one", "two")


def check_model(model: str | Path, settings: Options = None) -> None:
    """A recipe's head on its extractor's features, gradients through both, and a round trip through a real bundle.

    It takes what `core.load` takes, so `check_model("bilt-mobilenet", {"head.name": "mine"})` tries one pair.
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
    manifest = Manifest(
        oddframe_version=__version__,
        recipe=stored.model_dump(mode="json"),
        labels=list(_LABELS),
        thresholds=dict.fromkeys(_LABELS, 0.5),
        data=TrainingData(clips={}, groups=0, fingerprints=[]),
        metrics={},
    )
    kept = {"head": head} | ({"extractor": extractor} if extractor.stores_weights else {})
    with tempfile.TemporaryDirectory() as folder:
        write_bundle(Bundle(manifest, weights_of(torch.nn.ModuleDict(kept))), Path(folder, "model"))
        loaded = load(Path(folder, "model"), device="cpu")
    with torch.no_grad():
        same = _logits(loaded.extractor, loaded.head), _logits(extractor, head)
    require_same(*same, "the model must give the same after it is saved and loaded")
    learning.train()
    if any(weight.requires_grad for weight in learning.parameters()):
        promises.require_gradients(_logits(extractor, head), learning.named_parameters())


def _logits(extractor: Extractor, head: TemporalHead) -> torch.Tensor:
    if isinstance(extractor, FeatureReader):
        features = torch.randn(3, *extractor.features.shape, generator=torch.Generator().manual_seed(0))
    else:
        features = extractor(varied_steps(extractor))
    window = features[torch.arange(head.context.window_steps) % len(features)][None]
    output = head(window, torch.ones(window.shape[:2], dtype=torch.bool))
    return torch.cat([output.window, output.for_each_step(window.shape[1])[0]])
