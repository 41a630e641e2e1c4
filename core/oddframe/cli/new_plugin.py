"""`oddframe new-plugin`."""

import importlib.util
import keyword
import re
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from oddframe.types.errors import ConfigError

_TEMPLATE = Path(__file__).with_name("plugin_template")


def new_plugin(name: Annotated[str, typer.Argument(metavar="NAME", help="Such as oddframe-thermal.")]) -> None:
    """Write a plugin in ./NAME, with one of each component, a model and tests."""
    names, folder = _names(name), Path(name)
    if folder.exists(follow_symlinks=False) and not (folder.is_dir() and not any(folder.iterdir())):
        raise ConfigError(f"./{name} exists, and is not an empty folder")
    for template in _TEMPLATE.rglob("*.tmpl"):
        parts = template.relative_to(_TEMPLATE).with_suffix("").parts
        path = folder.joinpath(*(names["module"] if part == "package" else part for part in parts))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(template.read_text("utf-8")).substitute(names), "utf-8")
    steps = ["", f"cd {name}", "pip install -e '.[test]'", "pytest", f"oddframe plugins {names['name']}"]
    print(f"Wrote ./{name}. Next:" + "\n  ".join(steps))


def _names(package: str) -> dict[str, str]:
    """What `pip`, Python and recipes each call it."""
    from oddframe.discovery.catalog import installed

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", package) or len(package) > 60:
        raise ConfigError(
            f'"{package}" cannot name a package; use up to 60 letters, digits and dashes, as in my-plugin'
        )
    module = package.lower().replace("-", "_")
    name = module.removeprefix("oddframe_").replace("_", "-")
    found = importlib.util.find_spec(module)
    if keyword.iskeyword(module) or module == "tests" or (found and found.origin):
        raise ConfigError(f'"{module}" already means something to Python; choose another name')
    if any(entry.spec.name == name for entry in installed().entries):
        raise ConfigError(f'an installed plugin already supplies something named "{name}"; choose another name')
    return {"package": package, "module": module, "name": name}
