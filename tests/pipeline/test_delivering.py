import pytest

from oddframe import core


class Diary(core.Sink):
    def __init__(self):
        super().__init__()
        self.calls = []

    def begin(self, source):
        self.calls.append("begin")

    def scores(self, source, scores):
        self.calls.append(len(scores.values))

    def notice(self, source, notice):
        self.calls.append(notice.to_dict(source)["type"])

    def end(self, source, timeline):
        self.calls.append("failed" if timeline.error else "end")


def test_a_sink_is_told_of_every_file_whether_scanned_now_or_before(detector, recording, tmp_path):
    for _ in range(2):
        list(detector.scan_all([recording, tmp_path / "gone.mp4"], sinks=[diary := Diary()], out=tmp_path))
        assert diary.calls == ["begin", 100, "event_start", "event_end", "end", "begin", "failed"]


@pytest.mark.parametrize("arguments", [["--sink", "nowhere"], ["--set", "clips.before_s=1"], ["--csv", ""]])
def test_a_wrong_sink_is_refused_before_the_scan(oddframe, recording, arguments):
    result = oddframe("scan", recording, *arguments)
    assert (result.exit_code, result.stdout) == (2, "")


@pytest.mark.parametrize("kept", [False, True])
def test_sinks_get_the_notices_as_they_were_made(detector, recording, tmp_path, kept):
    for _ in range(1 + kept):
        notices, sink = [], core.Sink()
        sink.notice = lambda source, notice, notices=notices: notices.append(notice)
        (event,) = detector.scan(recording, sinks=[sink], out=tmp_path).events
    start, end = notices
    assert (start.about.id, start.about.start_s, end.about) == (event.id, event.start_s, event)
    assert start.about.end_s < event.end_s
