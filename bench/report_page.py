"""Time the report's page in headless Chromium, on made-up scores of a day of video with 1,000 events.

python bench/report_page.py
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from oddframe import core
from oddframe.types.recipe import EventConfig

STEPS, STEP_S, EVENTS, REPEATS = 288_000, 0.3, 1000, 5
_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def write_report(folder: Path, videos: int) -> None:
    rng = np.random.default_rng(0)
    scores = rng.beta(1, 12, STEPS).astype(np.float32).clip(max=0.45)
    scores.reshape(EVENTS, -1)[:, 10:20] = rng.uniform(0.5, 1, (EVENTS, 1))
    with core.open_sink("report", to=folder) as sink:
        for number, own in enumerate(np.array_split(scores, videos)):
            name, edges_s = f"{number}.mp4", STEP_S * np.arange(len(own) + 1)
            source = core.Source(name, "bench", core.Labels(("fight",)), {"fight": 0.5}, EventConfig(), Path(name))
            times_s = np.c_[edges_s[:-1], edges_s[1:]]
            sink.end(source, core.Timeline(name, "bench", times_s=times_s, scores=own, label_scores={"fight": own}))


def timings_ms(page: Page, address: str) -> list[float]:
    """To open the page, to move the slider and to step to the next event, each until it is painted."""
    times_s = [time.perf_counter()]
    for act in [lambda: page.goto(address), lambda: page.fill("#slider", "0.3"), lambda: page.keyboard.press("j")]:
        act()
        page.evaluate(_PAINTED)
        times_s.append(time.perf_counter())
    return list(1000 * np.diff(times_s))


def main() -> None:
    print("videos  page MB  open ms  slider ms  step ms")
    with tempfile.TemporaryDirectory() as root, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for videos in (1, 24, 5000):
            index, page = Path(root, str(videos), "index.html"), browser.new_page()
            write_report(index.parent, videos)
            trials = [timings_ms(page, index.as_uri()) for _ in range(REPEATS)]
            opening, slider, step = map(statistics.median, zip(*trials, strict=True))
            print(f"{videos:6}  {index.stat().st_size / 1e6:7.1f}  {opening:7.0f}  {slider:9.0f}  {step:7.0f}")
            page.close()


if __name__ == "__main__":
    main()
