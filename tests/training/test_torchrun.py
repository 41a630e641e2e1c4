import os
import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch

from footage import scene, textured, write_video
from oddframe import core
from oddframe.runtime import hardware
from oddframe.runtime.distributed import own_device
from oddframe.runtime.gpu_trial import GpuTrial
from training import under_torchrun as script

LAUNCHED = {"TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": "4", "RANK": "3", "LOCAL_RANK": "1"}


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *command, *map(str, arguments)], env=variables, **pipes) as process:
        try:
            return *process.communicate(timeout=600), process.returncode
        finally:
            process.terminate()  # torchrun then ends its processes, which a kill would leave behind


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Clips of many lengths, so that the processes' shards of a batch differ in steps too."""
    root = tmp_path_factory.mktemp("uneven")
    for index in range(13):
        label = ["normal", "alarm"][index % 2]
        coloured = zip(scene((label, 0.6 + 0.2 * index), seed=index), textured(30, width=96, height=64), strict=False)
        write_video(root / label / f"{index}.mp4", (colour // 2 + moving // 2 for colour, moving in coloured))
    return root


@pytest.fixture(scope="module")
def alone(uneven):
    return {name: script.named(name, uneven) for name in script.AS_IN_ONE_PROCESS}


@pytest.fixture(scope="module")
def root(uneven, alone, tmp_path_factory):
    """It comes after `alone`, whose graphs and features the processes then find in the cache."""
    root = tmp_path_factory.mktemp("torchrun")
    _, errors, status = torchrun(script.__file__, uneven, root)
    assert status == 0, errors
    return root


@pytest.fixture(scope="module")
def outcomes(root):
    """For each case, what each of the two processes got."""
    first, second = (pickle.loads((root / f"{rank}.pickle").read_bytes()) for rank in range(2))
    return {name: (first[name], second[name]) for name in first}


def assert_equal(one, other):
    torch.testing.assert_close(one["weights"], other["weights"], rtol=0, atol=0)


@pytest.mark.parametrize("name", script.MODELS)
def test_all_processes_end_with_the_same_weights_buffers_and_scores(outcomes, name):
    first, second = outcomes[name]
    assert_equal(first, second)
    assert np.array_equal(first["scores"], second["scores"])


@pytest.mark.parametrize("name", script.AS_IN_ONE_PROCESS)
def test_the_shards_gradients_add_up_to_the_whole_batchs(outcomes, alone, name):
    alone, first = alone[name], outcomes[name][0]
    # Adam makes a whole step of a gradient that is only rounding, so single weights stray. A step is 1e-3.
    ours, theirs = (torch.cat([part.flatten() for part in each["weights"].values()]) for each in (first, alone))
    assert (ours - theirs).abs().mean() < 2e-5
    assert first["scores"] == pytest.approx(alone["scores"], abs=5e-4)


def test_each_process_runs_its_own_shard_with_its_own_random_numbers(outcomes):
    (first_sizes, first_draws), (second_sizes, second_draws) = (zip(*seen, strict=True) for seen in outcomes["shards"])
    assert (max(first_sizes), max(second_sizes)) == (4, 3)
    assert not set(first_draws) & set(second_draws)


def test_a_weight_that_no_process_uses_is_left_alone(outcomes):
    weights = outcomes["unused-weights"][0]["weights"]
    assert weights["idle"] == 1 != weights["rare"]


def test_all_stop_early_at_the_same_epoch(outcomes):
    first, second = outcomes["patience"]
    best, last = first["epochs"]
    assert second["epochs"] == (best, last)
    assert last == best + 1 < 30
    assert_equal(first, second)


def test_processes_with_one_cache_each_decode_a_share(outcomes):
    assert (outcomes["one-cache"], outcomes["two-caches"]) == ((7, 6), (13, 13))


def test_a_run_resumes_from_whichever_machine_has_its_checkpoint(outcomes):
    assert isinstance(outcomes["interrupted"][0], KeyboardInterrupt)
    assert str(outcomes["interrupted"][1]) == "KeyboardInterrupt (in process 0)"
    (result, shares), (_, unshown) = outcomes["resumed"]
    assert_equal(result, outcomes["dropout"][0])
    assert (shares[0] > 0.5, unshown) == (True, [])


def test_nothing_is_left_in_the_caches(root):
    assert not list(root.glob("*/runs/*"))


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("broken-forward", Exception, "no room"),
        ("broken-backward", Exception, "no room"),
        ("broken-in-own-group", Exception, "no room"),
        ("missing-data", core.DataError, "there is no folder or CSV file at"),
        ("other-data", core.DataError, "process 0 has 13 clips; process 1 has 12"),
        ("other-recipe", core.ConfigError, "different recipes"),
        ("existing", core.BundleError, "model-0"),
    ],
)
def test_one_processs_error_is_raised_in_all(outcomes, name, kind, message):
    for error in outcomes[name]:
        assert isinstance(error, kind)
        assert message in str(error)
    assert any(isinstance(error, core.OddframeError) for error in outcomes[name])


def test_only_rank_zero_writes(outcomes, root):
    assert [path.name for path in sorted(root.glob("[mre]*[lnt]-?"))] == ["experiment-0", "model-0", "run-0"]
    saved = core.load(root / "model-0", device="cpu").head.state_dict()
    torch.testing.assert_close(saved, {name: outcomes["saved"][1]["weights"][name] for name in saved}, rtol=0, atol=0)


def test_an_experiment_gives_the_scores_that_one_process_does(outcomes, uneven):
    alone = np.concatenate(script.experiment(uneven, None))
    for scores in (*outcomes["experiment"], *outcomes["experiment-again"]):
        assert np.concatenate(scores) == pytest.approx(alone, abs=5e-4)


def test_a_programs_own_process_group_is_kept(outcomes):
    assert_equal(outcomes["own-group"][1], outcomes["dropout"][0])


def test_evaluating_is_for_one_process(outcomes, oddframe, toy_model, clips, monkeypatch):
    figures, refusal = outcomes["evaluated"]
    assert "video_auc" in figures
    assert "rank 0" in str(refusal)
    for name, value in LAUNCHED.items():
        monkeypatch.setenv(name, value)
    result = oddframe("evaluate", toy_model, clips)
    assert (result.exit_code, "without torchrun" in result.stderr) == (2, True)


def test_the_command_says_everything_once(my_clips, tmp_path):
    (my_clips / "alarm" / "bad.mp4").write_text("not a video")
    printed, errors, status = torchrun("-m", "oddframe", "train", "toy", my_clips, "--out", tmp_path / "model")
    assert [printed.count("Trained on"), errors.count("bad.mp4 was left out"), errors.count("saved to")] == [1, 1, 1]
    assert (status, "find_unused_parameters" in errors) == (1, False)
    assert core.load(tmp_path / "model").trained


def test_each_process_takes_its_own_gpu(monkeypatch):
    monkeypatch.setattr(hardware, "_try_gpu", lambda index: GpuTrial(index < 2, index < 2, f"GPU {index}"))
    for name, value in LAUNCHED.items():
        monkeypatch.setenv(name, value)
    assert [own_device(asked) for asked in ("auto", "cuda", "cuda:0", "cpu")] == ["cuda:1", "cuda:1", "cuda:0", "cpu"]
    monkeypatch.setenv("LOCAL_RANK", "2")  # it must not take the CPU, and wait for the others for ever
    with pytest.raises(core.ConfigError, match="GPU 2"):
        own_device("auto")
    monkeypatch.delenv("TORCHELASTIC_RUN_ID")  # another scheduler's variables
    assert own_device("auto") == "cuda"
