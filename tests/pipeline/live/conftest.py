import os
import shutil
import threading
from functools import partial

import pytest

from footage import scene, write_video
from http_camera import HttpCamera
from streaming import MediaMtx

PATIENCE_S = 120


@pytest.fixture
def limits():
    """Those of `detector.watch`, which a test may change. A busy machine must not add gaps of its own."""
    return {"first_retry_s": 0.05, "late_s": PATIENCE_S, "latest_s": PATIENCE_S}


@pytest.fixture
def detector(detector, limits):
    detector.watch = partial(detector.watch, limits=limits)
    return detector


@pytest.fixture
def program():
    def require(name, package):
        if not shutil.which(name):
            (pytest.fail if os.environ.get("ODDFRAME_NO_SKIPS") else pytest.skip)(f"needs {name}: install {package}")

    return require


@pytest.fixture
def mediamtx(program, tmp_path):
    program("mediamtx", "mediamtx from conda-forge")
    return lambda **options: MediaMtx(tmp_path, **options)


@pytest.fixture
def http():
    with HttpCamera() as server:
        yield server


@pytest.fixture
def coded(tmp_path):
    """The bytes of a scene as a camera would send it."""

    def encode(*parts, suffix="ts", **options):
        return write_video(tmp_path / f"sent.{suffix}", scene(*parts), **{"g": 10, "bf": 0} | options).read_bytes()

    return encode


@pytest.fixture
def until():
    """Reads a watch's lines up to the first that has all these values. It fails rather than wait for ever."""

    def read(watch, kind, **values):
        lines, timer = [], threading.Timer(PATIENCE_S, watch.stop)
        timer.start()
        try:
            for source, notice in watch:
                lines.append(notice.to_dict(source))
                if lines[-1].items() >= {"type": kind, **values}.items():
                    return lines
        finally:
            timer.cancel()
        pytest.fail(f"no {kind} with {values} among {lines}")

    return read
