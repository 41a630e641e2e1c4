import pytest
import typer

from oddframe import core
from oddframe.cli.app import app
from oddframe.cli.sinks import opened_sinks

OPTIONS = [
    pytest.param(command, option, id=f"{name} {option.opts[0]}")
    for name, command in typer.main.get_command(app).commands.items()
    for option in command.params
    if option.param_type_name == "option"
]


@pytest.mark.parametrize(("command", "option"), OPTIONS)
def test_no_value_of_any_option_is_dropped(oddframe, command, option):
    def parsed(*words):
        return command.make_context(command.name, list(words), resilient_parsing=True).params[option.name]

    name = option.opts[0]
    if option.multiple:
        assert list(parsed(name, "1", name, "2")) == ["1", "2"]
        return
    once, other = ([name], option.secondary_opts) if option.is_flag else ([name, "1"], [f"{name}=2"])
    assert parsed(*once, *once) == parsed(*once)
    if other:
        result = oddframe(command.name, *once, *other)
        assert (result.exit_code, name in result.stderr, "more than once" in result.stderr) == (2, True, True)


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        (["clips.before_s=1", "clips.before_s=2"], "more than once"),
        (["clips.to=elsewhere"], "would replace the destination"),
        (["clips.2.before_s=1"], "but 1 are in use"),
    ],
)
def test_no_setting_replaces_another(settings, hint, tmp_path):
    with (
        pytest.raises(core.ConfigError, match=hint),
        opened_sinks({"clips": str(tmp_path)}, [], settings, overwrite=False),
    ):
        pass


def test_a_setting_is_for_every_sink_of_a_name_or_for_one(tmp_path):
    one, two = (f"clips={tmp_path / name}" for name in "ab")
    settings = ["clips.2.before_s=2", "clips.before_s=1", "clips.before_s=1"]
    with opened_sinks({"clips": str(tmp_path / "a")}, [one, two], settings, overwrite=False) as sinks:
        assert [(sink.config.to.name, sink.config.before_s) for sink in sinks] == [("a", 1), ("b", 2)]
