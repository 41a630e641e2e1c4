import json

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from footage import scene, write_video
from oddframe import core
from oddframe.model import onnx_file as exporting
from oddframe.model.windows import Windower, score_windows
from oddframe.runtime.graphs import onnxruntime
from oddframe.types.recipe import WindowConfig
from oddframe.video.sampling import StepSampler
from street import street


def exported_scores(path, video):
    """With nothing from the model but the file."""
    session = onnxruntime.InferenceSession(path)
    sampling = core.Sampling(**json.loads(session.get_modelmeta().custom_metadata_map["sampling"]))
    sampler = StepSampler(sampling)
    steps = [step.pictures for frame in core.read_video(video) for step in sampler.push(frame)]
    steps = np.array([*steps, *(step.pictures for step in sampler.flush())])
    return session.run(["scores"], {"steps": steps})[0]


@pytest.mark.parametrize("seconds", [0.2, 0.7, 3.1])
def test_a_real_backbone_gives_the_scans_scores(mobilenet, tmp_path_factory, tmp_path, seconds):
    if not (path := tmp_path_factory.getbasetemp() / "mobilenet.onnx").exists():
        mobilenet.export(path)
        onnx.checker.check_model(path)
    video = write_video(tmp_path / "video.mp4", scene(("normal", seconds / 2), ("alarm", seconds / 2)))
    np.testing.assert_allclose(exported_scores(path, video)[:, 0], mobilenet.scan(video).scores, atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"head.name": "bi-gru", "head.projection": 8, "window.hop": 4},
        {"head.name": "linear", "labels.exclusive": True},
        {"head.name": "per-step", "window.steps": 1},
    ],
    ids=str,
)
def test_each_head_gives_the_scans_scores(oddframe, clips, recording, tmp_path, settings):
    detector = core.load("toy", settings=settings | {"training.epochs": 2})
    detector.fit(clips, out=tmp_path / "model")
    assert oddframe("export", tmp_path / "model", "--out", tmp_path / "model.onnx").exit_code == 0
    scores = detector.scan(recording).scores
    assert np.ptp(scores) > 0.01
    np.testing.assert_allclose(exported_scores(tmp_path / "model.onnx", recording)[:, 0], scores, atol=1e-5)
    assert str(tmp_path).encode() not in (tmp_path / "model.onnx").read_bytes()


def test_the_default_model_gives_the_scans_scores(tmp_path):
    detector, video = core.load("cctv-fast"), write_video(tmp_path / "street.mp4", street(9, rush_s=4))
    detector.export(tmp_path / "model.onnx")
    np.testing.assert_allclose(
        exported_scores(tmp_path / "model.onnx", video)[:, 0], detector.scan(video).scores, atol=1e-4
    )


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 40))
def test_its_windows_are_the_scans(first, second, count):
    def where(features, mask):
        """Tells each step's window apart by its first step, its length, and the step's place in it."""
        return (features[:, :, 0] + 100 * features[:, :1, 0] + 10_000 * mask.sum(1)[:, None, None]) * 1.0

    window, values = WindowConfig(steps=max(first, second), hop=min(first, second)), np.arange(count, dtype=np.float32)
    features, times_s, windower = values[:, None, None], np.zeros(count), Windower(window)
    (got,) = exporting.Windowed(lambda *given: [where(*given)], window)(torch.from_numpy(features))
    windows = [*windower.push(core.Features(features, times_s, times_s, "")), *windower.flush()]
    scanned = score_windows(windows, where, window.steps, 1)
    assert got.tolist() == np.concatenate([scores.values for scores in scanned]).tolist()


def test_what_cannot_be_exported_rightly_is_not_written(clips, tmp_path):
    detector = core.load("toy", settings={"head.name": "branching", "training.epochs": 1})
    with pytest.raises(core.NotTrainedError):
        detector.export(tmp_path / "model.onnx")
    detector.fit(clips)
    with pytest.raises(core.PluginError, match="cannot be exported"):
        detector.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_only_an_earlier_export_is_replaced_and_only_when_asked(detector, tmp_path):
    for name, overwrite in [("model.onnx", False), ("lobby.mp4", True)]:
        (tmp_path / name).write_text("mine")
        with pytest.raises(core.BundleError, match="exists"):
            detector.export(tmp_path / name, overwrite=overwrite)
        assert (tmp_path / name).read_text() == "mine"
    detector.export(tmp_path / "model.onnx", overwrite=True)
    described = {each.key: json.loads(each.value) for each in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert (described["labels"], described["thresholds"]) == (["alarm"], detector.thresholds)
