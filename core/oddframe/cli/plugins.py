"""`oddframe plugins`."""

from oddframe.cli.terminal import say
from oddframe.cli.text import table
from oddframe.errors import PluginError


def plugins() -> None:
    """List the components that the installed plugins supply."""
    from oddframe.discovery.catalog import installed

    catalog = installed()
    rows = [(entry.kind, entry.spec.name, entry.plugin, entry.spec.summary) for entry in catalog.entries]
    print(table([("KIND", "NAME", "PLUGIN", "SUMMARY"), *sorted(rows)]))
    for kind, name in sorted({row[:2] for row in rows}):
        try:
            catalog.find(kind, name)
        except PluginError as clash:
            say(f"error: {clash}")
