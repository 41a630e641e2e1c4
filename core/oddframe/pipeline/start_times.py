"""The wall-clock time at which a recording begins, as the user gives it."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from oddframe.types.errors import ConfigError
from oddframe.types.timeline import Timeline

_FIELDS = {"Y": r"\d{4}", "y": r"\d\d", "m": r"\d\d", "d": r"\d\d", "H": r"\d\d", "M": r"\d\d", "S": r"\d\d"}
_PATTERN = "%Y%m%d_%H%M%S"
_YEARS = range(1970, 2100)  # a serial number in a name can read as a time in any year


class StartTimes:
    """From one time, for one video; or from a pattern that finds a time in each path; or else from each file.

    A time with no zone is local, and every time is given back in the local zone unless the user named another.
    """

    def __init__(self, given: datetime | str | None, videos: int) -> None:
        self._pattern = given if isinstance(given, str) and "%" in given else None
        self._time = None if self._pattern or given is None else _parsed(given)
        if self._time and videos > 1:
            raise ConfigError(
                f"one start time cannot be that of {videos} videos; a pattern like {_PATTERN} reads names"
            )
        if self._pattern:
            fields = re.findall(r"%(.?)", self._pattern.replace("%y", "%Y"))
            if sorted(fields) not in (sorted("YmdHM"), sorted("YmdHMS")):
                raise ConfigError(f'the pattern "{given}" needs %Y or %y, %m, %d, %H, %M and optionally %S, each once')

    def dated(self, timeline: Timeline) -> Timeline:
        if timeline.error:
            return timeline
        if self._pattern is None:
            return replace(
                timeline, started_at=self._time or (timeline.started_at and timeline.started_at.astimezone())
            )
        pieces = re.split(r"%(.)", self._pattern)
        search = "".join(_FIELDS[piece] if at % 2 else re.escape(piece) for at, piece in enumerate(pieces))
        # A name may hold the time of its end too, after that of its start.
        for text in (Path(timeline.source).name, Path(timeline.source).absolute().as_posix()):
            for found in re.findall(rf"(?<!\d){search}", text):
                with suppress(ValueError):
                    return replace(timeline, started_at=_zoned(datetime.strptime(found, self._pattern)))
        note = f"its path has no time like {self._pattern}, so it has no wall-clock times"
        return replace(timeline, started_at=None, notes=[*timeline.notes, note])


def _zoned(time: datetime) -> datetime:
    if time.year not in _YEARS:
        raise ValueError("no recording is of that year")
    # A fixed offset: adding seconds to a time in a named zone would go wrong where the clocks change.
    return time.astimezone(timezone(offset) if (offset := time.utcoffset()) is not None else None)


def _parsed(given: datetime | str) -> datetime:
    try:
        if isinstance(given, str):
            parts = re.fullmatch(
                r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[T_,\s]+(\d\d?)(.*?)\s*(UTC|Z)?", given.strip().upper()
            )
            year, month, day, hour, rest, utc = parts.groups("") if parts else [""] * 6
            text = f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}{utc and 'Z'}" if parts else given.strip()
            if len(text) <= len("2027-01-04"):
                raise ValueError("no time of day")
            time = datetime.fromisoformat(text)
        else:
            time = given
        return _zoned(time)
    except ValueError as error:
        raise ConfigError(
            f'the start time is "{given}"; write the year first, from {_YEARS[0]} to {_YEARS[-1]}, and a 24-hour time, '
            f'as in "2027-01-04 14:30:00", or a pattern for file names, as in {_PATTERN}'
        ) from error
