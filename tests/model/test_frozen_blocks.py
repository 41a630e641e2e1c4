import pytest
import torch
from toy_plugin.parts import Colour, LastBlock

from oddframe import core, testing

SETTINGS = {"head.name": "per-step", "training.epochs": 2, "training.end_to_end": True, "training.keep": "last"}


@pytest.mark.parametrize("pretrained", [False, True])
def test_training_changes_only_what_the_extractor_left_free(clips, tmp_path, monkeypatch, pretrained):
    monkeypatch.setattr(LastBlock, "pretrained", pretrained)
    detector = core.load("toy", settings=SETTINGS | {"extractor.name": "last-block"}, device="cpu")
    for _ in range(2):  # the second time from a bundle's weights
        before = detector.extractor.state_dict()
        detector.fit(clips, out=tmp_path / "model", overwrite=True)
        detector = core.load(tmp_path / "model", device="cpu")
        after = detector.extractor.state_dict()
        changed = {name for name in before if not torch.equal(before[name], after[name])}
        assert changed == {name for name in before if name.startswith("project.1.")}


def test_a_programs_copy_is_frozen_where_the_extractor_is():
    first, last = core.load("toy", settings={"extractor.name": "last-block"}, device="cpu").extractor.project
    assert [{weight.requires_grad for weight in block.parameters()} for block in (first, last)] == [{False}, {True}]


def test_an_extractor_that_freezes_everything_is_remarked_on(clips, monkeypatch, caplog):
    def frozen(self, config, build=Colour.__init__):
        build(self, config)
        self.requires_grad_(False)

    monkeypatch.setattr(Colour, "__init__", frozen)
    core.load("toy", settings=SETTINGS, device="cpu").fit(clips)
    assert "freezes all its weights" in caplog.text


def test_a_frozen_block_may_run_with_no_gradient(monkeypatch):
    def forward(self, steps):
        with torch.no_grad():
            early = self.project[0](steps.float().mean(dim=(1, 2, 3)) / 64 - 2)
        return self.project[1](early)[:, None]

    monkeypatch.setattr(LastBlock, "forward", forward)
    testing.check_extractor("last-block")
    testing.check_model("toy", {"extractor.name": "last-block"})
