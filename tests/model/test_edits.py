"""Metrics and thresholds belong to the weights that they were measured on."""

import json

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from oddframe import core

DEFAULT = {"alarm": 0.5}


def load_state_dict(head):
    head.load_state_dict(
        {name: -values if "classifier" in name else values for name, values in head.state_dict().items()}
    )


def through_numpy(head):
    head.classifier.bias.detach().numpy()[:] += 3


def optimizer_step(head):
    features = torch.ones(2, head.context.window_steps, *head.context.features.shape)
    head.train()(features, torch.ones(features.shape[:2], dtype=torch.bool)).window.sum().backward()
    torch.optim.SGD(head.parameters(), lr=0.1).step()


def replaced_layer(head):
    head.classifier = nn.Linear(head.classifier.in_features, head.classifier.out_features)


@pytest.fixture
def calibrated(detector, clips):
    detector.calibrate(clips / "normal", false_alarms_per_day=1)
    assert set(detector.metrics) == {"validation", "calibration"}
    assert detector.thresholds != DEFAULT
    return detector


@pytest.mark.parametrize("edit", [load_state_dict, through_numpy, optimizer_step, replaced_layer])
def test_new_weights_are_scanned_and_saved_without_the_old_metrics(calibrated, recording, tmp_path, edit):
    before = calibrated.scan(recording).scores
    edit(calibrated.head)
    calibrated.save(tmp_path / "model")
    saved = core.load(tmp_path / "model", device="cpu")
    assert (saved.metrics, saved.thresholds) == (calibrated.metrics, calibrated.thresholds) == ({}, DEFAULT)
    card = (tmp_path / "model" / "README.md").read_text()
    assert "has not been measured since" in card
    assert "video_auc" not in card
    timeline, expected = calibrated.scan(recording), saved.scan(recording, threshold=0.5)
    assert (timeline.events, timeline.scores.tolist()) == (expected.events, expected.scores.tolist())
    assert not np.allclose(timeline.scores, before, atol=1e-3)


def test_a_push_has_no_old_metrics(hub, calibrated):
    load_state_dict(calibrated.head)
    pushed = core.load(calibrated.push_to_hub("ada/alarms"))
    assert (pushed.metrics, pushed.thresholds) == ({}, DEFAULT)


def test_an_exported_graph_has_no_old_threshold(calibrated, tmp_path):
    load_state_dict(calibrated.head)
    calibrated.export(tmp_path / "model.onnx")
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert json.loads(metadata["thresholds"]) == DEFAULT


def test_the_same_weights_keep_their_metrics_in_any_mode_or_type(detector):
    before = detector.metrics, detector.thresholds
    load_state_dict(detector.head)
    assert not detector.metrics
    load_state_dict(detector.head)
    detector.head.train().double()
    assert (detector.metrics, detector.thresholds) == before


def test_a_calibration_of_new_weights_holds_until_they_change_again(detector, clips):
    head = detector.head
    through_numpy(head)
    threshold = detector.calibrate(clips / "normal", false_alarms_per_day=1).threshold
    assert (list(detector.metrics), detector.thresholds) == (["calibration"], {"alarm": threshold})
    through_numpy(head)
    assert (detector.metrics, detector.thresholds) == ({}, DEFAULT)


def test_training_measures_its_new_head(detector, clips):
    load_state_dict(detector.head)
    report = detector.fit(clips)
    assert detector.metrics == {"validation": report.validation.figures}


def test_a_scan_that_has_begun_keeps_its_weights(detector, recording):
    head, before = detector.head, detector.scan(recording)
    timelines = detector.scan_all(recording)
    load_state_dict(head)
    assert [timeline.events for timeline in timelines] == [before.events]


@pytest.mark.parametrize("layer", [nn.Identity(), nn.Linear(3, 1)])
def test_layers_that_the_recipe_would_not_rebuild_are_refused(detector, recording, tmp_path, layer):
    detector.head.classifier = layer
    for use in (lambda: detector.scan(recording), lambda: detector.save(tmp_path / "model")):
        with pytest.raises(core.ConfigError, match="now has classifier"):
            use()
    assert not (tmp_path / "model").exists()


def test_the_extractor_that_is_saved_is_the_one_that_was_measured(detector, toy_model, tmp_path, caplog):
    extractor = detector.extractor
    detector.save(tmp_path / "before")
    assert not caplog.text
    extractor.project.weight.zero_()
    detector.save(tmp_path / "after")
    assert "is a copy" in caplog.text
    assert (tmp_path / "after" / "weights.safetensors").read_bytes() == (toy_model / "weights.safetensors").read_bytes()


def test_settings_drop_the_metrics_that_they_change(toy_model):
    assert core.load(toy_model, settings={"window.hop": 3}).metrics == {}
    kept = core.load(toy_model, settings={"events.min_s": 60}).metrics["validation"]
    assert "video_auc" in kept
    assert "false_alarms_per_hour" not in kept
    assert "false_alarms_per_hour" in core.load(toy_model, settings={"training.seed": 3}).metrics["validation"]
