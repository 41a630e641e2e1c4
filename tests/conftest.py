import logging
import os
import shutil
import subprocess
import sys
import threading
from importlib.metadata import entry_points
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from footage import scene, write_video
from hub_server import TOKEN, Hub
from oddframe import core
from oddframe.cli.app import app
from oddframe.discovery import catalog
from oddframe.video.files import VideoFile

ROOT = Path(__file__).parent.parent
TOY = ROOT / "tests" / "toy"

# The Hub client reads this as it is imported. The folder outlives a run, so the backbone is downloaded once.
os.environ["HF_HUB_CACHE"] = str(ROOT / ".cache" / "hub")

# The exporter logs its every step here, for a tool of torch's own. pytest would put that in `caplog`.
logging.getLogger("torch.__trace").disabled = True

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_user(tmp_path_factory):
    """A cache of the tests' own, and no plugins but the first-party ones and the toy."""

    def ours(group):
        return [point for point in entry_points(group=group) if point.dist.name in ("oddframe", "toy-plugin")]

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ODDFRAME_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("ODDFRAME_STATE", str(tmp_path_factory.mktemp("state")))
        patch.setenv("PYTHONPATH", str(TOY))
        patch.setattr(catalog, "entry_points", ours)
        catalog.installed.cache_clear()
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """In this process it borrows the session's weightless heads, which are checked before use and slow to export."""
    from oddframe.runtime import compiler

    session, compile_head = Path(os.environ["ODDFRAME_CACHE"], "graphs"), compiler.compile_head

    def borrowing(scores, *, template, **options):
        lent = template.shipped or session / template.cached.name
        return compile_head(scores, template=template._replace(shipped=lent), **options)

    monkeypatch.setattr(compiler, "compile_head", borrowing)
    monkeypatch.setenv("ODDFRAME_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """A folder of classes: ten normal clips and ten alarms. Tests that change it use `my_clips`."""
    root = tmp_path_factory.mktemp("clips")
    for index in range(20):
        label = ["normal", "alarm"][index % 2]
        write_video(root / label / f"{label}-{index}.mp4", scene((label, 1.4), seed=index))
    return root


@pytest.fixture
def read(monkeypatch):
    """The names of the videos that have been decoded."""
    names, frames = [], VideoFile.__iter__
    monkeypatch.setattr(VideoFile, "__iter__", lambda video: names.append(video.path.name) or frames(video))
    return names


@pytest.fixture
def my_clips(clips, tmp_path):
    return Path(shutil.copytree(clips, tmp_path / "clips"))


@pytest.fixture(scope="session")
def toy_model(clips, tmp_path_factory):
    """The bundle of the toy model, trained on `clips`."""
    detector = core.load("toy", device="cpu")
    detector.fit(clips)
    folder = tmp_path_factory.mktemp("models") / "toy"
    detector.save(folder)
    return folder


@pytest.fixture
def detector(toy_model):
    return core.load(toy_model, device="cpu")


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """Twenty seconds, with an alarm from 8 s to 12 s."""
    path = tmp_path_factory.mktemp("footage") / "recording.mp4"
    return write_video(path, scene(("normal", 8), ("alarm", 4), ("normal", 8), seed=99), g=10)


@pytest.fixture(scope="session")
def mobilenet():
    """The default model, with its real backbone."""
    try:
        return core.load("bilt-mobilenet", device="cpu")
    except core.DownloadError as error:
        pytest.skip(f"needs MobileNet from the Hugging Face Hub: {error}")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A Hub on loopback, to which the real client is logged in, in this process and in those that it starts."""
    from huggingface_hub import constants

    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings = {"HF_HUB_CACHE": str(tmp_path / "hub-cache"), "HF_HUB_DISABLE_XET": "1", "HF_HUB_OFFLINE": ""}
        for name, value in (settings | {"HF_ENDPOINT": server.url, "HF_TOKEN": TOKEN, "NO_PROXY": "127.0.0.1"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub-home"))
        # The client read the variables as it was imported.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        settings |= {"ENDPOINT": server.url, "HUGGINGFACE_CO_URL_TEMPLATE": template}
        for name, value in (settings | {"HF_TOKEN_PATH": str(tmp_path / "no-token")}).items():
            monkeypatch.setattr(constants, name, value)
        yield server
        server.shutdown()


@pytest.fixture
def oddframe():
    """Runs the command line in this process."""
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def python():
    """Runs Python in a new process, and gives what it printed."""

    def run(*arguments, **options):
        done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
