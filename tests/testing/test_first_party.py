"""The contracts that plugin authors are given hold for every component of ours. Data sets meet theirs beside their
layouts, in tests/plugins."""

import socket
from contextlib import nullcontext
from importlib.metadata import distribution

import pytest

from oddframe import core, testing
from oddframe.discovery.catalog import Catalog

OURS = Catalog(distribution("oddframe").entry_points.select(group="oddframe"))
SMALL = {"size": 32, "frames": 4}
EXTRACTORS = {name: SMALL | {"csam": name == "branch-fusion"} for name in OURS.names("extractor")}
del EXTRACTORS["siglip"]  # it is large, so tests/plugins/test_words.py checks it, and with only its own head
EXTRACTORS["motion"] = {"size": 32}
EXTRACTORS |= {"npy": {"dim": 16}, "timm": {"model": "mobilenetv3_large_100.ra_in1k", "size": 64}}


@pytest.fixture(params=EXTRACTORS)
def extractor(request):
    if request.param == "timm":
        request.getfixturevalue("mobilenet")
    return request.param


def test_extractor(extractor):
    testing.check_extractor(extractor, EXTRACTORS[extractor])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in OURS.names("head")),
        ("bilt", {"changes": True, "positions": "absolute", "reverse_padding": False}),
        ("bilt", {"bilstm": False}),
        ("grid-conv", {"velocity": True}),
        ("scorer", {"per_step": False}),
    ],
    ids=str,
)
def test_head(name, options):
    testing.check_head(name, options)


@pytest.mark.parametrize("name", OURS.names("loss"))
def test_loss(name):
    testing.check_loss(name)


@pytest.mark.parametrize("name", OURS.names("sink"))
def test_sink(name, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        scheme = {"webhook": "http", "mqtt": "mqtt"}.get(name)
        dead = {"to": f"{scheme}://127.0.0.1:{unused.getsockname()[1]}/alerts", "wait_s": 0.1}
        testing.check_sink(name, dead if scheme else {"to": tmp_path / "results"})


@pytest.mark.parametrize("head", OURS.names("head"))
def test_pair(extractor, head):
    options = {f"extractor.{key}": value for key, value in EXTRACTORS[extractor].items()}
    needs = OURS.component("head", head)
    fits = not needs.needs_text_aligned and (extractor == "motion" or not needs.needs_grid)
    with nullcontext() if fits else pytest.raises(core.ConfigError, match="needs"):
        testing.check_model(
            "mil-npy", {"extractor.name": extractor, "head.name": head, "window.steps": 3, "window.hop": 1} | options
        )
