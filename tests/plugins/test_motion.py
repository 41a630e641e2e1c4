import json
import shlex

import numpy as np
import pytest
import torch
from scipy import ndimage

from footage import write_video
from oddframe import core, testing
from oddframe_plugins.motion import flow
from oddframe_plugins.motion.extractor import Motion
from street import street, texture

SPEED, ACCELERATION = 2, 4


def maps_of(pictures):
    """[9, rows, columns] for one step of four 96x72 pictures, in their own units."""
    steps = torch.tensor(np.array(pictures).round().clip(0, 255), dtype=torch.uint8)[None, ..., None]
    features = Motion()(steps)[0].T.reshape(9, 36, 48)
    return features.sign() * features.abs().expm1() / 2


def with_figure(lefts):
    for left in lefts:
        picture = texture(0, 72, 96)
        picture[24:48, left : left + 20] = texture(1, 24, 20)
        yield picture


@pytest.mark.parametrize("shift", [(0.4, 0), (-2, 1.5), (4, -3)])
def test_flow_finds_a_known_shift(shift):
    before = texture(0, 72, 96)
    pair = (
        flow.levelled(torch.tensor(each).float()[None, None])
        for each in (before, ndimage.shift(before, shift[::-1], mode="nearest"))
    )
    assert flow.flow(*pair)[0, :, 16:-16, 16:-16].flatten(1).median(dim=1).values.tolist() == pytest.approx(
        shift, rel=0.1, abs=0.1
    )


@pytest.mark.parametrize(("move", "size"), [(flow.warped, (18, 24)), (flow.shifted, (1, 1))])
def test_warping_equals_grid_sample(move, size):
    generator = torch.Generator().manual_seed(0)
    maps, shifts = torch.randn(5, 2, 18, 24, generator=generator), 9 * torch.randn(5, 2, *size, generator=generator)
    places = torch.stack(torch.meshgrid(torch.arange(24), torch.arange(18), indexing="xy")) + shifts
    grid = (2 * places.movedim(1, -1) + 1) / torch.tensor([24, 18]) - 1
    expected = torch.nn.functional.grid_sample(maps, grid, padding_mode="border", align_corners=False)
    torch.testing.assert_close(move(maps, shifts), expected, atol=1e-4, rtol=0)


def test_steady_movement_has_speed_and_only_a_struggle_has_acceleration():
    steady, struggle = (
        maps_of(list(with_figure(lefts)))[:, 15:21, 20:24].mean(dim=(1, 2))
        for lefts in ([32, 34, 36, 38], [34, 36, 34, 36])
    )
    assert [steady[0], steady[SPEED], struggle[SPEED]] == pytest.approx([2, 2, 2], abs=0.3)
    assert (steady[ACCELERATION] < 0.4, struggle[ACCELERATION] > 3) == (True, True)


@pytest.mark.parametrize(
    "pictures",
    [
        [texture(0, 72, 96)] * 4,
        [texture(0, 72, 160)[:, left : left + 96] for left in (0, 6, 13, 17)],
        [texture(0, 72, 96) * gain for gain in (1, 1, 0.5, 0.5)],
        [texture(seed, 72, 96) for seed in (0, 0, 5, 5)],
        [np.zeros((72, 96))] * 4,
    ],
    ids=["still", "pan", "light", "cut", "black"],
)
def test_what_the_camera_does_is_not_movement(pictures):
    assert maps_of(pictures)[SPEED].quantile(0.98) < 0.15


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    folder = tmp_path_factory.mktemp("camera")
    write_video(folder / "data" / "normal" / "monday.mp4", street(24))
    write_video(folder / "calm.mp4", street(8, seed=0))
    write_video(folder / "rush.mp4", street(24, rush_s=11))
    return folder


def assert_the_rush_alone(events):
    (event,) = events
    assert (event["start_s"], event["end_s"]) == pytest.approx((11, 13), abs=0.8)
    left, top, right, bottom = event["box"]
    assert (left > 0.4, top > 0.6, right > 0.85, bottom > 0.85, event["label"]) == (True, True, True, True, "anomaly")


@pytest.mark.parametrize("normal", ["data", "rush.mp4"])
def test_scan_flags_what_departs_from_normal_footage_even_its_own_and_says_where(oddframe, camera, normal):
    result = oddframe("scan", camera / "rush.mp4", camera / "calm.mp4", "--normal", camera / normal, "--json")
    rush, calm = map(json.loads, result.stdout.splitlines())
    assert_the_rush_alone(rush["events"])
    assert (calm["events"], "PyTorch" in result.stderr) == ([], False)


def test_train_never_swaps_the_model_but_gives_the_command_that_works(oddframe, camera, tmp_path):
    out = tmp_path / "my model"
    refused = oddframe("train", "cctv-fast", camera / "data", "--out", out, "--overwrite", "--device", "cpu")
    assert (refused.exit_code, out.exists()) == (1, False)
    command = shlex.split(refused.stderr.rpartition(": oddframe ")[2])
    assert command == [
        "train",
        "cctv-normal",
        str(camera / "data"),
        "--out",
        str(out),
        "--overwrite",
        "--device",
        "cpu",
    ]
    assert oddframe(*command).exit_code == 0
    assert_the_rush_alone(core.load(out).scan(camera / "rush.mp4").to_dict()["events"])


def test_training_on_normal_footage_alone_gives_a_bundle(oddframe, camera, tmp_path):
    assert oddframe("train", "cctv-normal", camera / "data/normal", "--out", tmp_path / "model").exit_code == 0
    detector = core.load(tmp_path / "model")
    assert_the_rush_alone(detector.scan(camera / "rush.mp4").to_dict()["events"])
    assert "% across, " in oddframe("scan", camera / "rush.mp4", "--model", tmp_path / "model").stdout
    figures = detector.evaluate([core.Record(camera / "rush.mp4", "running", ((11, 13),))]).figures
    assert figures["frame_auc"] > 0.97


def test_an_experiment_trains_it_on_the_normal_clips_and_measures_it_on_all(tmp_path):
    for number in range(18):
        testing.write_clip(
            tmp_path / ["normal", "normal", "fight"][number % 3] / f"{number}.mp4",
            incident=number % 3 == 2,
            seed=number,
        )
    run = core.load("cctv-normal", settings={"extractor.size": 64}).experiment(tmp_path, folds=2, out=tmp_path / ".run")
    assert core.read_run(tmp_path / ".run").figures["video_auc"].mean == run.figures["video_auc"].mean > 0.8


def test_mistakes_with_normal_footage_say_what_would_work(oddframe, camera, toy_model, tmp_path):
    short, calm = write_video(tmp_path / "short.mp4", street(2)), camera / "calm.mp4"
    for name in ("Fight", "NonFight"):
        write_video(tmp_path / "set" / name / "a.mp4", street(0.5))
    for arguments, status, message in [
        (["scan", calm, "--normal", short], 1, "too few"),
        (["scan", calm, "--normal", tmp_path / "absent.mp4"], 1, "could be read"),
        (["scan", calm, "--normal", calm, "--normal", tmp_path / "absent.mp4"], 1, "left out"),
        (["scan", calm, "--normal", calm, "--model", toy_model], 2, "add --model cctv-normal"),
        (["train", "cctv-normal", tmp_path / "set", "--out", tmp_path / "model"], 1, "seems to hold classes"),
        (["train", "cctv-fast", camera / "data" / "normal", "--out", tmp_path / "model"], 1, "cctv-normal learns"),
        (["train", "toy", camera / "data", "--out", tmp_path / "model"], 1, "cctv-normal"),
        (["experiment", "cctv-normal", camera / "data", "--out", tmp_path / "run"], 1, "no incident to measure"),
    ]:
        result = oddframe(*arguments)
        assert (result.exit_code, message in result.stderr) == (status, True), result.stderr


def test_the_default_models_scores_do_not_depend_on_where_windows_fall(camera):
    usual, moved = (core.load("cctv-fast", settings={"window.hop": hop}).scan(camera / "rush.mp4") for hop in (4, 1))
    assert np.ptp(usual.scores) > 0.01
    np.testing.assert_allclose(usual.scores, moved.scores, atol=1e-4)


@pytest.mark.parametrize("label", ["fight", "running"])
def test_training_the_default_model_goes_on_from_its_weights(tmp_path, label):
    for number in range(8):
        testing.write_clip(tmp_path / ["normal", label][number % 2] / f"{number}.mp4", incident=number % 2, seed=number)
    detector = core.load(
        "cctv-fast", settings={"training.epochs": 1, "training.learning_rate": 1e-9, "head.dropout": 0.1}
    )
    before = {name: weight.clone() for name, weight in core.load("cctv-fast").head.named_parameters()}
    detector.fit(tmp_path, out=tmp_path / ".model")
    for name, weight in detector.head.named_parameters():
        assert torch.allclose(weight, before[name], atol=1e-5) == (label == "fight" or "classifier" not in name)
    assert "Akti" in (tmp_path / ".model" / "README.md").read_text()
