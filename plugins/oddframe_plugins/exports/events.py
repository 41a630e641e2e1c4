"""The sink `csv`: a row for each event, and for all that must not be mistaken for normal footage."""

from typing import Any

from oddframe import core
from oddframe_plugins.exports.table import Table, cell, line


class EventTable(Table):
    """A table of events, gaps, skipped intervals, files with no events and files that could not be read."""

    COLUMNS = ("source", "type", "label", "score", "start_s", "end_s", "start_time", "end_time", "reason", "clip")
    NAME = "csv"

    def __init__(self, config: Table.Config) -> None:
        super().__init__(config)
        self._unreadable = ""

    def scores(self, source: core.Source, scores: core.Scores) -> None:
        self._add(source, float(scores.end_s[-1]), "")  # footage was examined, so a table with no rows is a result

    def notice(self, source: core.Source, notice: core.Notice) -> None:
        if notice.over:
            fields = notice.to_dict(source)
            fields["type"] = fields["type"].removesuffix("_end")
            self._add(source, notice.about.end_s, self._row(source, fields))

    def end(self, source: core.Source, timeline: core.Timeline | None) -> None:
        if timeline and timeline.error:
            self._unreadable += self._row(source, {"type": "unreadable", "reason": timeline.error})
            if not self.would_replace():  # a mistyped path should not cost the earlier result
                self._add(source, 0, "", result=False)
        elif timeline and not timeline.events:  # with no times, since those would cover the gaps
            self._add(source, 0, self._row(source, {"type": "no events", "score": timeline.to_dict()["score"]}))

    def _add(self, source: core.Source, at_s: float, row: str, *, result: bool = True) -> None:
        rows, self._unreadable = self._unreadable + row, ""
        self.write(source, at_s, rows, more_columns=["model"], result=result)

    def _row(self, source: core.Source, fields: dict[str, Any]) -> str:
        values = [source.name, *(fields.get(column, "") for column in self.COLUMNS[1:]), source.model]
        return line([cell(value) if isinstance(value, str) else str(value) for value in values])
