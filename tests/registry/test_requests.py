"""Nothing leaves the machine unasked. Each test starts a new process, as the client reports only once in each."""

import os
import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants

from oddframe import core
from oddframe_plugins.words.siglip import WEIGHTS

# Python's audit events show a request to any address, and not only to the test's Hub.
_NO_NETWORK = """
import sys
seen = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        seen.append((event, arguments))
        raise OSError("no request is expected")
sys.addaudithook(refuse)
from oddframe import core
{}
assert not seen, seen
"""


@pytest.fixture
def run(hub, python, monkeypatch):
    """Runs Python with the client's default settings, and gives the requests that the Hub got."""
    for name in ("HF_HUB_DISABLE_TELEMETRY", "DISABLE_TELEMETRY", "DO_NOT_TRACK"):
        monkeypatch.delenv(name, raising=False)

    def requests(code):
        shutil.rmtree(os.environ["HF_HOME"], ignore_errors=True)  # where the client remembers having reported
        hub.requests.clear()
        hub.user_agents.clear()
        python("-c", f"from oddframe import core\n{code}")
        return hub.requests.copy()

    return requests


def test_a_download_asks_for_each_files_size_and_content_and_a_cached_commit_for_nothing(hub, run, detector, recording):
    address = detector.push_to_hub("ada/alarms")
    folder = f"/ada/alarms/resolve/{hub.repos['ada/alarms'].head}"
    assert run(f"core.load({address!r})") == [
        f"{method} {folder}/{name}"
        for name in ("manifest.json", "weights.safetensors")
        for method in ("HEAD", "HEAD", "GET")
    ]
    assert not any("torch" in agent or "agent/" in agent for agent in hub.user_agents)
    assert run(_NO_NETWORK.format(f"core.load({address!r}).scan({str(recording)!r})")) == []


def test_a_cached_branch_costs_one_request(run, detector):
    detector.push_to_hub("ada/alarms")
    core.load("hf://ada/alarms")
    assert run("core.load('hf://ada/alarms')") == ["HEAD /ada/alarms/resolve/main/manifest.json"]


def test_a_push_makes_only_its_own_requests(run, toy_model):
    requests = run(f"core.load({str(toy_model)!r}).push_to_hub('ada/alarms')")
    assert [request for request in requests if "ada/alarms" not in request and "/large/" not in request] == [
        "POST /api/repos/create",
        "POST /api/validate-yaml",
    ]


def test_the_programs_own_use_of_the_client_is_as_it_was(run, detector):
    address = detector.push_to_hub("ada/alarms")
    code = f"""
import os
core.load({address!r})
from huggingface_hub import constants
assert not constants.HF_HUB_DISABLE_TELEMETRY and "HF_HUB_DISABLE_TELEMETRY" not in os.environ
"""
    assert run(code)


@pytest.fixture(scope="module")
def real_cache():
    """Made before `hub` points the client elsewhere."""
    return Path(constants.HF_HUB_CACHE)


def test_a_cached_timm_backbone_makes_no_request(mobilenet, real_cache, run, recording, monkeypatch, empty_cache):
    monkeypatch.setenv("HF_HUB_CACHE", str(real_cache))
    assert run(_NO_NETWORK.format(f"core.load('bilt-mobilenet').scan({str(recording)!r})")) == []


@pytest.fixture(scope="module")
def siglip():
    pytest.importorskip("transformers")
    try:
        WEIGHTS.fetch()
        WEIGHTS.beside("tokenizer.json")
    except core.DownloadError as error:
        pytest.skip(f"needs SigLIP: {error}")


def test_a_cached_transformers_backbone_makes_no_request(siglip, real_cache, run, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(real_cache))
    assert run(_NO_NETWORK.format("core.load('siglip-find').find('a fire')")) == []


@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_a_time_out_of_years_still_downloads(run, detector, monkeypatch, variable):
    address = detector.push_to_hub("ada/alarms")
    monkeypatch.setenv(variable, str(50 * 365 * 86_400))
    assert run(f"assert core.load({address!r}, device='cpu').trained")
