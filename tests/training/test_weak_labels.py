import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from footage import scene, write_video
from oddframe import core
from oddframe.training.batches import tiles
from oddframe_plugins.losses.multiple_instance import TopK


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Forty seconds each, with one label; those with an alarm have two seconds of it."""
    root = tmp_path_factory.mktemp("recordings")
    for index in range(6):
        parts = ("normal", 4 + 5 * index), ("alarm", 2), ("normal", 34 - 5 * index)
        write_video(root / "alarm" / f"{index}.mp4", scene(*parts, fps=5, seed=index), fps=5)
        write_video(root / "normal" / f"{index}.mp4", scene(("normal", 40), fps=5, seed=10 + index), fps=5)
    return root


@pytest.mark.parametrize(
    "settings",
    [
        {"loss.name": "ranking", "head.name": "scorer", "head.widths": [16], "head.dropout": 0},
        {"loss.name": "top-k", "loss.share": 0.02, "head.name": "bi-gru", "head.hidden": 8, "head.projection": 8},
        {"loss.name": "top-k", "loss.objective": "hinge"},
        {"loss.name": "ranking", "training.bag_steps": 10},  # a twentieth of each recording
        {"loss.name": "top-k", "extractor.name": "untaught", "head.name": "per-step", "training.epochs": 20},
    ],
    ids=str,
)
def test_one_label_a_recording_teaches_when(recordings, recording, settings):
    detector = core.load("toy", settings=settings, device="cpu")
    detector.fit(recordings)
    figures = detector.evaluate([core.Record(recording, "alarm", [(8, 12)])]).figures
    assert figures["frame_auc_anomalous_videos"] > 0.95
    assert (figures["event_recall"], figures["event_precision"]) == (1, 1)


def test_a_bag_holds_the_very_scores_that_a_scan_gives(recordings, monkeypatch):
    bags, forward = [], TopK.forward
    monkeypatch.setattr(TopK, "forward", lambda self, *given: bags.append(given[0]) or forward(self, *given))
    settings = {"loss.name": "top-k", "head.name": "per-step", "training.learning_rate": 1e-12, "training.epochs": 1}
    detector = core.load("toy", settings=settings | {"window.steps": 7}, device="cpu")
    scanned = [detector.scan(source).scores for source in detector.fit(recordings).splits["train"]]
    for logits in bags[0].logits.detach():
        assert any(np.allclose(logits[:, 0].sigmoid(), scores, atol=1e-5) for scores in scanned)
    assert bags[0].real.all()
    assert bags[0].follows.sum(dim=1).tolist() == [199] * 4


def test_a_loss_for_trimmed_clips_warns_of_long_recordings(recordings, caplog):
    core.load("toy", settings={"training.epochs": 1, "head.name": "linear"}, device="cpu").fit(recordings)
    assert "loss.name=top-k" in caplog.text


@given(st.integers(0, 9), st.integers(1, 60), st.integers(1, 12), st.integers(0, 11))
def test_tiles_cover_a_run_with_whole_windows(start, length, steps, phase):
    run = range(start, start + length)
    windows = tiles(run, steps, phase % steps)
    assert list(dict.fromkeys(step for window in windows for step in window)) == list(run)
    assert {len(window) for window in windows} == {min(steps, length)}
    assert len(windows) <= length // steps + 2


def test_batches_of_bags_are_pairs_with_each_incident_equally_often():
    targets = np.array([[0, 0]] * 90 + [[1, 0]] * 8 + [[0, 1]] * 2, np.float32)
    batches = list(TopK(None, core.Labels(("a", "b"))).draw(targets, 8, np.random.default_rng(0)))
    assert all(targets[batch].sum() == len(batch) / 2 <= 4 for batch in batches)
    assert targets[np.concatenate(batches)].sum(axis=0).tolist() == [25, 25]


@given(st.integers(1, 9), st.integers(2, 5))
def test_shards_of_bags_keep_each_pair_together(pairs, processes):
    shards = TopK(None, core.Labels(("a",))).shards(np.array([[1], [0]] * pairs, np.float32), processes)
    assert np.concatenate(shards).tolist() == list(range(2 * pairs))
    assert all(len(shard) % 2 == 0 for shard in shards)
    assert all(map(len, shards)) == (pairs >= processes)
