import tracemalloc

import numpy as np
import pytest
import torch
from toy_plugin.parts import Untaught

from footage import scene, write_video
from oddframe import core
from oddframe.training.learner import augment
from oddframe.types.recipe import AugmentConfig

UNTAUGHT = {"extractor.name": "untaught", "head.name": "per-step", "training.learning_rate": 0.03}


def untaught(**settings):
    return core.load("toy", settings=UNTAUGHT | settings, device="cpu")


def test_the_extractor_learns_and_its_bundle_scans_as_training_scored(clips, recording, tmp_path):
    report = untaught().fit(clips, out=tmp_path / "model")
    assert report.validation.figures["video_auc"] == 1
    loaded = core.load(tmp_path / "model", device="cpu")
    video = report.validation.videos[0]
    assert loaded.scan(video.source).scores == pytest.approx(video.steps.values[:, 0], abs=1e-5)
    assert [(event.start_s, event.end_s) for event in loaded.scan(recording).events] == [pytest.approx((8, 12))]


def test_random_weights_are_never_frozen(clips):
    with pytest.raises(core.ConfigError, match="only random weights"):
        untaught(**{"training.end_to_end": False}).fit(clips)


def test_a_trained_extractor_can_take_a_new_head_and_remembers_what_it_saw(clips, tmp_path):
    (first := untaught()).fit(clips, out=tmp_path / "model")
    settings = {"head.name": "linear", "training.end_to_end": False, "training.test": 0.2}
    second = core.load(tmp_path / "model", settings=settings, device="cpu")
    assert second.fit(clips).test.seen_in_training == 4
    assert torch.equal(second.extractor.project.weight, first.extractor.project.weight)


def test_fine_tuning_keeps_weights_that_a_bundle_would_otherwise_leave_out(clips, tmp_path, monkeypatch):
    monkeypatch.setattr(Untaught, "stores_weights", False)
    untaught().fit(clips, out=tmp_path / "model")
    assert core.load(tmp_path / "model", device="cpu").extractor.project.weight.any()


def test_an_interrupted_run_resumes_to_the_same_extractor(clips):
    def interrupt(stage, done):
        if stage == "training" and done > 0.55:
            raise KeyboardInterrupt

    whole, resumed = (untaught(**{"training.schedule": "cosine", "training.keep": "last"}) for _ in range(2))
    whole.fit(clips)
    with pytest.raises(KeyboardInterrupt):
        resumed.fit(clips, progress=interrupt)
    resumed.fit(clips)
    assert torch.equal(resumed.extractor.project.weight, whole.extractor.project.weight)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_mixed_precision_runs_the_extractor_in_16_bits(clips, monkeypatch, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    seen, forward = set(), Untaught.forward

    def watched(self, steps):
        features = forward(self, steps)
        seen.add((self.training, features.element_size()))
        return features

    monkeypatch.setattr(Untaught, "forward", watched)
    settings = UNTAUGHT | ({"training.mixed_precision": True} if device == "cpu" else {})
    assert core.load("toy", settings=settings, device=device).fit(clips).validation.figures["video_auc"] == 1
    assert seen == {(True, 2), (False, 4)}


@pytest.mark.parametrize("loss", ["focal", "top-k"])
def test_memory_does_not_follow_a_videos_length(tmp_path, monkeypatch, loss):
    build = Untaught.__init__

    def larger(self, config):
        build(self, config)
        self.sampling = self.sampling.model_copy(update={"width": 256, "height": 256})

    monkeypatch.setattr(Untaught, "__init__", larger)
    peaks = []
    for seconds in (10, 10, 100):  # the first run also pays for imports
        labelled = enumerate(["normal", "alarm"] * 2)
        paths = {
            write_video(tmp_path / f"{at}.mp4", scene((name, seconds), fps=2, seed=at), fps=2): name
            for at, name in labelled
        }
        detector = untaught(**{"training.epochs": 1, "loss.name": loss, "augment.crop": 1, "augment.colour": 0})
        tracemalloc.start()
        detector.fit([core.Record(path, name) for path, name in paths.items()])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 20e6  # one long video's pixels are 98 MB


def test_augmenting_changes_a_window_but_adds_no_motion():
    picture = torch.randint(0, 256, (24, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    still, rng = picture.expand(2, 4, -1, -1, -1), np.random.default_rng(0)
    for config in (AugmentConfig(), AugmentConfig(crop=1, flip=False), AugmentConfig(flip=False, colour=0)):
        changed = augment(still, config, rng)
        assert (changed.shape, changed.dtype) == (still.shape, torch.uint8)
        assert not torch.equal(changed, still)
        assert (changed == changed[0, 0]).all()
    assert torch.equal(augment(still, AugmentConfig(crop=1, flip=False, colour=0), rng), still)


def test_branch_fusion_net_trains_saves_and_scans(clips, recording, tmp_path):
    small = {"extractor.size": 32, "extractor.frames": 4, "extractor.fps": 5, "extractor.branches": 2}
    detector = core.load("branch-fusion-csam", settings=small | {"training.epochs": 4}, device="cpu")
    with pytest.raises(core.NotTrainedError):
        detector.scan(recording)
    assert detector.fit(clips, out=tmp_path / "model").validation.figures["video_auc"] == 1
    scores = core.load(tmp_path / "model", device="cpu").scan(recording).scores
    assert scores[11:14].min() > scores[:8].max()


def test_a_trained_extractor_keeps_its_weights_at_another_rate(clips, tmp_path):
    (first := untaught()).fit(clips, out=tmp_path / "model")
    slower = core.load(tmp_path / "model", settings={"extractor.fps": 4}, device="cpu")
    assert not slower.trained
    assert torch.equal(slower.extractor.project.weight, first.extractor.project.weight)


def test_a_run_that_could_not_save_is_not_trained_twice(clips, tmp_path):
    detector, reports = untaught(), []
    with pytest.raises(core.BundleError):
        detector.fit(clips, out=tmp_path / "model", progress=lambda *_: (tmp_path / "model").touch())
    detector.fit(clips, out=tmp_path / "other", progress=lambda *report: reports.append(report))
    assert [done for stage, done in reports if stage == "training"] == [1]


def test_a_batch_too_small_for_batchnorm_names_the_setting(clips):
    tiny = {"extractor.size": 32, "extractor.frames": 4, "extractor.branches": 1, "window.steps": 1}
    with pytest.raises(core.ConfigError, match=r"training\.batch_size"):
        core.load("branch-fusion", settings=tiny | {"training.batch_size": 1}, device="cpu").fit(clips)
