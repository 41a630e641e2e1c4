"""The real Hub client, against a server on loopback."""

import io
import json
import re
from pathlib import Path

import pytest
from huggingface_hub import HfApi, ModelCard, constants
from huggingface_hub.utils import _http

from hub_server import TOKEN, Repo
from oddframe import core
from oddframe.discovery import catalog
from oddframe_registry.bundle import read_bundle


@pytest.fixture
def address(hub, detector):
    return detector.push_to_hub("ada/alarms")


@pytest.fixture
def files(hub, address):
    return hub.repos["ada/alarms"].files


def change_manifest(files, **changes):
    files["manifest.json"] = json.dumps(json.loads(files["manifest.json"]) | changes).encode()


def test_a_push_is_one_private_commit_that_gives_the_same_scores(hub, address, files, detector, recording, clips):
    repo = hub.repos["ada/alarms"]
    assert (repo.private, len(repo.commits), sorted(files)) == (
        True,
        1,
        ["README.md", "manifest.json", "weights.safetensors"],
    )
    assert list(hub.large_files.values()) == [files["weights.safetensors"]]
    assert not any(secret.encode() in content for secret in (TOKEN, str(clips.parent)) for content in files.values())
    assert re.fullmatch(rf"hf://ada/alarms@{repo.head}#sha256=\w{{64}}", address)
    for spelling in (address, "hf://ada/alarms", "hf://ada/alarms@main"):
        assert core.load(spelling).scan(recording).scores.tolist() == detector.scan(recording).scores.tolist()


def test_the_card_is_what_the_hub_reads_and_says_what_was_given(hub, oddframe, toy_model):
    options = ["--public", "--license", "MIT", "--credit", "Made for a test.", "--limits", "It knows only red."]
    result = oddframe("push", toy_model, "hf://ada/alarms", *options)
    assert (result.exit_code, result.stdout[:16], hub.repos["ada/alarms"].private) == (0, "hf://ada/alarms@", False)
    card = ModelCard(hub.repos["ada/alarms"].files["README.md"].decode())
    assert (card.data.license, card.data.library_name) == ("mit", "oddframe")
    for part in (
        "--model hf://ada/alarms",
        "Made for a test.",
        "It knows only red.",
        "| video_auc | 1.000 |",
        '"colour"',
        "`toy-plugin`",
    ):
        assert part in card.text
    assert oddframe("models", "hf://ada/alarms").stdout.strip() == card.text.strip()


def test_a_commit_keeps_its_meaning_when_the_branch_moves(hub, address, toy_model):
    core.load(toy_model, settings={"events.merge_s": 7}).push_to_hub("ada/alarms")
    assert [core.load(each).recipe.events.merge_s for each in (address, "hf://ada/alarms")] == [1, 7]


@pytest.mark.parametrize("private", [True, False])
def test_a_repository_that_is_not_as_visible_as_asked_gets_nothing(hub, detector, private):
    detector.push_to_hub("ada/alarms", private=private)
    hub.requests.clear()
    with pytest.raises(core.BundleError, match=f"exists and is {'private' if private else 'public'}"):
        detector.push_to_hub("ada/alarms", private=not private)
    assert not any(word in request for request in hub.requests for word in ("upload", "large", "commit"))


@pytest.mark.parametrize(
    "text", ["From /srv/cameras/lobby", r"C:\Users\ada", "~/clips", "hockey:/data/x", TOKEN, "rtsp://ada:pw@camera"]
)
def test_no_local_path_or_secret_is_published(hub, detector, text):
    with pytest.raises(core.BundleError, match=r"data\.credit of the manifest holds a") as refusal:
        detector.push_to_hub("ada/alarms", credit=text)
    assert (hub.requests, text in str(refusal.value)) == ([], False)
    assert detector.push_to_hub("ada/alarms", credit="Ada and/or Bo, https://example.org/data, 24 / 7")


def test_the_card_may_cite_links_but_not_one_with_a_login(hub, oddframe, toy_model):
    credit = "Ada, https://example.org/datasets/real-life-violence-situations-dataset?version=latest"
    limits = "See https://example.org/limits. Questions: ada@example.org"
    refused = oddframe("push", toy_model, "ada/alarms", "--credit", "Ada, https://ada:Zq1@example.org/data")
    assert (refused.exit_code, "Zq1" in refused.stderr, hub.requests) == (1, False, [])
    assert oddframe("push", toy_model, "ada/alarms", "--credit", credit, "--limits", limits).exit_code == 0
    card = hub.repos["ada/alarms"].files["README.md"].decode()
    assert (credit in card, limits in card) == (True, True)


def test_pushing_needs_a_login_a_trained_model_and_a_repository(hub, oddframe, toy_model, monkeypatch):
    for arguments, status, message in [
        (["toy", "ada/alarms"], 2, "no trained head"),
        ([toy_model, "alarms"], 2, "hf://USER/REPO"),
        ([toy_model], 2, "give MODEL and USER/REPO"),
        ([toy_model, "ada/alarms@v2"], 1, "main branch"),
        ([toy_model, "ada/alarms", "--license", "mit\nprivate: no"], 1, "license"),
    ]:
        result = oddframe("push", *arguments)
        assert (result.exit_code, message in result.stderr, hub.requests) == (status, True, [])
    monkeypatch.delenv("HF_TOKEN")
    assert "hf auth login" in oddframe("push", toy_model, "ada/alarms").stderr


def refuse(handler, usual):
    handler.answer(400, {"error": "Refused.", "errors": [{"message": "no such licence"}]})


def lose_the_answer(handler, usual):
    connection, handler.wfile = handler.wfile, io.BytesIO()
    usual()
    handler.wfile = connection


@pytest.mark.parametrize("step", ["validate-yaml", "preupload", "objects/batch", "/large/", "commit/main"])
def test_a_failed_push_deletes_only_the_repository_that_it_created(hub, detector, step):
    hub.repos["ada/empty"], hub.faults[step] = Repo(private=True), refuse
    for repo in ("ada/new", "ada/empty"):
        with pytest.raises(core.BundleError, match=f"could not publish to {repo}"):
            detector.push_to_hub(repo)
    assert hub.repos == {"ada/empty": Repo(private=True)}


def test_a_creation_whose_answer_is_lost_leaves_nothing(hub, detector):
    hub.faults["repos/create"] = lose_the_answer
    with pytest.raises(core.BundleError):
        detector.push_to_hub("ada/alarms")
    assert (hub.requests[-1], hub.repos) == ("DELETE /api/repos/delete", {})


def test_an_interrupted_push_leaves_nothing(hub, detector, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(HfApi, "preupload_lfs_files", interrupt)
    with pytest.raises(KeyboardInterrupt):
        detector.push_to_hub("ada/alarms")
    assert (hub.requests[-1], hub.repos) == ("DELETE /api/repos/delete", {})


def test_a_repository_that_someone_else_creates_meanwhile_is_not_deleted(hub, detector):
    def lose_the_race(handler, usual):
        hub.repos["ada/alarms"] = Repo(private=True)
        usual()

    hub.faults = {"repos/create": lose_the_race, "validate-yaml": refuse}
    with pytest.raises(core.BundleError, match="no such licence"):
        detector.push_to_hub("ada/alarms")
    assert list(hub.repos) == ["ada/alarms"]


@pytest.mark.parametrize(
    ("faults", "warning"),
    [({"commit/main": lose_the_answer}, "has received files"), ({"yaml": refuse, "delete": refuse}, "may be left")],
)
def test_a_new_repository_that_has_to_stay_is_named(hub, detector, caplog, faults, warning):
    hub.faults = faults
    with pytest.raises(core.BundleError, match="could not publish"):
        detector.push_to_hub("ada/alarms")
    assert (list(hub.repos), warning in caplog.text) == (["ada/alarms"], True)


@pytest.mark.parametrize("how", ["unreachable", "switched off"])
def test_it_works_offline_once_cached_and_says_so_if_not(hub, address, detector, monkeypatch, how):
    detector.push_to_hub("ada/other")
    core.load("hf://ada/alarms")
    hub.down = how == "unreachable"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", not hub.down)
    monkeypatch.setattr(_http.time, "sleep", lambda seconds: None)
    assert core.load("hf://ada/alarms").trained
    hub.requests.clear()
    assert (core.load(address).trained, hub.requests) == (True, [])
    with pytest.raises(core.DownloadError, match="is not cached, and this machine is offline"):
        core.load("hf://ada/other")


def test_the_clients_own_snapshot_folder_is_a_bundle(hub, address):
    core.load(address)
    assert core.load(next(Path(constants.HF_HUB_CACHE).glob("*/snapshots/*"))).trained


def test_gated_missing_and_private_each_have_a_message(hub, address, files, monkeypatch):
    def message(model):
        with pytest.raises(core.DownloadError) as failure:
            core.load(model)
        return str(failure.value)

    assert "there is no repository ada/nothing" in message("hf://ada/nothing")
    assert 'no branch, tag or commit "v9"' in message("hf://ada/alarms@v9")
    del files["manifest.json"]
    assert "has no file manifest.json" in message("hf://ada/alarms")
    hub.repos["ada/alarms"].gated = True
    assert "is gated" in message("hf://ada/alarms")
    monkeypatch.delenv("HF_TOKEN")
    assert "If it is private, log in" in message("hf://ada/alarms")


def test_corrupt_weights_are_refused_until_they_are_fetched_again(address, files):
    whole, files["weights.safetensors"] = files["weights.safetensors"], files["weights.safetensors"][:-1] + b"!"
    with pytest.raises(core.BundleError, match=r"is corrupt: weights\.safetensors") as failure:
        core.load(address)
    files["weights.safetensors"] = whole
    Path(re.search(r"Delete (.*) to download", str(failure.value))[1]).unlink()
    assert core.load(address).trained


def test_the_address_s_checksum_covers_the_manifest(address, files):
    change_manifest(files, thresholds={"alarm": 1})
    with pytest.raises(core.DownloadError, match="corrupt or was changed"):
        core.load(address)


def test_a_newer_format_is_refused_before_its_weights_are_fetched(hub, files):
    change_manifest(files, format_version=2)
    with pytest.raises(core.BundleError, match=r"format 2.*Upgrade oddframe"):
        core.load("hf://ada/alarms")
    assert not any("resolve" in request and "weights" in request for request in hub.requests)


def test_a_missing_plugin_is_named_by_its_package(address, monkeypatch):
    installed = catalog.installed()
    monkeypatch.setattr(installed, "entries", [entry for entry in installed.entries if entry.spec.name != "colour"])
    with pytest.raises(core.PluginError, match="pip install --upgrade toy-plugin"):
        core.load(address)
    monkeypatch.setattr(
        installed, "entries", [entry for entry in installed.entries if entry.distribution == "oddframe"]
    )
    with pytest.raises(core.PluginError, match=r'the extractor "colour" .* pip install toy-plugin$'):
        core.load(address)


def test_weights_past_the_limit_are_not_downloaded(hub, address):
    headers = {"X-Repo-Commit": hub.repos["ada/alarms"].head, "ETag": '"large"', "X-Linked-Size": 2**32 + 1}
    hub.faults["weights.safetensors"] = lambda request, _: request.answer(200, headers=headers)
    with pytest.raises(core.DownloadError, match="the most that is downloaded is 4,294,967,296"):
        core.load(address)
    assert not any(request.startswith("GET") and "weights" in request for request in hub.requests)


@pytest.mark.parametrize("model", ["hf://", "hf://ada", "hf://../x", "hf://ada/alarms@../../x", "hf://a/b/c"])
def test_a_wrong_address_asks_nothing(hub, model):
    with pytest.raises(core.ConfigError, match="hf://USER/REPO"):
        core.load(model)
    assert hub.requests == []


def test_one_command_publishes_our_models_and_a_name_can_then_point_there(hub, oddframe, address, monkeypatch):
    addresses = oddframe("push", "--all-to", "org").stdout.split()
    installed = catalog.installed()
    shipped = {name: path for name in installed.names("model") if (path := installed.model(name).path).is_dir()}
    assert len(addresses) == len(shipped) >= 4
    for name, folder in shipped.items():
        assert hub.repos[f"org/{name}"].files["weights.safetensors"] == (folder / "weights.safetensors").read_bytes()
        assert read_bundle(folder).manifest.license
    assert sum(file.stat().st_size for folder in shipped.values() for file in folder.iterdir()) < 30e6

    entry = catalog.Entry(core.ModelSpec("far", "Kept on the Hub", address, 1), "a plugin", None)
    monkeypatch.setattr(installed, "entries", [*installed.entries, entry])
    hub.requests.clear()
    assert re.search(r"far +yes, on the Hub", oddframe("models").stdout)
    assert hub.requests == []
    assert core.load("far").trained
    assert re.search(r"far +yes, on 16 clips +AUC 1.00 \(validation\) +1 MB", oddframe("models").stdout)
