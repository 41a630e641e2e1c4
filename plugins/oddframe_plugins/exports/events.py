"""The sink `csv`: a row for each event, and for all that must not be mistaken for normal footage."""

from typing import Any

from oddframe import core
from oddframe_plugins.exports.table import Table, cell, line


class EventTable(Table):
    """A table of events, gaps, skipped stretches, files with no events and files that could not be read."""

    COLUMNS = ("source", "type", "label", "score", "start_s", "end_s", "start_time", "end_time", "reason", "clip")

    def __init__(self, config: Table.Config) -> None:
        super().__init__(config)
        self._unreadable = ""

    def scores(self, source: core.Source, scores: core.Scores) -> None:
        self._add(source, "")  # footage was examined, so even a table with no rows is a result

    def notice(self, source: core.Source, notice: core.Notice) -> None:
        if notice.over:
            fields = notice.to_dict(source)
            self._add(source, self._row(source, fields | {"type": fields["type"].removesuffix("_end")}))

    def end(self, source: core.Source, timeline: core.Timeline | None) -> None:
        if timeline and timeline.error:
            self._unreadable += self._row(source, {"type": "unreadable", "reason": timeline.error})
            if not self.would_replace():  # a mistyped path should not cost the earlier result
                self._add(source, "", result=False)
        elif timeline and not timeline.events:  # with no times, since those would cover the gaps
            self._add(source, self._row(source, {"type": "no events", "score": timeline.to_dict()["score"]}))

    def _add(self, source: core.Source, row: str, *, result: bool = True) -> None:
        rows, self._unreadable = self._unreadable + row, ""
        self.write(source, rows, more_columns=["model"], result=result)

    def _row(self, source: core.Source, fields: dict[str, Any]) -> str:
        values = [source.name, *(fields.get(column, "") for column in self.COLUMNS[1:]), source.model]
        return line([cell(value) if isinstance(value, str) else str(value) for value in values])
