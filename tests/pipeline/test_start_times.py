import json
import shutil
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from footage import scene, write_video
from oddframe import core
from oddframe.pipeline.start_times import StartTimes
from oddframe.types.notices import wall_time


@pytest.fixture(autouse=True, scope="module")
def _two_hours_east():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EET-2")
        time.tzset()
        yield
    time.tzset()


def started(given, source="lobby.mp4"):
    return StartTimes(given, 1).dated(core.Timeline(source, "model")).started_at


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-04 09:30",
        "2027/1/4 9:30:00",
        " 2027.01.04, 09:30:00.0 ",
        "20270104T093000",
        "2027-01-04t07:30z",
        "2027-01-04 07:30 UTC",
        "2027-01-04 08:30 +01:00",
    ],
)
def test_spellings_of_one_time(text):
    assert started(text) == datetime.fromisoformat("2027-01-04T07:30Z")


@pytest.mark.parametrize("text", ["01/04/2027 09:30", "09:30", "2027-01-04", "2027-01-04 9:30 PM", "", "%Y%m%d", "%Q"])
def test_an_ambiguous_or_partial_time_is_refused(text):
    with pytest.raises(core.ConfigError):
        started(text)


@given(
    st.datetimes(datetime(2001, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(["%Y%m%d_%H%M%S", "%d.%m.%y (%H-%M-%S)", "%Y/%m/%d/%H%M%S", "%Y%m%d%H%M%S"]),
)
def test_a_pattern_reads_back_the_time_in_a_path(when, pattern):
    source = f"/archive/cam2/ch01_{when.strftime(pattern)}_end.mp4"
    assert started(pattern, source) == when.replace(microsecond=0).astimezone()


def test_events_get_wall_clock_times(oddframe, toy_model, recording, tmp_path):
    videos = [shutil.copy(recording, tmp_path / name) for name in ("20270104_235955.mp4", "other.mp4")]
    command = "scan", "--model", toy_model, "--json", *videos, "--start-time"
    dated, other = map(json.loads, oddframe(*command, "%Y%m%d_%H%M%S").stdout.splitlines())
    assert dated["events"][0]["start_time"].startswith("2027-01-05T00:00:0")
    assert ("start_time" in other, "has no time like" in other["notes"][0]) == (False, True)
    assert "cannot be that of 2 videos" in oddframe(*command, "2027-01-04 09:30").stderr


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ("2026-05-06T07:08:09Z", "2026-05-06T09:08:09.000+02:00"),
        ("1980-01-01T00:00:00Z", None),
        ("9999-12-31T23:59:59Z", None),
        ("2026-05-06", None),
    ],
)
def test_a_files_own_time_is_used_unless_its_clock_was_never_set(detector, tmp_path, stated, expected):
    def stamp(stream):
        stream.container.metadata["creation_time"] = stated

    video = write_video(tmp_path / ("stamped.mp4" if expected else "any-text.nut"), scene(("normal", 1)), prepare=stamp)
    assert detector.scan(video).to_dict().get("start_time") == expected


def test_a_year_that_no_recording_has_is_not_a_time():
    assert started("%Y%m%d%H%M", "cam_999912312359_202701040930.mp4").year == 2027
    with pytest.raises(core.ConfigError, match="from 1970 to 2099"):
        started("9999-12-31 23:59:59Z")


def test_times_are_right_after_the_clocks_go_back():
    start = started(datetime(2026, 10, 25, 1, 30, tzinfo=ZoneInfo("Europe/Berlin")))
    assert wall_time(start, 7200).timestamp() - start.timestamp() == 7200
