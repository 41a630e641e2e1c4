from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score
from torch.optim.optimizer import register_optimizer_step_pre_hook
from toy_plugin.parts import Squared

from footage import scene, write_video
from oddframe import core
from oddframe.data.normal_footage import read_with_normal
from oddframe.evaluation.protocol import targets_of
from oddframe.training.loop import learning_rate, validation_metric
from oddframe.types.recipe import TrainingConfig


def trained(data, progress=lambda stage, done: None, **settings):
    detector = core.load("toy", settings=settings, device="cpu")
    return detector, detector.fit(data, progress=progress)


def weights(detector):
    return torch.cat([tensor.flatten() for tensor in detector.head.state_dict().values()])


def test_a_seed_decides_the_model_and_leaves_the_programs_randomness_alone(clips, toy_model):
    state = torch.get_rng_state()
    assert torch.equal(weights(trained(clips)[0]), weights(core.load(toy_model, device="cpu")))
    assert not torch.equal(
        weights(trained(clips, **{"training.seed": 1})[0]), weights(core.load(toy_model, device="cpu"))
    )
    assert torch.equal(state, torch.get_rng_state())


def test_an_interrupted_run_resumes_to_the_same_weights(clips, toy_model, empty_cache):
    def interrupt(stage, done):
        if stage == "training" and done > 0.55:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(clips, interrupt)
    shares = []
    detector, _ = trained(clips, lambda stage, done: stage == "training" and shares.append(done))
    assert shares[0] > 0.5
    assert torch.equal(weights(detector), weights(core.load(toy_model, device="cpu")))
    assert not list(empty_cache.glob("runs/*"))


def test_the_test_split_has_no_say_in_the_model(clips):
    records = [core.Record(path, path.parent.name) for path in core.find_videos(clips)]
    kept, held = records[2:-2], records[:2] + records[-2:]
    results = []
    for labels in (["alarm", "alarm", "normal", "normal"], ["normal", "normal", "alarm", "alarm"]):
        test = [core.Record(record.source, label, split="test") for record, label in zip(held, labels, strict=True)]
        results.append(trained(kept + test))
    (right, right_report), (wrong, wrong_report) = results
    assert [report.test.figures["video_auc"] for report in (right_report, wrong_report)] == [1, 0]
    assert torch.equal(weights(right), weights(wrong))
    assert right.thresholds == wrong.thresholds


def test_the_best_epoch_is_kept_and_patience_ends_the_run(clips):
    rng = np.random.default_rng(0)
    noise = [core.Record(path, rng.choice(["normal", "alarm"])) for path in core.find_videos(clips)]
    detector, report = trained(noise, **{"training.epochs": 50, "training.patience": 3})
    assert report.epochs == report.best_epoch + 3 < 50
    stopped, _ = trained(noise, **{"training.epochs": report.best_epoch})
    assert torch.equal(weights(detector), weights(stopped))


def test_several_kinds_of_incident(my_clips, tmp_path):
    for index in range(10):
        write_video(my_clips / "Flood" / f"{index}.mp4", scene(("flood", 1), seed=index))
    detector, report = trained(my_clips, **{"training.epochs": 15})
    assert report.validation.confusion_matrix == [[2, 0, 0], [0, 2, 0], [0, 0, 2]]
    path = write_video(tmp_path / "a.mp4", scene(("flood", 3), ("normal", 3), ("alarm", 3)))
    assert [event.label for event in detector.scan(path).events] == ["flood", "alarm"]


def test_times_mark_the_incident_and_the_rest_is_normal(tmp_path, recording):
    parts = ("normal", 3), ("alarm", 2), ("normal", 3)
    paths = [write_video(tmp_path / f"{index}.mp4", scene(*parts, seed=index)) for index in range(5)]
    detector, report = trained([core.Record(path, "alarm", ((3, 5),)) for path in paths])
    assert report.validation.figures["frame_auc"] > 0.9
    assert report.validation.videos[0].truth == [(0, 3, "normal"), (3, 5, "alarm"), (5, 8, "normal")]
    assert len(detector.scan(recording).events) == 1


def test_the_split_does_not_depend_on_the_model(tmp_path):
    parts = ("normal", 1.4), ("alarm", 1), ("normal", 0.4)
    paths = [write_video(tmp_path / f"{index}.mp4", scene(*parts, seed=index)) for index in range(8)]
    records = [core.Record(str(path), "alarm", [[1.4, 2.4]]) for path in paths]
    reports = [
        trained(records, **{"training.epochs": 1, **settings})[1]
        for settings in ({}, {"window.steps": 20}, {"extractor.fps": 2.5})
    ]
    assert len({str(report.splits) for report in reports}) == 1


def test_a_run_that_could_not_save_is_not_lost(clips, tmp_path, empty_cache):
    def block(stage, done):
        (tmp_path / "model").touch()

    with pytest.raises(core.BundleError):
        core.load("toy").fit(clips, out=tmp_path / "model", progress=block)
    stages = []
    core.load("toy").fit(clips, out=tmp_path / "other", progress=lambda *report: stages.append(report))
    assert [done for stage, done in stages if stage == "training"] == [1]


def test_a_losss_own_weights_are_trained(clips, monkeypatch):
    scale, forward = torch.nn.Parameter(torch.ones(())), Squared.forward
    monkeypatch.setattr(Squared, "forward", lambda self, *given: self.scale * forward(self, *given))
    build = Squared.__init__
    monkeypatch.setattr(Squared, "__init__", lambda self, *given: build(self, *given) or setattr(self, "scale", scale))
    trained(clips, **{"loss.name": "squared", "training.weight_decay": 0})
    assert scale < 1


def test_one_video_under_two_labels_is_pointed_out(my_clips, caplog):
    (my_clips / "normal" / "copy.mp4").write_bytes((my_clips / "alarm" / "alarm-1.mp4").read_bytes())
    trained(my_clips, **{"training.epochs": 1})
    assert "copy.mp4 (normal) are the same video" in caplog.text


def test_a_few_clips_still_give_several_updates_an_epoch(clips):
    reports = []
    trained(clips, lambda *report: reports.append(report), **{"training.batch_size": 32, "training.epochs": 1})
    assert [done for stage, done in reports if stage == "training"] == [0.25, 0.5, 0.75, 1, 1]


def test_a_third_partys_loss_and_data_set(clips):
    _, report = trained(f"by-name:{clips}", **{"loss.name": "squared"})
    assert report.validation.figures["video_auc"] == 1


def test_an_unreadable_video_is_left_out_and_reported(my_clips):
    (my_clips / "alarm" / "bad.mp4").write_text("not a video")
    detector, report = trained(my_clips)
    assert detector.trained
    assert list(report.failed) == [str(my_clips / "alarm" / "bad.mp4")]


def test_data_with_no_normal_class_says_what_to_rename(my_clips):
    (my_clips / "normal").rename(my_clips / "noFight")
    with pytest.raises(core.DataError, match=r'class called "normal".*alarm, nofight'):
        trained(my_clips)


def test_rare_incidents_are_drawn_as_often_as_normal_footage():
    targets = np.array([[0]] * 95 + [[1]] * 5, np.float32)
    batches = list(Squared(None, core.Labels(("alarm",))).draw(targets, 8, np.random.default_rng(0)))
    assert targets[np.concatenate(batches)].mean() == 0.5
    assert max(map(len, batches)) == 8


def test_the_last_epoch_and_a_fixed_threshold_can_be_asked_for(clips):
    settings = {"training.keep": "last", "training.threshold": 0.25, "training.patience": 1, "training.epochs": 4}
    detector, report = trained(clips, **settings)
    assert (report.epochs, report.best_epoch, detector.thresholds) == (4, 4, {"alarm": 0.25})


def test_the_optimizer_holds_only_the_weights_that_are_trained(clips):
    held = set()
    detector = core.load("toy", settings={"extractor.name": "last-block", "training.epochs": 1}, device="cpu")
    with register_optimizer_step_pre_hook(lambda optimizer, *_: held.update(optimizer.param_groups[0]["params"])):
        detector.fit(clips)
    assert {weight.requires_grad for weight in held} == {True}


def test_epochs_are_judged_by_auc_and_then_by_log_loss():
    rng, names = np.random.default_rng(0), ("alarm", "flood")
    clips = [SimpleNamespace(label=label) for label in rng.choice(["normal", *names], 40)]
    truth, scores = targets_of(clips, names), rng.random((40, 2), np.float32).round(1)
    metric = validation_metric(core.Labels(names), truth, scores)
    assert metric == pytest.approx((roc_auc_score(truth, scores), -log_loss(truth.ravel(), scores.ravel())), rel=1e-5)


def test_a_head_trains_on_cached_features_with_no_slow_import(toy_model, clips, python):
    core.load(toy_model, device="cpu").evaluate(clips)
    script = f"""if True:
        import sys
        from oddframe.api import open_model
        detector = open_model({str(toy_model)!r}, settings={{"training.epochs": 1}}, device="cpu")
        detector.fit({str(clips)!r})
        print("module" in vars(detector._extractor))
        print(*{{"sklearn", "matplotlib", "torchvision"}} & set(sys.modules))
    """
    assert python("-c", script).split() == ["False"]


def test_a_list_is_told_from_footage_alike_for_every_model(clips, tmp_path):
    video, listed = clips / "normal" / "normal-0.mp4", tmp_path / "labels.list"
    listed.write_text(f"path,label\n{video},normal\n")
    extractor = core.load("toy")._extractor
    for data in (listed, video):
        assert read_with_normal(data, extractor, "odd") == [core.Record(video, "normal")]
    with pytest.raises(core.DataError, match="is one video, with no label"):
        trained(video)


def test_the_cosine_schedule_warms_up_and_falls_to_nothing():
    config = TrainingConfig(schedule="cosine", epochs=20, learning_rate=2)
    assert [learning_rate(config, done) for done in (1, 2, 11, 20)] == pytest.approx([1, 2, 1, 0])


def test_a_copy_of_a_test_video_is_kept_out_of_training_aloud(my_clips, caplog):
    original = my_clips / "alarm" / "alarm-1.mp4"
    records = [core.Record(path, path.parent.name, split="train") for path in core.find_videos(my_clips)]
    (copy := my_clips / "copy.mp4").write_bytes(original.read_bytes())
    records.append(core.Record(copy, "alarm", split="test"))
    detector, report = trained(records)
    assert str(original) not in report.splits["train"] + report.splits["validation"]
    assert f"{copy} = {original}" in caplog.text
    caplog.clear()
    evaluation = detector.evaluate(records)
    assert (evaluation.twins, evaluation.seen_in_training) == ({str(copy): str(original)}, 0)
    assert "identical files sit on both sides" in caplog.text


def test_standardising_does_not_break_batches_of_one(clips):
    _, report = trained(clips, **{"head.name": "linear", "training.batch_size": 1, "training.keep": "last"})
    assert report.validation.scores[:, 0].round().tolist() == [
        video.label == "alarm" for video in report.validation.videos
    ]
