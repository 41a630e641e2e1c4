"""The contract of a data set."""

import tempfile
from pathlib import Path

from oddframe.interfaces.dataset import Record
from oddframe.model.modules import configured
from oddframe.testing.promises import Options, require
from oddframe.types.errors import DataError
from oddframe.types.recipe import Part


def check_dataset(name: str, root: str | Path, options: Options = None) -> None:
    """On a sample in its layout: records of sources that exist, the same every time; and an error for no sample."""
    component, config = configured("dataset", Part(name=name, **(options or {})))
    records = list(component(config).records(Path(root)))
    require(records, f"it lists nothing in {root}")
    require(all(isinstance(record, Record) for record in records), "it must give core.Record objects")
    require(list(component(config).records(Path(root))) == records, "it must list the same, in one order, every time")
    require(len(set(records)) == len(records), "it must not list a record twice")
    splits: dict[str, str] = {}
    for record in records:
        require(record.source.exists(), f"it lists {record.source}, which does not exist")
        require(isinstance(record.label, str) and record.label.strip(), f"{record.source} must have a label, as text")
        if record.split and record.group is not None:
            splits.setdefault(record.group, record.split)
            require(splits[record.group] == record.split, f'the group "{record.group}" must be in only one split')
    with tempfile.TemporaryDirectory() as empty:
        try:
            list(component(config).records(Path(empty)))
        except DataError, OSError:  # `train` reports either
            return
    raise AssertionError("for an empty folder it must raise core.DataError, saying what layout it expects")
