"""`oddframe models`."""

from oddframe.cli.text import table


def models() -> None:
    """List the named models."""
    from oddframe.discovery.catalog import installed
    from oddframe.discovery.hooks import ModelSpec

    specs = [entry.spec for entry in installed().entries if isinstance(entry.spec, ModelSpec)]
    rows = [(spec.name, "yes" if spec.path.is_dir() else "no", spec.summary) for spec in specs]
    print(table([("NAME", "TRAINED", "SUMMARY"), *rows]))
