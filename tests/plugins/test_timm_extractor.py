"""The real Hub client reads a cache that the tests fill with random weights, so no large model is downloaded."""

import huggingface_hub.constants
import pytest
import safetensors.torch
import timm
import torch

from oddframe import core
from oddframe.runtime.graphs import Graph
from oddframe_plugins.backbones import timm_extractor
from oddframe_plugins.backbones.timm_extractor import TimmExtractor

COMMIT = "c0" * 20
SMALL = "test_resnet.r160_in1k"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(timm_extractor, "PINS", {})
    published = []

    def publish(name, change=lambda network: None):
        network, repo = timm.create_model(name).eval(), tmp_path / f"models--timm--{name}"
        change(network)
        published.append(repo / "snapshots" / COMMIT / "model.safetensors")
        published[-1].parent.mkdir(parents=True, exist_ok=True)
        safetensors.torch.save_file(network.state_dict(), published[-1])
        (repo / "refs").mkdir(exist_ok=True)
        (repo / "refs" / "main").write_text(COMMIT)
        return network

    yield publish
    for path in published:
        path.unlink(missing_ok=True)


def extractor(**options):
    return TimmExtractor(TimmExtractor.Config(**options))


@pytest.mark.parametrize(
    ("name", "backbone", "dim"),
    [
        ("bilt-vit", "vit_base_patch16_224.augreg2_in21k_ft_in1k", 768),
        ("bilt-densenet", "densenet121.ra_in1k", 1024),
        ("bilt-convnext-tiny", "convnext_tiny.fb_in22k_ft_in1k", 768),
        ("bilt-convnext-large", "convnext_large.fb_in22k_ft_in1k", 1536),
    ],
)
def test_each_named_model_builds_its_backbone_and_without_its_own_waits_for_training(publish, name, backbone, dim):
    network = publish(backbone)
    detector = core.load(name, settings={"extractor.pin": None}, device="cpu")
    steps = torch.randint(0, 256, (1, 1, 224, 224, 3), dtype=torch.uint8)
    mean, std = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    with torch.no_grad():
        pictures = ((steps[:, 0] / 255 - mean) / std).permute(0, 3, 1, 2)
        expected = network.forward_head(network.forward_features(pictures), pre_logits=True)
        torch.testing.assert_close(detector.extractor(steps), expected.view(1, 1, dim), atol=1e-3, rtol=1e-3)
    assert not detector.trained


@pytest.mark.parametrize("name", [SMALL, "test_vit.r160_in1k", "test_convnext.r160_in1k"])
def test_any_timm_model_trains_at_any_size_and_is_pinned_not_copied(publish, name, clips, tmp_path):
    publish(name)
    settings = {"extractor.model": name, "extractor.size": 64, "training.epochs": 1}
    detector = core.load("bilt-mobilenet", settings=settings, device="cpu")
    detector.fit(clips)
    detector.save(tmp_path / "model")
    assert isinstance(detector._extractor.encoder.run, Graph)
    pin = core.load(tmp_path / "model").recipe.extractor.options["pin"]
    assert (pin["repo"], pin["commit"], len(pin["sha256"])) == (f"timm/{name}", COMMIT, 64)
    assert all(key.startswith("head.") for key in safetensors.torch.load_file(tmp_path / "model/weights.safetensors"))


def test_a_backbone_that_cannot_be_downloaded_is_an_error(publish):
    with pytest.raises(core.DownloadError, match="timm/convnext_large"):
        core.load("bilt-convnext-large")


def test_weights_that_changed_since_they_were_pinned_are_refused(publish):
    publish(SMALL)
    pin = extractor(model=SMALL).config.pin
    publish(SMALL)
    with pytest.raises(core.DownloadError, match="checksum"):
        extractor(model=SMALL, pin=pin)


def test_a_users_own_weights_are_used_and_the_name_gets_its_tag(publish, tmp_path):
    mine = publish(SMALL)
    (tmp_path / f"models--timm--{SMALL}").rename(tmp_path / "models--me--mine")
    built = extractor(model="test_resnet", pin={"repo": "me/mine"})
    assert torch.equal(built.network.conv1[0].weight, mine.conv1[0].weight)
    assert (built.config.model, built.features.space) == (SMALL, "me/mine")


def test_int8_is_the_default_only_for_the_weights_and_the_size_that_were_measured(publish, monkeypatch):
    publish(SMALL)
    unmeasured = extractor(model=SMALL)
    monkeypatch.setattr(timm_extractor, "GOOD_IN_INT8", {unmeasured.config.pin.sha256})
    built = [unmeasured, extractor(model=SMALL), extractor(model=SMALL, size=64)]
    assert ["int8" in each.precisions for each in built] == [False, True, False]


def test_weights_that_would_make_denormals_are_zeroed(publish):
    publish(SMALL, lambda network: network.bn1.bias.data.fill_(1e-30))
    assert not extractor(model=SMALL).network.bn1.bias.any()


@pytest.mark.parametrize("name", ["resnet81", "resnet18.no_such_tag", "hf-hub:timm/resnet18.a1_in1k", "local-dir:."])
def test_an_unknown_timm_name(publish, name):
    with pytest.raises(core.ConfigError, match="timm has no pretrained model"):
        extractor(model=name)
