import re
import shlex

import pytest
import typer

from oddframe.cli.app import app
from oddframe.discovery.catalog import installed

COMMANDS = typer.main.get_command(app).commands


def _in_one_line(text):
    return " ".join(text.split())


def test_each_command_is_listed_whole_under_its_reader(oddframe):
    sections = dict(re.findall(r"\((\w+)\):\n(.*?)\n\n", oddframe("--help").stdout, re.DOTALL))
    listed = {reader: re.findall(r"^  (\S+)", rows, re.MULTILINE) for reader, rows in sections.items()}
    first = {reader: names[0] for reader, names in listed.items()}
    assert first == {"operators": "scan", "researchers": "train", "contributors": "plugins"}
    assert [name for names in listed.values() for name in names] == list(COMMANDS)
    assert "as it starts and as it ends." in _in_one_line(sections["operators"])


def test_it_says_what_the_default_model_finds(oddframe):
    assert "Default model: cctv-fast Finds fights" in _in_one_line(oddframe("--help").stdout)


def test_it_works_with_no_model_installed(oddframe, monkeypatch):
    monkeypatch.setattr(installed(), "entries", [])
    result = oddframe("--help")
    assert (result.exit_code, "scan" in result.stdout, "Default model" in result.stdout) == (0, True, False)


@pytest.mark.parametrize("words", [[], *([name] for name in COMMANDS)], ids=" ".join)
def test_the_examples_are_valid_commands(oddframe, words):
    examples = re.findall(r"^  oddframe (.*)", oddframe(*words, "--help").stdout.partition("Examples:")[2], re.M)
    assert examples
    for name, *arguments in map(shlex.split, examples):
        assert words in ([], [name])
        COMMANDS[name].make_context(name, arguments)  # raises on an unknown option or a missing argument
