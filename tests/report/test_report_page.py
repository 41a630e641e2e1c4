"""The page, in a browser."""

import csv
import io
import json
import os
import re
import shutil
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from footage import scene, write_video
from oddframe import core
from oddframe.data.records import read_records
from oddframe.types.recipe import EventConfig
from oddframe.video.clips.recordings import recording_of

_PAUSE_AT = """(video, time) => new Promise((done) => {
  video.pause();
  video.onseeked = () => requestAnimationFrame(done);
  video.currentTime = time;
})"""


def on_screen_at(page, time_s):
    page.locator("video").evaluate(_PAUSE_AT, time_s)
    red, green, *_ = Image.open(io.BytesIO(page.locator("video").screenshot())).resize((1, 1)).getpixel((0, 0))
    return "alarm" if red > green else "normal"


def playing(page, name):
    expect(page.locator("video")).to_have_attribute("src", re.compile(name))
    expect(page.locator("video")).to_have_js_property("paused", False)
    expect(page.locator("#now")).not_to_be_empty()


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def exported(page, path):
    press(page, "e")
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(path)
    return path


def rows_of(path):
    return [(record.source.name, record.label, *record.intervals_s[0]) for record in read_records(path)]


def click_timeline(page, share):
    canvas = page.locator("article canvas").first
    canvas.click(position={"x": share * canvas.bounding_box()["width"], "y": 20})


def test_a_click_plays_an_event_whatever_its_codec(oddframe, toy_model, recording, visit, tmp_path):
    old = write_video(tmp_path / "old.avi", scene(("normal", 3), ("alarm", 2), ("normal", 3)), codec="mpeg4")
    assert oddframe("scan", old, recording, "--model", toy_model, "--report", tmp_path / "made").exit_code == 0
    page = visit((tmp_path / "made").rename(tmp_path / "moved #1 100%?"))
    expect(page.locator(".row")).to_have_count(2)
    page.click(".row:has-text('old.avi')")
    playing(page, r"^\.previews")
    expect(page.locator("#name")).to_have_text(str(old))
    expect(page.locator(".row img").first).to_have_js_property("naturalWidth", 96)
    assert [on_screen_at(page, time_s) for time_s in (0.5, 2.6)] == ["normal", "alarm"]
    press(page, "o")
    expect(page.locator("#remark")).to_contain_text("cannot play the original")
    playing(page, r"^\.previews")


def test_without_a_preview_the_source_plays_or_is_named(report, scored, recording, visit, tmp_path):
    odd = tmp_path / os.fsdecode(b"#1 100%?\xff.mp4")
    shutil.copy(recording, odd)
    old = write_video(tmp_path / "old.avi", scene(("normal", 20)), codec="mpeg4")
    scores = np.zeros(40)
    scores[16:24] = 0.2
    page = visit(report(*(scored(scores, name=path, recording=recording_of(path, None)) for path in (odd, old))))
    expect(page.locator("#statement")).to_contain_text("No events at this threshold")
    page.fill("#threshold", "0.15")
    playing(page, "^file:")
    assert 6.5 <= page.evaluate("document.querySelector('video').currentTime") < 14
    press(page, "Enter j")
    expect(page.locator("#statement")).to_contain_text(f"{old}\n0:00:08.0 to 0:00:12.0")


def test_a_mark_on_a_long_event_covers_only_its_preview(report, scored, recording, visit, tmp_path):
    scores = np.full(40, 0.6)
    scores[20] = 0.9
    page = visit(report(scored(scores, name=recording, recording=recording_of(recording, None)), preview_s=4))
    expect(page.locator("#remark")).to_contain_text("cut short: it shows 4.0 s of 20.0 s")
    press(page, "w")
    assert rows_of(exported(page, tmp_path / "marks.csv")) == [(recording.name, "normal", 8.25, 12.25)]


def test_the_slider_finds_the_events_that_a_scan_would(report, scored, visit):
    rng, cases = np.random.default_rng(0), []
    for number in range(60):
        labels = core.Labels(("a", "b", "c")[: rng.integers(1, 4)], *map(bool, rng.integers(0, 2, 2)))
        steps = int(rng.choice([1, 3, 200]))
        scores = rng.random((steps, len(labels.names))).round(rng.choice([1, 7])) / (1 + labels.add_up)
        scores = np.repeat(scores, rng.integers(1, 4, steps), axis=0)
        edges_s = np.cumsum(np.r_[0, rng.choice([0.1, 0.25, 0.3, 1 / 3], len(scores))])
        kept = np.r_[True, rng.random(len(scores) - 1) > 0.03]
        rule = EventConfig(
            merge_s=rng.choice([0, 0.3, 1]), hysteresis=rng.choice([0.5, 0.8, 1]), min_s=rng.choice([0, 0.5, 0.9])
        )
        options = {"labels": labels, "rule": rule, "times_s": np.c_[edges_s[:-1], edges_s[1:]][kept]}
        cases.append((scores[kept], options | {"name": str(number)}, rng.random(len(labels.names))))
    page = visit(report(*(scored(scores, threshold=own, **options) for scores, options, own in cases)))
    for threshold in [0, 0.1, 0.3, 0.5, 0.625, 0.7, 0.937, 1, None]:
        page.click("#reset") if threshold is None else page.fill("#slider", str(threshold))
        expected = [
            [options["name"], event.start_s, event.end_s, event.label, event.score]
            for scores, options, own in cases
            for event in scored(scores, threshold=own if threshold is None else threshold, **options)[1].events
        ]
        found = page.evaluate(
            "review.events.map(e => [e.video.name, e.start, e.end, e.video.labels[e.label], e.score])"
        )
        assert len(expected) > 50
        assert sorted(found) == sorted(expected)
        assert [event[-1] for event in found] == sorted((event[-1] for event in found), reverse=True)
        expect(page.locator("#count")).to_contain_text(f"{len(expected):,} events")


def test_what_was_not_examined_does_not_look_normal(report, scored, visit):
    gaps = {"gaps": [core.Gap(25_000, 25_001, "damaged data")], "skipped": [core.Skipped(50_000, 75_000)]}
    times_s = [(0, 25_000), (25_001, 50_000), (75_000, 100_000)]
    source, timeline = scored([0, 0, 0], times_s=times_s, notes=["no timestamps"], ignored=((0, 0, 0.5, 0.1),), **gaps)
    unread = scored([0], name="b.mp4")[0], core.Timeline("b.mp4", "toy", error="it is not a video")
    page = visit(report((source, timeline), unread))
    expect(page.locator("#unexamined")).to_have_text(
        "Not examined: 1 video that could not be read · 1.0 s in 1 gap · 6 h 57 min skipped by the quick scan"
    )
    expect(page.locator("article").first).to_contain_text("it is not a video")
    for text in ["no events in what was examined", "damaged data", "no timestamps", "0% to 50% across"]:
        expect(page.locator("article").last).to_contain_text(text)
    column = "(c, share) => `${c.getContext('2d').getImageData(share * c.width + 1, 30, 1, 12).data}`"
    normal, gap, skipped, later = (page.locator("article canvas").evaluate(column, at) for at in (0.1, 0.25, 0.6, 0.9))
    assert (len({normal, gap, skipped}), normal) == (3, later)
    click_timeline(page, 0.6)
    press(page, "w e")
    expect(page.locator("#label")).to_have_text("Not examined")
    expect(page.locator("#download")).to_be_disabled()


def test_wall_clock_times_and_boxes(report, scored, recording, visit):
    started_at = datetime(2026, 3, 1, 23, 59, 55, tzinfo=timezone(timedelta(hours=9)))
    events, handle = [core.Event(8, 12, "alarm", 1, (0.25, 0.5, 0.75, 1))], recording_of(recording, None)
    scores = [0] * 16 + [1] * 8 + [0] * 16
    page = visit(report(scored(scores, name=recording, recording=handle, events=events, started_at=started_at)))
    expect(page.locator("#when")).to_have_text("2026-03-02 00:00:03 UTC+09:00 0:00:08.0 to 0:00:12.0")
    box = page.locator("#overlay .box")
    assert [box.get_attribute(name) for name in ("x", "y", "width", "height")] == ["24", "32", "48", "32"]
    page.click("#close-up", position={"x": 2, "y": 20})
    expect(page.locator("#label")).to_have_text("No event")
    playing(page, "^file:")
    expect(box).to_have_count(0)


def test_names_and_labels_stay_text(report, scored, visit, tmp_path):
    plain = ["</script><img id=made>", "<!--<script>", "\"a\",'b';{{7*7}}", "#%41?&amp;", "入口 كاميرا 🎥", "=1+1"]
    spelt = {"a\nb": r"a\x0ab", os.fsdecode(b"\xff"): r"\xff", "a\\b": "a\\b"}
    names = dict(zip(plain, plain, strict=True)) | spelt
    page = visit(report(*(scored([1], name=name, labels=(name,), notes=[name]) for name in names)))
    for shown in names.values():
        assert [page.text_content(part) for part in ("#name", "#label")] == [shown, shown]
        press(page, "r")
    assert page.locator("article bdi").all_text_contents() == list(names.values())
    assert page.locator("#made").count() == 0

    records = read_records(exported(page, tmp_path / "marks.csv"))
    assert [record.source for record in records] == [tmp_path.cwd() / name for name in plain]
    assert [record.label for record in records] == [*plain[:-1], "'=1+1"]
    assert page.text_content("#advice").count("is left out") == len(spelt)
    with (tmp_path / "marks.csv").open(encoding="utf-8-sig") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(tuple("=+-@\t\r"))]


def test_marks_outlast_a_reload_a_threshold_and_a_new_report(report, scored, visit):
    scores = np.zeros(100)
    scores[[9, 10, 30, 50, 70]] = [0.3, 0.9, 0.8, 0.7, 0.6]
    page, other_tab = (visit(folder) for folder in [report(scored(scores))] * 2)
    press(page, "r w u ArrowDown w ArrowUp ArrowUp")
    press(other_tab, "j j j r")
    verdicts = ["right", "", "wrong", "right"]
    expect(page.locator(".verdict")).to_have_text(verdicts)
    page.reload()
    page.fill("#slider", "0.25")
    expect(page.locator(".verdict")).to_have_text(verdicts)
    press(page, "n")
    expect(page.locator("#score")).to_have_text("0.80")

    page = visit(report(scored(scores, threshold=0.65), scored(scores / 1.7), overwrite=True))
    expect(page.locator(".verdict")).to_have_text([*verdicts[:3], ""])


def test_marks_that_cannot_be_stored_are_kept_for_export(report, scored, visit, tmp_path):
    page = visit(report(scored([1, 0])), before="Storage.prototype.setItem = () => { throw new Error('full'); }")
    press(page, "w")
    expect(page.locator("#unsaved")).to_be_visible()
    assert rows_of(exported(page, tmp_path / "marks.csv")) == [("a.mp4", "normal", 0, 0.5)]
    assert "only cctv-normal" in page.text_content("#advice")
    assert "train cctv-fast" not in page.text_content("#command")


def test_overlapping_marks_give_each_interval_one_label(report, scored, visit, tmp_path):
    scores = np.zeros((80, 3))
    scores[4:20, 0], scores[8:12, 1], scores[10:16, 2] = 0.9, 0.8, 0.7
    page = visit(report(scored(scores, labels=("a", "b", "c"))))
    press(page, "w r 1")
    click_timeline(page, 30.2 / 40)
    press(page, "w")
    intervals = [("normal", 2, 4), ("b", 4, 5), ("a", 5, 8), ("normal", 8, 10), ("normal", 28, 32.5)]
    assert [row[1:] for row in rows_of(exported(page, tmp_path / "marks.csv"))] == intervals
    assert "“a” is marked in one video only" in page.text_content("#advice")
    page.reload()
    click_timeline(page, 31.2 / 40)
    press(page, "u")
    assert [row[1:] for row in rows_of(exported(page, tmp_path / "marks.csv"))] == intervals[:-1]


def test_marks_train_a_model_on_just_what_was_marked(oddframe, toy_model, visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(4):
        parts = [("normal", 2), ("alarm", 2), ("normal", 3), ("alarm", 2), ("normal", 2)]
        write_video(tmp_path / "site" / f'{seed}, "門".mp4', scene(*parts[seed % 2 :], seed=seed))
    oddframe("scan", "site", "--model", toy_model, "--report", "report")
    page = visit(tmp_path / "report")
    # One event of each video is marked. The other, and the footage between them, are not known to be normal.
    for seed, key in enumerate("rrww"):
        page.locator(".row", has_text=f"{seed}, ").filter(has_text=re.compile(r"0:00:0[0-3]\.")).click()
        press(page, key)
    marks = exported(page, tmp_path / "Downloads" / "marks.csv")
    assert page.text_content("#advice") == ""

    monkeypatch.chdir(marks.parent)
    result = oddframe("train", toy_model, marks.name, "--out", "better", "--set", "training.epochs=1")
    assert result.exit_code == 0, result.stderr
    manifest = json.loads((marks.parent / "better" / "manifest.json").read_text())
    assert manifest["data"]["clips"] == {split: {"alarm": 1, "normal": 1} for split in ("train", "validation")}


@pytest.mark.parametrize(("videos", "steps"), [(1, 288_000), (1000, 288)])
def test_a_large_report_draws_only_what_is_in_view(report, scored, visit, videos, steps):
    scores = np.where(np.arange(288_000) % 288 == 100, np.linspace(1, 0.6, 288_000), 0.1).reshape(videos, steps)
    page = visit(report(*(scored(each, name=f"{number}.mp4") for number, each in enumerate(scores))))
    expect(page.locator("#count")).to_have_text("1,000 events")
    page.locator("#events").evaluate("list => list.scrollTop = list.scrollHeight")
    page.click("#event-999")
    expect(page.locator("#score")).to_have_text("0.60")
    expect(page.locator("article").last.locator("canvas")).to_be_in_viewport()
    assert page.locator(".row, canvas").count() < 40


def test_a_video_that_two_models_examined_counts_once(oddframe, toy_model, recording, visit, tmp_path):
    oddframe("scan", recording, "--model", toy_model, "--model", "cctv-fast", "--report", tmp_path / "report")
    summary = visit(tmp_path / "report").text_content("#summary")
    assert ("1 video" in summary, "20" in summary.partition("examined")[0], "cctv-fast" in summary) == (True,) * 3
