"""What `oddframe scan` prints: a table or JSON as each video finishes, and then a summary."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from oddframe.cli.terminal import clock, counted, printable, say

if TYPE_CHECKING:
    from oddframe.types.events import Event
    from oddframe.types.timeline import Timeline

_Row = tuple[str, str, str, str, str]


def print_timelines(timelines: Iterable[Timeline], labels: Sequence[str], *, as_json: bool, began_s: float) -> int:
    """Gives the number that could not be read."""
    label_width = max(map(len, [*labels, "no events"]))
    count: Counter[str] = Counter()
    footage_s = skipped_s = 0.0
    for timeline in timelines:
        for note in timeline.notes:
            say(f"note: {printable(timeline.source)}: {note}")
        if timeline.error:
            say(f"error: {printable(timeline.source)}: {timeline.error}")
        if as_json:
            print(json.dumps(timeline.to_dict()), flush=True)
        else:
            heading = [] if count else [("START", "END", "FOUND", "SCORE", "VIDEO")]
            for start, end, found, score, source in heading + _rows(timeline):
                print(printable(f"{start:<10} {end:<10} {found:<{label_width}}  {score:<5}  {source}"), flush=True)
        count["failed" if timeline.error else "read"] += 1
        count.update(events=len(timeline.events), gaps=len(timeline.gaps))
        footage_s, skipped_s = footage_s + (timeline.duration_s or 0), skipped_s + _skipped_s(timeline)
    summary = [
        f"{counted(count['events'], 'event')} in {counted(count['read'], 'video')} ({clock(footage_s)})",
        f"scanned in {time.monotonic() - began_s:.1f} s",
        *([f"{counted(count['gaps'], 'gap')} not examined"] if count["gaps"] else []),
        *([f"{clock(skipped_s)} skipped and not examined"] if skipped_s else []),
        *([f"{count['failed']} could not be read"] if count["failed"] else []),
    ]
    say(", ".join(summary))
    return count["failed"]


def _rows(timeline: Timeline) -> list[_Row]:
    source = timeline.source
    if timeline.duration_s is None:
        return [("", "", "NOT READ", "", f"{source} ({timeline.error})")]
    found = [
        (event.start_s, event.end_s, event.label, f"{event.score:.2f}", source + _remarks(event, timeline))
        for event in timeline.events
    ]
    for gap in timeline.gaps:  # at least as long as the clock's last digit
        end_s = max(gap.end_s, gap.start_s + 0.1)
        found.append((gap.start_s, end_s, "GAP", "", f"{source} (not examined: {gap.reason})"))
    rows = [(clock(start_s), clock(end_s), label, score, name) for start_s, end_s, label, score, name in sorted(found)]
    if not timeline.events:  # with no times, since those would cover the gaps
        partly = " (in what was examined)" if timeline.gaps else ""
        rows.insert(0, ("", "", "no events", f"{timeline.score:.2f}", source + partly))
    if timeline.skipped:
        amount = f"{clock(_skipped_s(timeline))} of {clock(timeline.duration_s)}"
        rows.append(("", "", "SKIPPED", "", f"{source} (not examined: {amount}; --json says which)"))
    return rows


def _skipped_s(timeline: Timeline) -> float:
    return sum(stretch.end_s - stretch.start_s for stretch in timeline.skipped)


def _remarks(event: Event, timeline: Timeline) -> str:
    when = timeline.time_at(event.start_s)
    where = event.box and " ({0:.0%} to {2:.0%} across, {1:.0%} to {3:.0%} down)".format(*event.box)
    return (f" at {when:%Y-%m-%d %H:%M:%S}" if when else "") + (where or "")
