"""What `--help` adds to typer's own: commands grouped by reader, the default model, and examples."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup

from oddframe.cli import options
from oddframe.cli.terminal import printable

_FIRST_EXAMPLES = [
    "scan lobby.mp4 recordings/",
    "scan recordings/ --report review",
    "watch rtsp://192.0.2.10/stream2 --clips alarms/",
]
_EXAMPLES = {
    "scan": [
        "scan lobby.mp4 recordings/ --report review",
        "scan lobby.mp4 --model my-model --model other-model",
        "scan today.mp4 --normal last-week/",
        'scan yard.mp4 --find "a fire" --json',
    ],
    "watch": [
        "watch rtsp://192.0.2.10/stream2 --clips alarms/",
        "watch --cameras site.toml --mqtt mqtt://localhost/alerts",
    ],
    "calibrate": ["calibrate my-model quiet-week/ --false-alarms-per-day 2 --out site"],
    "models": ["models", "models my-model"],
    "cache": ["cache", "cache --clear"],
    "doctor": ["doctor"],
    "train": ["train MODEL clips/ --out my-model", "train MODEL labels.csv --set training.epochs=10 --out my-model"],
    "evaluate": ["evaluate my-model test-clips/", "evaluate my-model labels.csv --out runs/mine --json"],
    "experiment": [
        "experiment MODEL clips/ --seeds 5 --out runs/baseline",
        "experiment MODEL clips/ --seeds 5 --set window.steps=20 --out runs/20",
    ],
    "compare": ["compare runs/baseline runs/20"],
    "extract": ["extract MODEL archive/ labels.csv", "extract MODEL /mnt/archive --ray head-node:6379"],
    "export": ["export my-model --out my-model.onnx"],
    "push": ["push my-model you/lobby --public --license apache-2.0"],
    "plugins": ["plugins", "plugins --check"],
    "new-plugin": ["new-plugin oddframe-thermal"],
}


class GroupWithHelp(TyperGroup):
    """Lists each command under its `rich_help_panel`. Typer does so only with rich, which is slow to import."""

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        from oddframe.discovery.catalog import installed

        super().format_help_text(ctx, formatter)
        catalog = installed()
        name = catalog.default_model("nothing")
        if specs := [entry.spec for entry in catalog.entries if (entry.kind, entry.spec.name) == ("model", name)]:
            with formatter.section("Default model"):
                formatter.write_dl([(printable(specs[0].name), printable(specs[0].summary))])

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width, sections = max(map(len, self.commands)), defaultdict(list)
        for name, command in self.commands.items():
            assert isinstance(command, TyperCommand)
            sections[command.rich_help_panel or "Commands"].append((name.ljust(width), command.help or ""))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(formatter, _FIRST_EXAMPLES)
        formatter.write_paragraph()
        formatter.write_text("`oddframe COMMAND --help` gives a command's options and more examples.")


class CommandWithHelp(options.Command):
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(formatter, _EXAMPLES[self.name or ""])


def _write_examples(formatter: Any, examples: list[str]) -> None:
    with formatter.section("Examples"):
        for example in examples:  # not wrapped, so that each can be copied
            formatter.write(f"  oddframe {example}\n")
