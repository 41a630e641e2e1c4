import sys
import textwrap
from importlib.metadata import distributions

import pytest

from oddframe import core
from oddframe.discovery import catalog, hooks

SUPPLIES_A_LOSS = """
from oddframe import core

@core.hookimpl
def oddframe_components():
    return [core.ComponentSpec("loss", "{name}", "", "{target}")]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays plugins out as pip does, and gives the catalog of them."""

    def install(**sources):
        for name, source in sources.items():
            module = f"{name}_{abs(hash(tmp_path))}"
            (tmp_path / f"{module}.py").write_text(textwrap.dedent(source))
            (info := tmp_path / f"{name}-1.0.dist-info").mkdir()
            (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
            (info / "entry_points.txt").write_text(f"[oddframe]\nplugin = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)
        return catalog.Catalog(point for found in distributions(path=[str(tmp_path)]) for point in found.entry_points)

    yield install
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def loss(name, target="toy_plugin.parts:Squared"):
    return SUPPLIES_A_LOSS.format(name=name, target=target)


def default_model(name, needs="words"):
    return f"""
        from oddframe import core

        @core.hookimpl
        def oddframe_models():
            return [core.ModelSpec("{name}", "", "model.toml", needs={needs!r}, default=True)]
    """


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import not_installed", "not_installed"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        (loss("b").replace("return [", "1 / 0; return ["), "ZeroDivisionError"),
        (loss("b").replace("oddframe_components", "oddframe_compnents"), "oddframe_compnents"),
        (loss("b").replace("@core.hookimpl", ""), "implements no hook"),
        (loss("b").replace('"loss"', '"los"'), "not a kind"),
        (loss("b").replace("return [", "return ['text', "), "not a ComponentSpec"),
        (loss("b").replace('"toy_plugin.parts:Squared"', "dict"), "must be text"),
        (default_model("b", needs="wrods"), "give one of 'nothing', 'labelled data'"),
        (default_model("b", needs=None), "needs=None"),
    ],
)
def test_a_broken_plugin_is_reported_and_disables_only_itself(install, caplog, source, reason):
    found = install(bad=source, good=loss("a"))
    assert found.names("loss") == ["a"]
    assert "plugin (bad 1.0) is broken" in caplog.text
    assert reason in caplog.text
    with pytest.raises(core.ConfigError, match=r"may belong to a broken plugin: plugin \(bad"):
        found.component("loss", "b")


def test_two_plugins_with_one_name_is_an_error_that_names_both(install):
    found = install(first=loss("same"), second=loss("same"), third=loss("other"))
    with pytest.raises(core.PluginError, match=r"(?=.*first 1\.0)(?=.*second 1\.0)"):
        found.component("loss", "same")
    assert issubclass(found.component("loss", "other"), core.Loss)


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("nowhere:Loss", "could not be imported"),
        ("json:JSONDecoder", "not a subclass"),
        ("oddframe.core:Loss", "forward"),
    ],
)
def test_a_bad_component_blames_its_plugin(install, target, reason):
    with pytest.raises(core.PluginError, match=rf"mine 1\.0.*{reason}"):
        install(mine=loss("a", target)).component("loss", "a")


def test_the_first_party_defaults():
    defaults = map(catalog.installed().default_model, ["nothing", "normal footage", "words", "labelled data"])
    assert list(defaults) == ["cctv-fast", "cctv-normal", "siglip-find", None]


def test_no_plugin_takes_over_a_first_party_default(install, caplog):
    found = install(before=default_model("a"), oddframe=default_model("own"), then=default_model("z"))
    assert (found.default_model("words"), caplog.text) == ("own", "")


def test_a_plugins_default_is_used_with_a_warning_where_oddframe_has_none(install, caplog):
    assert install(mine=default_model("a")).default_model("words") == "a"
    assert '"a" of the plugin plugin (mine 1.0)' in caplog.text


def test_of_two_plugins_defaults_neither_is_used(install, caplog):
    assert install(first=default_model("a"), second=default_model("b")).default_model("words") is None
    assert all(plugin in caplog.text for plugin in ("first 1.0", "second 1.0"))


def test_a_models_path_may_be_text():
    assert core.ModelSpec("mine", "", "some/folder").path.name == "folder"


def test_first_party_parts_arrive_by_entry_point_and_import():
    found = catalog.installed()
    assert not found.broken
    specs = [entry.spec for entry in found.entries if "(oddframe " in entry.plugin]
    components = [found.component(spec.kind, spec.name) for spec in specs if isinstance(spec, core.ComponentSpec)]
    assert {component.__name__ for component in components} >= {"TimmExtractor", "BiLT", "FocalLoss", "LabelCsv"}
    assert all(spec.path.exists() for spec in specs if isinstance(spec, core.ModelSpec))


def test_every_hook_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "plugins.md").read_text()
    names = [name for name in vars(hooks) if name.startswith("oddframe_")]
    assert names
    assert all(name in page for name in names)
