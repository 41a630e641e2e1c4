"""The docs' examples run as they are written."""

import itertools
import os
import re
import shlex
import shutil
import tomllib

import pytest

import performance_page
from oddframe import core, testing
from oddframe.api import open_model
from oddframe.cli.options import parse_settings
from oddframe.model.modules import configured


@pytest.fixture
def blocks(pytestconfig):
    def read(page, language):
        return re.findall(rf"```{language}\n(.*?)```", (pytestconfig.rootpath / "docs" / page).read_text(), re.DOTALL)

    return read


def test_the_python_examples(blocks, mobilenet, clips, recording, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(recording, "lobby.mp4")
    for name in ("clips", "other_clips"):
        shutil.copytree(clips, name)
    for example in blocks("python.md", "python"):
        exec(example, {})
    assert core.load("my-model").labels == ("alarm",)


def test_the_tutorial(pytestconfig, python, hub, tmp_path):
    """As written, but that pip installs offline and into a folder of the test's own."""
    for number in range(18):
        label = ["normal", "fight"][number % 2]
        testing.write_clip(tmp_path / "clips" / label / f"{number}.mp4", incident=label == "fight", seed=number)
    site, printed = tmp_path / "site", ""
    here = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    page = (pytestconfig.rootpath / "docs" / "tutorial.md").read_text()
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            (tmp_path / block.partition("\n")[0].removeprefix("# ")).write_text(block)
            continue
        for words in map(shlex.split, block.splitlines()):
            if words[0] == "pip":
                words += [
                    "--no-index",
                    "--no-build-isolation",
                    "--no-deps",
                    *["--target", site] * (words[1] == "install"),
                ]
            printed += python("-m", *words, **here)
            here["env"]["PYTHONPATH"] = os.pathsep.join([str(site), *(file.read_text() for file in site.glob("*.pth"))])
    assert printed.count("7 passed") == 2
    assert "Share of features dropped" in printed
    assert re.search(r"fight +[01]\.\d\d +clips/fight/1\.mp4", printed)
    assert list(tmp_path.glob("dist/oddframe_peak-*.whl"))


def test_the_commands_for_results_that_were_not_rerun_lack_only_their_data(pytestconfig, oddframe, tmp_path):
    page = (pytestconfig.rootpath / "docs" / "results.md").read_text()
    commands = [command.split() for command in re.findall(r"`oddframe (experiment [^`]+)`", page)]
    assert len(commands) > 10
    for command in commands:
        settings = parse_settings([word for before, word in itertools.pairwise(command) if before == "--set"])
        recipe = open_model(command[1], settings=settings).recipe
        assert all(configured(kind, getattr(recipe, kind)) for kind in ("extractor", "head", "loss"))
        result = oddframe(*(word.replace("ROOT", str(tmp_path)).replace("runs", str(tmp_path)) for word in command))
        assert (result.exit_code, str(tmp_path) in result.stderr) == (1, True), result.stderr


def test_the_performance_page_shows_the_saved_figures():
    assert performance_page.PAGE.read_text() == performance_page.text()


def test_links_between_pages_lead_somewhere(pytestconfig):
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [*pytestconfig.rootpath.glob("*.md"), *pytestconfig.rootpath.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            assert not anchor or anchor in anchors(linked), (page.name, target, anchor)


def test_the_readme_lists_every_page(pytestconfig):
    readme = (pytestconfig.rootpath / "README.md").read_text()
    assert [page.name for page in pytestconfig.rootpath.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_every_environment_variable_is_listed(pytestconfig):
    def sources(*folders):
        return [file.read_text() for folder in folders for file in (pytestconfig.rootpath / folder).rglob("*.py")]

    product = sources("core", "plugins", "registry")
    used = set(re.findall(r"\bODDFRAME_[A-Z_]+", "".join(product + sources("tests", "bench", "examples"))))
    for text in product:
        used |= set(re.findall(r'(?:environ\[|environ\.\w+\(|getenv\()"(\w+)"', text))
        if "os.environ" in text:  # a name may reach it through a constant, an argument or a table
            used |= set(re.findall(r'"([A-Z]+(?:_[A-Z]+)+)"', text))
    listed = set(re.findall(r"`(\w+)`", (pytestconfig.rootpath / "docs" / "environment.md").read_text()))
    assert used - listed <= {"ENABLE_RAY_CLUSTER"}  # an attribute of Ray, not a variable
    assert {name for name in listed - used if name.startswith("ODDFRAME_")} == set()


def test_the_recipe_shows_every_default(blocks):
    written = tomllib.loads(blocks("training.md", "toml")[0])
    recipe = core.Recipe.parse(written)
    for section in ("labels", "window", "events", "training", "augment"):
        assert written[section] == type(getattr(recipe, section))().model_dump(exclude_none=True)
    for kind, required in [("extractor", {"model": written["extractor"]["model"]}), ("head", {}), ("loss", {})]:
        part = getattr(recipe, kind)
        assert part.options == configured(kind, part)[0].Config(**required).model_dump(exclude_none=True)
