import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from oddframe import core
from oddframe.pipeline.events import EventTracker
from oddframe.types.recipe import EventConfig

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        (pytest.fail if os.environ.get("ODDFRAME_NO_SKIPS") else pytest.skip)("install Chromium (Debian: chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a report from disk. No page may raise an error, break its own policy, or ask for anything but files."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}), []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("request", lambda request: request.url.startswith(("file:", "blob:")) or faults.append(request.url))
    context.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))

    def open_report(folder, before=""):
        page = context.new_page()
        page.add_init_script(before)
        page.goto((folder / "index.html").as_uri())
        return page

    yield open_report
    context.close()
    assert faults == []


@pytest.fixture
def scored():
    """A source and its timeline from scores [N] or [N, C], with the events that a scan would find in them."""

    def make(scores, *, name="a.mp4", labels=("alarm",), threshold=0.5, rule=None, times_s=None, **rest):
        labels = labels if isinstance(labels, core.Labels) else core.Labels(labels)
        scores, rule = np.array(scores, np.float32).reshape(len(scores), -1), rule or EventConfig()
        times_s = np.arange(len(scores))[:, None] / 2 + [0, 0.5] if times_s is None else np.array(times_s, float)
        thresholds = dict(zip(labels.names, np.broadcast_to(threshold, len(labels.names)).tolist(), strict=True))
        recording, columns = rest.pop("recording", None), dict(zip(labels.names, scores.T, strict=True))
        timeline = core.Timeline(
            str(name), "toy", times_s=times_s, scores=labels.overall(scores), label_scores=columns, **rest
        )
        tracker = EventTracker(labels, thresholds, rule)
        if not timeline.events:
            timeline.events.extend(
                sorted(event for run in timeline.runs() for event in [*tracker.push(run), *tracker.flush()])
            )
        source = core.Source(str(name), "toy", labels, thresholds, rule, Path(name), recording, timeline.started_at)
        return source, timeline

    return make


@pytest.fixture
def report(tmp_path):
    """Writes a report of sources and their timelines, and gives its folder."""

    def write(*results, **options):
        with core.open_sink("report", to=tmp_path / "report", **options) as sink:
            for source, timeline in results:
                sink.begin(source)
                sink.end(source, timeline)
        return tmp_path / "report"

    return write
