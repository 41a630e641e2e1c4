"""The commands that hand a model to others: `export` and `push`."""

from pathlib import Path
from typing import Annotated

import typer

from oddframe.cli import options
from oddframe.cli.terminal import say
from oddframe.types.errors import ConfigError


def export(
    model: options.Model,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .onnx file to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier FILE.")] = False,
) -> None:
    """Write a model as ONNX, with its preprocessing."""
    from oddframe.api import load

    load(model, device="cpu").export(out, overwrite=overwrite)
    say(f"saved to {out}")


def push(
    model: Annotated[str | None, typer.Argument(metavar="MODEL", help=options.MODEL_HELP)] = None,
    repo: Annotated[str | None, typer.Argument(metavar="USER/REPO", help="Where it goes on the Hub.")] = None,
    public: Annotated[bool, typer.Option("--public", help="Let anyone download it.")] = False,
    license: Annotated[str | None, typer.Option(help="The Hub's name for its licence, such as apache-2.0.")] = None,
    credit: Annotated[str | None, typer.Option(help="Who made the training data, and its terms.")] = None,
    limits: Annotated[str | None, typer.Option(help="What a user should know before relying on it.")] = None,
    all_to: Annotated[
        str | None, typer.Option(metavar="ORG", help="Publish each of oddframe's own trained models, as ORG/NAME.")
    ] = None,
) -> None:
    """Publish a trained model on the Hugging Face Hub, privately by default."""
    from oddframe.api import open_model
    from oddframe.discovery.catalog import address_of

    if all_to and not (model or repo):
        targets = {name: f"{all_to}/{name}" for name in _own_trained_models()}
    elif model and repo and not all_to:
        targets = {model: repo}
    else:
        raise ConfigError("give MODEL and USER/REPO, or only --all-to ORG")
    for name, target in targets.items():
        address_of(target)
        detector = open_model(name, device="cpu")
        print(
            detector.push_to_hub(target, private=not public, license=license, credit=credit, limits=limits), flush=True
        )
        say(f"published {name} to {target}, which is {'public' if public else 'private'}")


def _own_trained_models() -> list[str]:
    """Only first-party models: those of other plugins may be private."""
    from oddframe.discovery.catalog import installed
    from oddframe.discovery.hooks import ModelSpec

    specs = (entry.spec for entry in installed().entries if entry.distribution == "oddframe")
    return [spec.name for spec in specs if isinstance(spec, ModelSpec) and Path(spec.path).is_dir()]
