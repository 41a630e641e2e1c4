"""A password reaches no output, wherever its address is typed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st

from http_camera import HttpCamera
from oddframe.cli.app import app
from oddframe.types import redaction

ADDRESSES = [
    "rtsp://admin:Zq1@127.0.0.1:{port}/s",
    "admin:Zq1@127.0.0.1:{port}/s",
    "rtsp:/admin:Zq1@127.0.0.1:{port}/s",
    "rtsp://admin:Zq 'Zq\",Zq=Zq\\Zq/Zq#Zqé@127.0.0.1:{port}/s",
    "http://127.0.0.1:{port}/v.cgi?user=admin&pwd=Zq1",
    "127.0.0.1:{port}/v.cgi?user=admin&pwd=Zq1",
    "https://127.0.0.1:{port}/services/T1/ZqKq0aPzLm3vB9nRt2",
]
COMMANDS = typer.main.get_command(app).commands


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(redaction, "_remembered", {})


@pytest.fixture(scope="module")
def addresses():
    with HttpCamera() as server:
        yield [address.format(port=server.server_port) for address in ADDRESSES]


@pytest.fixture
def check(oddframe, tmp_path):
    def run(*arguments):
        redaction._remembered.clear()
        result = oddframe(*arguments)
        assert result.exit_code, arguments
        assert "zq" not in (result.stdout + result.stderr + str(list(tmp_path.rglob("*")))).lower(), arguments
        return result.stderr

    return run


@pytest.mark.parametrize("name", COMMANDS)
def test_in_every_argument_and_option(name, check, addresses):
    parameters = COMMANDS[name].params
    positions = [each for each in parameters if each.param_type_name == "argument"]
    options = [each for each in parameters if each not in positions]

    def needed(but=None):
        return [word for each in options if each.required and each is not but for word in (each.opts[0], 1)]

    for address in addresses:
        for at in range(len(positions) + 1):  # and one too many
            words = ["a/b"] * len(positions)
            words[at : at + 1] = [address]
            # With no such model, a watch ends even if it was given a camera.
            said = check(name, *words, *needed(), *["--model", "absent"] * (name == "watch"))
            assert "***" in said or name == "watch", (words, said)
        for option in options:
            before = [name, *["webcam://absent" if name == "watch" else "a/b"] * len(positions), *needed(but=option)]
            if option.is_flag:
                check(*before, f"{option.opts[0]}={address}")
            elif option.name in ("credit", "limits") and address.startswith("http"):  # a link, for the model card
                check(*before, option.opts[0], address)
            elif option.metavar not in ("URL", "ADDRESS"):
                said = check(*before, option.opts[0], address)
                assert "***" in said or "Input should be a valid" in said, (option.name, said)


def test_in_place_of_a_command_or_an_option(check, addresses):
    for address in addresses:
        assert "No such command" in check(address)
        for word in (f"--{address}", f"--bogus={address}", f"-{address}"):
            check(word)
            check("scan", word)


def test_in_an_option_for_another_kind_of_address(check, addresses, toy_model, recording):
    for address in addresses[:4]:
        for words in (["--webhook", address], ["--mqtt", address], ["--sink", f"mqtt={address}"]):
            assert "***" in check("scan", recording, "--model", toy_model, *words)


def test_in_a_setting(check, addresses, clips):
    for address in addresses:
        for setting in (f"head.dropout={address}", f"head.name={address}", f"head.dropout={json.dumps([address])}"):
            assert "***" in check("train", "toy", clips, "--out", "model", "--set", setting)
        assert "***" in check("scan", "a.mp4", "--clips", "clips", "--set", f"clips.before_s={address}")


def test_as_the_file_or_folder_of_a_sink(check, addresses):
    for address in addresses:
        for sink in ("csv", "clips", "report"):
            assert "is an address" in check("scan", "a.mp4", "--sink", f"{sink}={address}")
            assert "is an address" in check("scan", "a.mp4", "--sink", sink, "--set", f"{sink}.to={address}")


def test_in_a_toml_file(check, addresses, tmp_path):
    camera = '[[camera]]\nurl = "webcam://absent"\n'
    for text in map(json.dumps, addresses):
        for line in (f"{text} = 1", f"[{text}]", *(f"{key} = {text}" for key in ("threshold", "ignore", "ca_file"))):
            (tmp_path / "site.toml").write_text(camera + line)
            check("watch", "--cameras", "site.toml")
        for line in (f"{text} = 1", f"[{text}]", f"[window]\n{text} = 1", f"[window]\nsteps = {text}"):
            (tmp_path / "recipe.toml").write_text(line)
            assert "***" in check("train", "recipe.toml", "data", "--out", "model")


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_in_a_log_a_warning_a_traceback_and_a_usage_error(encoding):
    program = """
import logging, sys, threading, warnings
from oddframe.cli.app import app

def fail():
    raise ValueError("rtsp://admin:Zq1@cam/s")

@app.command()
def careless():
    logging.warning("%r", "rtsp://admin:Zq1@cam/s")
    warnings.warn("no answer from http://cam/v?pwd=Zq1.")
    print("rtsp://admin:Zq1@cam/s", flush=True)
    (thread := threading.Thread(target=fail)).start()
    thread.join()
    fail()

app()
"""
    for word, count in [("careless", 5), ("admin:Zq1@cam/s", 1)]:
        environment = os.environ | {"PYTHONIOENCODING": encoding}
        done = subprocess.run([sys.executable, "-c", program, word], capture_output=True, text=True, env=environment)
        assert "Zq" not in done.stdout + done.stderr
        assert (done.stdout + done.stderr).count("***") >= count


@pytest.mark.parametrize(
    "name", ["gate-12:00@2x.mp4", "me@site.org/a.mp4", "gate:east@2x.mp4", "gate:a@site/b.mp4", "x/pwd=1/a.mp4"]
)
def test_a_file_s_name_is_left_alone(oddframe, toy_model, recording, tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(recording, name)
    result = oddframe("scan", name, "--model", toy_model, "--json", "--csv", "events-12:00@gate.csv")
    assert (result.exit_code, json.loads(result.stdout)["source"]) == (0, name)
    assert name in (tmp_path / "events-12:00@gate.csv").read_text()


@pytest.mark.parametrize(
    "text",
    [
        r"C:\footage\me@site\a.mp4",
        "ucf-crime:/home/me@site/data",
        "run-12:00@gate",
        "runs/vit_token=cls",
        "hf://you/model@0123456789abcdef0123456789abcdef01234567",
        "note: meet @home",
    ],
)
def test_other_text_is_left_alone(text):
    redaction.remember(text)
    assert redaction.redacted(text) == text


def test_as_a_quoted_path(addresses):
    for address in addresses:
        redaction.remember(address)
        assert "Zq" not in redaction.redacted(repr(Path("site") / address))


def test_what_is_hidden_already_is_left_alone():
    assert redaction.redacted(line := "rtsp://***@cam/v?pwd=***: watching at 96x64") == line


@given(st.text("\"\\@:/?&=', é\na", max_size=8), st.booleans(), st.booleans())
def test_json_stays_json(noise, in_login, remembered):
    address = f"rtsp://admin:Zq{noise}Zq@10.0.0.5/s" if in_login else f"http://10.0.0.5/v?pwd=Zq{noise}"
    redaction._remembered.clear()
    if remembered:
        redaction.remember(address)
    line = redaction.redacted(json.dumps({"source": address, "next": "a@b", "score": 1}))
    assert list(json.loads(line).items())[1:] == [("next", "a@b"), ("score", 1)]
    assert not remembered or "Zq" not in line
