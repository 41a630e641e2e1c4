"""`oddframe scan`."""

import json
import time
from typing import TYPE_CHECKING, Annotated

import typer

from oddframe.cli import options
from oddframe.cli.terminal import say, showing_progress
from oddframe.cli.text import clock, counted, printable

if TYPE_CHECKING:
    from oddframe.detection.timeline import Timeline


def scan(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Videos, folders of videos or of frames.")],
    model: Annotated[str, typer.Option(help=options.MODEL_HELP)] = options.DEFAULT_MODEL,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each video.")] = False,
    threshold: Annotated[float | None, typer.Option(help="From 0 to 1, in place of the model's own.")] = None,
    fps: options.Fps = None,
    device: options.Device = "auto",
) -> None:
    """Find incidents in videos, and print when they happen."""
    from oddframe.detection.loading import open_model

    began = time.monotonic()
    detector = open_model(model, device=device)
    label_width = max(map(len, [*detector.labels, "no events"]))
    videos = events = gaps = failed = 0
    footage_s = 0.0
    with showing_progress() as progress:
        for timeline in detector.scan_all(paths, fps=fps, threshold=threshold, progress=progress):
            for note in timeline.notes:
                say(f"note: {printable(timeline.source)}: {note}")
            if timeline.error:
                say(f"error: {printable(timeline.source)}: {timeline.error}")
            if as_json:
                print(json.dumps(timeline.to_dict()), flush=True)
            else:
                heading = [] if videos else [("START", "END", "FOUND", "SCORE", "VIDEO")]
                for start, end, found, score, source in heading + _rows(timeline):
                    print(printable(f"{start:<10} {end:<10} {found:<{label_width}}  {score:<5}  {source}"), flush=True)
            videos, failed = videos + 1, failed + bool(timeline.error)
            events, gaps = events + len(timeline.events), gaps + len(timeline.gaps)
            footage_s += timeline.duration_s or 0
    summary = [
        f"{counted(events, 'event')} in {counted(videos - failed, 'video')} ({clock(footage_s)})",
        f"scanned in {time.monotonic() - began:.1f} s",
        *([f"{counted(gaps, 'gap')} not examined"] if gaps else []),
        *([f"{failed} could not be read"] if failed else []),
    ]
    say(", ".join(summary))
    if failed:
        raise typer.Exit(1)


def _rows(timeline: "Timeline") -> list[tuple[str, str, str, str, str]]:
    source = timeline.source
    if timeline.duration_s is None:
        return [("", "", "NOT READ", "", source)]
    found = [(event.start_s, event.end_s, event.label, f"{event.score:.2f}", source) for event in timeline.events]
    for gap in timeline.gaps:  # at least as long as the clock's last digit
        found.append(
            (gap.start_s, max(gap.end_s, gap.start_s + 0.1), "GAP", "", f"{source} (not examined: {gap.reason})")
        )
    rows = [(clock(start_s), clock(end_s), label, score, name) for start_s, end_s, label, score, name in sorted(found)]
    if not timeline.events:  # with no times, since those would cover the gaps
        rows.insert(0, ("", "", "no events", f"{timeline.score:.2f}", source))
    return rows
