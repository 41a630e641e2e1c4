"""Each check fails on a component that breaks its promise."""

import itertools

import pytest
import torch
from toy_plugin.parts import ByName, Colour, PerStep, Quiet, Squared

from oddframe import core, testing

TURNS = itertools.cycle([1, -1])


def spoil(monkeypatch, component, method, change):
    real = getattr(component, method)
    monkeypatch.setattr(component, method, lambda self, *given: change(self, lambda *other: real(self, *other), *given))


def unsaved(module):
    return vars(module).setdefault("noise", torch.rand(()))


@pytest.mark.parametrize(
    ("change", "promise"),
    [
        (lambda self, real, steps: real(steps)[:, 0], r"must give \[N, P, D\]"),
        (lambda self, real, steps: real(steps).double(), "float32"),
        (lambda self, real, steps: real(steps) / steps.flatten(1).sum(1)[:, None, None], "for a black picture"),
        (lambda self, real, steps: real(steps.floor_divide_(2)), "must not change the steps"),
        (lambda self, real, steps: real(steps * 0), "depend on the picture"),
        (lambda self, real, steps: real(steps) + torch.rand(()), "the same every time"),
        (lambda self, real, steps: real(steps) - real(steps).mean(0), "the rest of the batch"),
        (lambda self, real, steps: real(steps) + unsaved(self), "saved and loaded"),
    ],
)
def test_extractor(monkeypatch, change, promise):
    testing.check_extractor("colour")
    spoil(monkeypatch, Colour, "forward", change)
    torch.manual_seed(0)
    with pytest.raises(AssertionError, match=promise):
        testing.check_extractor("colour")


def test_a_head_that_sees_further_than_its_reach(monkeypatch):
    monkeypatch.setattr(PerStep, "reach", 1)
    testing.check_head("per-step")
    spoil(monkeypatch, PerStep, "forward", lambda self, real, features, mask: real(features.cumsum(1), mask))
    with pytest.raises(AssertionError, match="beyond its reach"):
        testing.check_head("per-step")


@pytest.mark.parametrize(
    ("end", "promise"),
    [
        (lambda self, source, timeline: timeline.events, "take a camera"),
        (lambda self, source, timeline: source.recording.close(), "no pictures"),
        (lambda self, source, timeline: timeline and timeline.scores.max(), "could not be read"),
        (lambda self, source, timeline: source.path and source.path.write_text(""), "change the footage"),
        (lambda self, source, timeline: print(source.name), "stdout"),
    ],
)
def test_sink(monkeypatch, end, promise):
    testing.check_sink("quiet")
    monkeypatch.setattr(Quiet, "end", end)
    with pytest.raises(AssertionError, match=promise):
        testing.check_sink("quiet")


def test_a_trainable_extractor_needs_gradients(monkeypatch):
    spoil(monkeypatch, Colour, "forward", lambda self, real, steps: real(steps).detach())
    with pytest.raises(AssertionError, match="gradient"):
        testing.check_extractor("untaught")


@pytest.mark.parametrize(
    ("change", "promise"),
    [
        (lambda self, real, features, mask: real(features, torch.ones_like(mask)), "outside the mask"),
        (lambda self, real, features, mask: real(features - features[:, :1].mean(0), mask), "the rest of the batch"),
        (
            lambda self, real, features, mask: real(features / (mask.sum(1) - 1).view(-1, 1, 1, 1), mask),
            "one real step",
        ),
        (lambda self, real, features, mask: real(features.detach(), mask), "no gradient reaches the features"),
        (lambda self, real, features, mask: real(features + torch.rand(()), mask), "the same every time"),
        (lambda self, real, features, mask: real(features + unsaved(self), mask), "saved and loaded"),
    ],
)
def test_head(monkeypatch, change, promise):
    testing.check_head("gridded")
    spoil(monkeypatch, PerStep, "forward", change)
    torch.manual_seed(0)
    with pytest.raises(AssertionError, match=promise):
        testing.check_head("per-step")


@pytest.mark.parametrize(
    ("method", "change", "promise"),
    [
        ("forward", lambda self, real, output, targets: real(output, targets)[None], "one finite number"),
        ("forward", lambda self, real, output, targets: real(output, 1 - targets), "lower for right answers"),
        ("forward", lambda self, real, output, targets: real(output, targets).log(), "finite for sure, right"),
        ("forward", lambda self, real, output, targets: real(output, targets).detach(), "gradient"),
        ("draw", lambda self, real, targets, size, rng: [torch.randperm(8).numpy()], "the generator"),
    ],
)
def test_loss(monkeypatch, method, change, promise):
    testing.check_loss("squared")
    spoil(monkeypatch, Squared, method, change)
    torch.manual_seed(0)
    with pytest.raises(AssertionError, match=promise):
        testing.check_loss("squared")


@pytest.mark.parametrize(
    ("change", "promise"),
    [
        (lambda self, real, root: real(root), "for an empty folder"),
        (lambda self, real, root: 2 * real(root), "twice"),
        (lambda self, real, root: [core.Record(root / "absent.mp4", "normal")], "does not exist"),
        (lambda self, real, root: real(root)[:: next(TURNS)], "in one order"),
        (
            lambda self, real, root: [core.Record(root, "a", (), "yard", side) for side in ("train", "test")],
            "one split",
        ),
    ],
)
def test_dataset(monkeypatch, clips, change, promise):
    spoil(monkeypatch, ByName, "records", change)
    with pytest.raises(AssertionError, match=promise):
        testing.check_dataset("by-name", clips)


def test_a_model_whose_extractor_says_that_it_need_not_be_stored(monkeypatch):
    testing.check_model("toy")
    monkeypatch.setattr(Colour, "stores_weights", False)
    with pytest.raises(AssertionError, match="saved and loaded"):
        testing.check_model("toy", {"extractor.name": "untaught"})
