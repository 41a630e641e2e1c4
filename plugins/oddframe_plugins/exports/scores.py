"""The sink `scores`: a row for each step."""

import numpy as np

from oddframe import core
from oddframe_plugins.exports.table import Table, cell, line

_ROWS_AT_ONCE = 10_000


class ScoreTable(Table):
    """A table of every step's score, for any label and for each."""

    COLUMNS = ("source", "start_s", "end_s", "start_time", "score")
    NAME = "scores"

    def __init__(self, config: Table.Config) -> None:
        super().__init__(config)
        self._columns: list[str] | None = None

    def scores(self, source: core.Source, scores: core.Scores) -> None:
        """With several models, a row has its own model's labels filled in, and then that model's name."""
        several = len(source.models) > 1
        models = source.models.values() if several else [source.labels]
        labels = list(dict.fromkeys(name for each in models for name in each.names))
        columns = [*(f"score_{label}" for label in labels), *["model"] * several]
        if columns != (self._columns or columns):
            raise core.ConfigError(f"{self.config.to} has the columns of other labels; give each model its own file")
        self._columns, name, own = columns, cell(source.name), source.labels.names
        model = [cell(source.model).replace("%", "%%")] * several
        row = line(["%s", "%.3f", "%.3f", "%s", "%.6f", *("%.6f" * (label in own) for label in labels), *model])
        values = scores.values[:, [own.index(label) for label in labels if label in own]]
        steps = np.column_stack([scores.start_s, scores.end_s, source.labels.overall(scores.values), values])
        for first in range(0, len(steps), _ROWS_AT_ONCE):
            rows = (
                row % (name, start_s, end_s, _wall_time(source, start_s), *numbers)
                for start_s, end_s, *numbers in steps[first : first + _ROWS_AT_ONCE].tolist()
            )
            self.write(source, float(steps[first, 0]), "".join(rows), more_columns=columns)


def _wall_time(source: core.Source, seconds: float) -> str:
    time = source.time_at(seconds)
    return time.isoformat(timespec="milliseconds") if time else ""
