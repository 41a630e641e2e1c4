import shutil
import threading

import pytest

from oddframe import core
from oddframe.runtime.batching import Encoder


@pytest.mark.parametrize("error", [SystemExit(3), MemoryError(), core.PluginError("broke")], ids=repr)
def test_whatever_an_extractor_raises_no_partial_result_is_given_or_kept(
    empty_cache, detector, recording, tmp_path, monkeypatch, error
):
    calls, encode = [], Encoder.encode

    def failing(self, steps):
        calls.append(steps)
        if len(calls) == 2:
            raise error
        return encode(self, steps)

    monkeypatch.setattr(Encoder, "encode", failing)
    for job in (lambda: detector.scan(recording, out=tmp_path, reuse=False), lambda: list(detector.extract(recording))):
        calls.clear()
        with pytest.raises(type(error)):
            job()
    assert list(core.read_scans(tmp_path)) == list(empty_cache.rglob("*.steps*")) == []


def test_a_sinks_error_stops_the_scan_at_once(detector, recording):
    sink = core.Sink()
    sink.begin = lambda source: 1 / 0
    with pytest.raises(ZeroDivisionError) as held:
        list(detector.scan_all([recording] * 100, sinks=[sink]))
    assert held.value.__traceback__
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("oddframe")]


def test_a_renamed_model_goes_on_from_its_kept_results(toy_model, detector, recording, tmp_path, read):
    first = detector.scan(recording, out=tmp_path / "out")
    again = core.load(shutil.copytree(toy_model, tmp_path / "renamed")).scan(recording, out=tmp_path / "out")
    assert (len(read), again.events[0].id) == (1, first.events[0].id)
