import json

import numpy as np
import pytest
from PIL import Image

from oddframe import core

QUICK = {"head.name": "linear", "training.epochs": 2}


def toy(**settings):
    return core.load("toy", settings=QUICK | settings, device="cpu")


@pytest.fixture
def grouped(clips):
    paths = core.find_videos(clips)
    return [core.Record(path, path.parent.name, group=f"camera {at % 10}") for at, path in enumerate(paths)]


def test_cross_validation_tests_each_video_once_a_seed_on_unseen_groups(grouped):
    detector = toy()
    run = detector.experiment(grouped, seeds=2)
    group = {str(record.source): record.group for record in grouped}
    assert [(trial.seed, trial.fold) for trial in run.trials] == [(s, f) for s in (0, 1) for f in range(1, 6)]
    for trials in (run.trials[:5], run.trials[5:]):
        assert sorted(video.source for trial in trials for video in trial.evaluation.videos) == sorted(group)
    for trial in run.trials:
        sides = [{group[source] for source in sources} for sources in trial.splits.values()]
        assert sum(map(len, sides)) == len(set().union(*sides)) == 10
    assert run.trials[0].splits != run.trials[5].splits
    assert not detector.trained


def test_the_spread_is_over_the_seeds_means():
    def trial(seed, value):
        return core.Trial(None, {}, seed, validation={"figure": value})

    run = core.Run("model", {}, [trial(0, 0.2), trial(0, 0.4), trial(1, 0.7), trial(1, None)])
    assert (run.validation["figure"].mean, run.validation["figure"].sd) == pytest.approx((0.5, 0.08**0.5))


def test_a_saved_run_reads_back_whole(grouped, tmp_path):
    run = toy(**{"training.test": 0.3}).experiment(grouped, seeds=2, out=tmp_path)
    read = core.read_run(tmp_path)
    assert read.to_dict() == run.to_dict()
    assert [trial.splits for trial in read.trials] == [trial.splits for trial in run.trials]
    for saved, made in zip(read.evaluations[1].videos, run.evaluations[1].videos, strict=True):
        assert np.array_equal(saved.steps.values, made.steps.values)
        assert (saved.events, saved.truth) == (made.events, made.truth)
    assert json.loads((tmp_path / "summary.json").read_text())["figures"].keys() == run.figures.keys()
    assert all(np.ptp(Image.open(tmp_path / name)) for name in ("roc.png", "confusion.png"))


def test_a_run_stores_only_the_event_fields_of_format_1(detector, clips, tmp_path):
    detector.evaluate(clips, out=tmp_path)
    videos = json.loads((tmp_path / "seed-0.json").read_text())["evaluation"]["videos"]
    stored = {tuple(event) for video in videos for event in video["events"]}
    assert stored == {("start_s", "end_s", "label", "score", "box")}


def test_an_interrupted_experiment_does_only_what_is_left(grouped, tmp_path):
    def interrupt(stage, done):
        if stage == "training" and done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        toy().experiment(grouped, folds=4, out=tmp_path, progress=interrupt)
    with pytest.raises(core.DataError, match="not finished"):
        core.read_run(tmp_path)
    shares = []
    run = toy().experiment(grouped, folds=4, out=tmp_path, progress=lambda *report: shares.append(report))
    assert min(done for stage, done in shares if stage == "training") > 0.5
    assert run.to_dict() == toy().experiment(grouped, folds=4).to_dict()


def test_a_folder_with_another_run_or_other_files_is_not_overwritten_unasked(grouped, tmp_path):
    toy().experiment(grouped, folds=3, out=tmp_path)
    other = toy(**{"training.epochs": 1})
    with pytest.raises(core.ConfigError, match="--overwrite"):
        other.experiment(grouped, folds=3, out=tmp_path)
    other.experiment(grouped, folds=2, out=tmp_path, overwrite=True)
    assert len(list(tmp_path.glob("seed-*.json"))) == 2
    (tmp_path / "notes.txt").touch()
    with pytest.raises(core.ConfigError, match="not part of a run"):
        other.experiment(grouped, folds=2, out=tmp_path, overwrite=True)


def test_train_and_evaluate_save_runs_that_compare(grouped, tmp_path):
    detector = toy(**{"training.test": 0.3})
    report = detector.fit(grouped, run=tmp_path / "trained")
    tested = [record for record in grouped if str(record.source) in report.splits["test"]]
    detector.evaluate(tested, out=tmp_path / "evaluated")
    detector.evaluate(tested[1:], out=tmp_path / "fewer")
    trained, evaluated, fewer = (core.read_run(tmp_path / name) for name in ("trained", "evaluated", "fewer"))
    assert trained.trials[0].splits == report.splits
    assert {change.mean for change in core.compare(trained, evaluated).values()} == {0}
    with pytest.raises(core.DataError, match="not measured on the same videos"):
        core.compare(trained, fewer)


def test_a_label_is_only_text_in_a_plot(grouped, tmp_path):
    named = [core.Record(each.source, each.label.replace("alarm", r"$\nonsense$")) for each in grouped]
    toy().fit(named, run=tmp_path)
    assert (tmp_path / "confusion.png").exists()


@pytest.mark.parametrize("options", [{"seeds": 0}, {"folds": 1}])
def test_counts_that_make_no_experiment(grouped, options):
    with pytest.raises(core.ConfigError, match="must be between"):
        toy().experiment(grouped, **options)


def test_overwriting_waits_for_a_possible_split_and_can_itself_be_resumed(grouped, tmp_path):
    def interrupt(stage, done):
        if stage == "training" and done > 0.5:
            raise KeyboardInterrupt

    toy().experiment(grouped, folds=3, out=tmp_path)
    with pytest.raises(core.DataError, match="too few groups"):
        toy().experiment(grouped[:2] + grouped[10:12], folds=2, out=tmp_path, overwrite=True)
    assert len(core.read_run(tmp_path).trials) == 3
    with pytest.raises(KeyboardInterrupt):
        toy().experiment(grouped, folds=4, out=tmp_path, overwrite=True, progress=interrupt)
    written_ns = (tmp_path / "seed-0-fold-1.json").stat().st_mtime_ns
    toy().experiment(grouped, folds=4, out=tmp_path, overwrite=True)
    assert (tmp_path / "seed-0-fold-1.json").stat().st_mtime_ns == written_ns


def test_a_run_goes_on_with_another_cache_and_reports_todays_failures(grouped, tmp_path, monkeypatch):
    toy().experiment(grouped, folds=2, out=tmp_path / "run")
    (tmp_path / "run" / "log.txt").touch()
    monkeypatch.setenv("ODDFRAME_CACHE", str(tmp_path / "cache"))
    stages, missing = set(), core.Record(tmp_path / "missing.mp4", "normal")
    toy().experiment([*grouped, missing], folds=2, out=tmp_path / "run", progress=lambda stage, _: stages.add(stage))
    assert "training" not in stages
    assert list(core.read_run(tmp_path / "run").to_dict()["failed"]) == [str(missing.source)]


def test_a_destination_that_cannot_be_listed_is_not_taken_for_an_empty_one(detector, clips, tmp_path):
    (tmp_path / "run").symlink_to(tmp_path / "unmounted" / "run")
    with pytest.raises(core.ConfigError, match="cannot write"):
        detector.evaluate(clips, out=tmp_path / "run")
