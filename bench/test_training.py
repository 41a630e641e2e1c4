"""Whole commands with cached features, against the same command with an empty cache."""

import itertools
import os
import shutil

import av
import pytest


@pytest.fixture(scope="module")
def clips(recording, tmp_path_factory):
    """Two hundred two-second clips that differ in a tag, so that none is a copy of another."""
    root = tmp_path_factory.mktemp("clips")
    for number, label in zip(range(200), itertools.cycle(["normal", "fight"])):
        (root / label).mkdir(exist_ok=True)
        with av.open(recording(360, 2)) as source, av.open(root / label / f"{number}.mp4", "w") as copy:
            copy.metadata["title"] = str(number)
            stream = copy.add_stream_from_template(source.streams.video[0])
            for packet in filter(lambda packet: packet.size, source.demux(video=0)):
                packet.stream = stream
                copy.mux(packet)
    return root


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_second_run(race, process, clips, tmp_path, monkeypatch, command):
    monkeypatch.setenv("ODDFRAME_CACHE", str(tmp_path / "cache"))
    # The clips look alike, so early stopping would end the run at once.
    options = (
        ["--out", tmp_path / "model", "--overwrite", "--set", "training.patience=30"] if command == "train" else []
    )
    run = process("-m", "oddframe", command, "bilt-mobilenet", clips, "--device", "cpu", *options, memory=True)

    def first_run():
        shutil.rmtree(os.environ["ODDFRAME_CACHE"], ignore_errors=True)
        run()

    race(run, first_run, against="the first run", rounds=1)
