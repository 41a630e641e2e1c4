"""What to tell someone who has a model that cannot score yet."""

from oddframe import core
from oddframe.discovery.catalog import installed
from oddframe.recipe import Recipe


def what_it_needs(name: str, recipe: Recipe) -> str:
    if recipe.loss is None and issubclass(installed().component("head", recipe.head.name), core.TextHead):
        return f'"{name}" needs words: `--find TEXT`, or `detector.find(TEXTS)` in Python.'
    return (
        f'"{name}" has no trained head, so it gives no scores. Train one with '
        f"`oddframe train {name} DATA --out DIR`, or with `detector.fit(DATA)` in Python."
    )
