"""`oddframe scan`, and what it prints: a table or JSON as each video finishes, and then a summary."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oddframe.cli import options, sinks
from oddframe.cli.detectors import open_detectors
from oddframe.cli.terminal import clock, counted, printable, say, showing_progress

if TYPE_CHECKING:
    from oddframe.types.events import Event
    from oddframe.types.timeline import Timeline


def scan(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Videos, folders of videos or of frames.")],
    model: options.Models = None,
    find: options.Find = None,
    normal: options.Normal = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each video.")] = False,
    threshold: Annotated[float | None, typer.Option(help="From 0 to 1, in place of the model's own.")] = None,
    ignore: options.Ignore = None,
    quick: Annotated[bool, typer.Option("--quick", help="Decode only round the keyframes that differ.")] = False,
    reuse: Annotated[bool, typer.Option(help="Reuse features while the picture does not change.")] = True,
    start_time: Annotated[
        str | None, typer.Option(metavar="TIME", help="When the video begins, or a pattern in its name: %Y%m%d_%H%M%S.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep each result there, and skip what is done.")
    ] = None,
    ray: options.Ray = None,
    report: Annotated[str | None, typer.Option(metavar="DIR", help="Write a page to review the events in.")] = None,
    clips: sinks.Clips = None,
    csv: sinks.Csv = None,
    scores: sinks.Scores = None,
    webhook: sinks.Webhook = None,
    mqtt: sinks.Mqtt = None,
    sink: sinks.Others = None,
    settings: sinks.Settings = None,
    overwrite: sinks.Overwrite = False,
    fps: options.Fps = None,
    device: options.Device = "auto",
    precision: options.Precision = None,
) -> None:
    """Find incidents in videos, and print when they happen."""
    from oddframe.api import scan_all

    began_s, regions = time.monotonic(), options.parse_regions(ignore)
    # The report first, so that the others may write inside its folder; then clips, whose paths the rest carry.
    destinations = {"report": report, "clips": clips, "csv": csv, "scores": scores, "webhook": webhook, "mqtt": mqtt}
    with sinks.opened_sinks(destinations, sink, settings, overwrite=overwrite) as opened:
        detectors, unlearnt = open_detectors(
            model or [], find or [], normal or [], fps=fps, device=device, precision=precision
        )
        with showing_progress() as progress:
            timelines = scan_all(
                detectors,
                paths,
                fps=fps,
                threshold=threshold,
                ignore=regions,
                quick=quick,
                reuse=reuse,
                start_time=start_time,
                out=out,
                ray=ray,
                sinks=opened,
                progress=progress,
            )
            failed = print_timelines(
                timelines, [label for each in detectors for label in each.labels], as_json=as_json, began_s=began_s
            )
    if failed or unlearnt:
        raise typer.Exit(1)


_Row = tuple[str, str, str, str, str]


def print_timelines(
    videos: Iterable[Sequence[Timeline]], labels: Sequence[str], *, as_json: bool, began_s: float
) -> int:
    """Each video has a timeline from each model. Gives the number of videos that some model could not examine."""
    label_width = max(map(len, [*labels, "no events"]))
    count: Counter[str] = Counter()
    footage_s = skipped_s = 0.0
    for timelines in videos:
        video = _as_json(timelines)
        for note in video["notes"]:
            say(f"note: {printable(video['source'])}: {note}")
        if video["error"]:
            say(f"error: {printable(video['source'])}: {video['error']}")
        if as_json:
            print(json.dumps(video), flush=True)
        else:
            heading = [] if count else [("START", "END", "FOUND", "SCORE", "VIDEO")]
            for start, end, found, score, source in heading + _rows(timelines):
                print(printable(f"{start:<10} {end:<10} {found:<{label_width}}  {score:<5}  {source}"), flush=True)
        count["failed" if video["error"] else "read"] += 1
        count.update(events=len(video["events"]), gaps=len(video["gaps"]))
        footage_s += max(timeline.duration_s or 0 for timeline in timelines)
        skipped_s += max(map(_skipped_s, timelines))
    summary = [
        f"{counted(count['events'], 'event')} in {counted(count['read'], 'video')} ({clock(footage_s)})",
        f"scanned in {time.monotonic() - began_s:.1f} s",
        *([f"{counted(count['gaps'], 'gap')} not examined"] if count["gaps"] else []),
        *([f"{clock(skipped_s)} skipped and not examined"] if skipped_s else []),
        *([f"{count['failed']} could not be read"] if count["failed"] else []),
    ]
    say(", ".join(summary))
    return count["failed"]


def _as_json(timelines: Sequence[Timeline]) -> dict[str, Any]:
    """One line for a video. With several models, each event names its model, and so does a gap that not all have."""
    lines = [timeline.to_dict() for timeline in timelines]
    if len(lines) == 1:
        return lines[0]
    read = [line for line in lines if not line["error"]] or lines
    events = [event | {"model": line["model"]} for line in lines for event in line["events"]]
    gaps = [
        gap | ({"model": name} if name else {}) for gap, name in _by_model({it["model"]: it["gaps"] for it in lines})
    ]
    return read[0] | {
        "model": " + ".join(line["model"] for line in lines),
        "score": max((line["score"] for line in read if not line["error"]), default=None),
        "error": "; ".join(f"{name}: {error}" if name else error for error, name in _errors(timelines)) or None,
        "events": sorted(events, key=lambda event: event["start_s"]),
        "gaps": sorted(gaps, key=lambda gap: gap["start_s"]),
    }


def _by_model[T](found: Mapping[str, list[T]]) -> list[tuple[T, str]]:
    """What all the models found comes once, with no name. The rest comes with its model's."""
    keyed = {model: {repr(item): item for item in items} for model, items in found.items()}
    first, *others = keyed.values()
    shared = {key: item for key, item in first.items() if all(key in other for other in others)}
    own = [(item, model) for model, items in keyed.items() for key, item in items.items() if key not in shared]
    return [*((item, "") for item in shared.values()), *own]


def _errors(timelines: Sequence[Timeline]) -> list[tuple[str, str]]:
    return _by_model({each.model: [each.error] if each.error else [] for each in timelines})


def _rows(timelines: Sequence[Timeline]) -> list[_Row]:
    source, read = timelines[0].source, [timeline for timeline in timelines if not timeline.error]
    unread = [
        ("", "", "NOT READ", "", f"{source} ({name and f'by {name}: '}{error})") for error, name in _errors(timelines)
    ]
    if not read:
        return unread
    found = [
        (event.start_s, event.end_s, event.label, f"{event.score:.2f}", source + _remarks(event, timeline) + by)
        for timeline in read
        for by in [f" (by {timeline.model})" * (len(timelines) > 1)]
        for event in timeline.events
    ]
    quiet, gaps = not found, _by_model({each.model: each.gaps for each in timelines})
    for gap, name in gaps:  # at least as long as the clock's last digit
        end_s = max(gap.end_s, gap.start_s + 0.1)
        found.append((gap.start_s, end_s, "GAP", "", f"{source} (not examined{name and f' by {name}'}: {gap.reason})"))
    rows = [(clock(start_s), clock(end_s), label, score, name) for start_s, end_s, label, score, name in sorted(found)]
    if quiet:  # with no times, since those would cover the gaps
        partly = " (in what was examined)" if gaps or unread else ""
        rows.insert(0, ("", "", "no events", f"{max(it.score or 0 for it in read):.2f}", source + partly))
    if read[0].skipped:
        amount = f"{clock(_skipped_s(read[0]))} of {clock(read[0].duration_s or 0)}"
        rows.append(("", "", "SKIPPED", "", f"{source} (not examined: {amount}; --json says which)"))
    return rows + unread


def _skipped_s(timeline: Timeline) -> float:
    return sum(interval.end_s - interval.start_s for interval in timeline.skipped)


def _remarks(event: Event, timeline: Timeline) -> str:
    when = timeline.time_at(event.start_s)
    where = event.box and " ({0:.0%} to {2:.0%} across, {1:.0%} to {3:.0%} down)".format(*event.box)
    return (f" at {when:%Y-%m-%d %H:%M:%S}" if when else "") + (where or "")
