import pytest
import torch
from toy_plugin.parts import Colour

from footage import scene, write_video
from oddframe import core
from oddframe.data import feature_cache


@pytest.fixture
def decoded(empty_cache, read):
    """Runs a short training, and gives the names of the videos that it had to decode."""

    def train(data, **settings):
        read.clear()
        core.load("toy", settings={"training.epochs": 1, **settings}, device="cpu").fit(data)
        return sorted(read)

    return train


def test_a_second_run_decodes_only_changed_content(decoded, my_clips):
    assert len(decoded(my_clips)) == 20
    assert decoded(my_clips, **{"head.width": 8, "training.seed": 4}) == []
    (my_clips / "alarm" / "alarm-1.mp4").rename(my_clips / "alarm" / "renamed.mp4")
    write_video(my_clips / "alarm" / "alarm-3.mp4", scene(("alarm", 1), seed=77))
    assert decoded(my_clips) == ["alarm-3.mp4"]


def test_other_extractor_settings_share_nothing(decoded, clips):
    decoded(clips)
    assert len(decoded(clips, **{"extractor.fps": 4})) == 20


def test_an_extractor_that_answers_differently_shares_nothing(decoded, clips, empty_cache, monkeypatch):
    decoded(clips)
    forward = Colour.forward
    monkeypatch.setattr(Colour, "forward", lambda self, steps: torch.tanh(forward(self, steps)))
    for graph in empty_cache.glob("graphs/*"):  # as an edit does; tests/runtime shows that
        graph.unlink()
    assert len(decoded(clips)) == 20


@pytest.mark.parametrize(
    ("stamp", "changed"),
    [("code_digest", "oddframe.video"), ("code_digest", "oddframe.runtime"), ("library_version", "av")],
)
def test_other_code_for_reading_shares_nothing(decoded, clips, monkeypatch, stamp, changed):
    decoded(clips)
    real = getattr(feature_cache, stamp)
    monkeypatch.setattr(feature_cache, stamp, lambda name: "newer" if name == changed else real(name))
    assert len(decoded(clips)) == 20


def test_a_damaged_entry_is_extracted_again(decoded, clips, empty_cache):
    decoded(clips)
    first, second, *_ = empty_cache.rglob("*.steps")
    first.write_bytes(first.read_bytes()[:-1])
    second.with_suffix(".json").write_text("{")
    assert len(decoded(clips)) == 2


def test_a_cache_that_cannot_be_written_is_a_clear_error(empty_cache, clips):
    empty_cache.touch()
    with pytest.raises(core.OddframeError, match="ODDFRAME_CACHE"):
        core.load("toy").fit(clips)
