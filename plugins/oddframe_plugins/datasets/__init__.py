"""Layouts of labelled footage."""

from oddframe import core


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    return [
        core.ComponentSpec("dataset", "folder", "One sub-folder for each class", f"{__name__}.folder:ClassFolders"),
        core.ComponentSpec("dataset", "csv", "A CSV file of paths and labels", f"{__name__}.label_csv:LabelCsv"),
    ]
