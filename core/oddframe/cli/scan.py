"""`oddframe scan`."""

import json
import time
from typing import TYPE_CHECKING, Annotated

import typer

from oddframe.cli import options, sinks
from oddframe.cli.terminal import say, showing_progress
from oddframe.cli.text import clock, counted, printable
from oddframe.errors import ConfigError

if TYPE_CHECKING:
    from oddframe.detection.detector import Detector
    from oddframe.detection.timeline import Timeline
    from oddframe.video.regions import Box


def scan(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Videos, folders of videos or of frames.")],
    model: Annotated[
        str | None, typer.Option(help=f"{options.MODEL_HELP} By default, {options.DEFAULT_MODEL}.")
    ] = None,
    find: Annotated[list[str] | None, typer.Option(metavar="TEXT", help='Look for this, as in "a car crash".')] = None,
    normal: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Flag what departs from this footage of the same camera.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each video.")] = False,
    threshold: Annotated[float | None, typer.Option(help="From 0 to 1, in place of the model's own.")] = None,
    ignore: options.Ignore = None,
    quick: Annotated[bool, typer.Option("--quick", help="Decode only round the keyframes that differ.")] = False,
    reuse: Annotated[bool, typer.Option(help="Reuse features while the picture does not change.")] = True,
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
) -> None:
    """Find incidents in videos, and print when they happen."""
    began = time.monotonic()
    detector, unlearnt = _detector(model, find or [], normal or [], fps=fps, device=device)
    label_width = max(map(len, [*detector.labels, "no events"]))
    videos = events = gaps = failed = 0
    footage_s = 0.0
    destinations = {"clips": clips, "csv": csv, "scores": scores, "report": report, "webhook": webhook, "mqtt": mqtt}
    with (
        sinks.opened_sinks(destinations, sink, settings, overwrite=overwrite) as opened,
        showing_progress() as progress,
    ):
        for timeline in detector.scan_all(
            paths,
            fps=fps,
            threshold=threshold,
            ignore=options.parse_regions(ignore),
            quick=quick,
            reuse=reuse,
            sinks=opened,
            progress=progress,
        ):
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
    if failed or unlearnt:
        raise typer.Exit(1)


def _detector(
    model: str | None, find: list[str], normal: list[str], *, fps: float | None, device: str
) -> tuple["Detector", int]:
    """And how many of the normal videos could not be read."""
    from oddframe.detection.loading import open_model

    if find and normal:
        raise ConfigError("--find and --normal are two ways to look; give one of them")
    usual = options.FIND_MODEL if find else options.NORMAL_MODEL if normal else options.DEFAULT_MODEL
    detector = open_model(usual if model is None else model, device=device)
    if find:
        detector.find(find)
    if not normal:
        return detector, 0
    if detector.recipe.loss is not None:
        raise ConfigError(f"{model} learns from incidents; leave out --model, and --normal uses {usual}")
    with showing_progress() as progress:
        return detector, len(detector.fit_normal(normal, fps=fps, progress=progress).failed)


def _rows(timeline: "Timeline") -> list[tuple[str, str, str, str, str]]:
    source = timeline.source
    if timeline.duration_s is None:
        return [("", "", "NOT READ", "", source)]
    found = [
        (event.start_s, event.end_s, event.label, f"{event.score:.2f}", source + _where(event.box))
        for event in timeline.events
    ]
    for gap in timeline.gaps:  # at least as long as the clock's last digit
        found.append(
            (gap.start_s, max(gap.end_s, gap.start_s + 0.1), "GAP", "", f"{source} (not examined: {gap.reason})")
        )
    rows = [(clock(start_s), clock(end_s), label, score, name) for start_s, end_s, label, score, name in sorted(found)]
    if not timeline.events:  # with no times, since those would cover the gaps
        rows.insert(0, ("", "", "no events", f"{timeline.score:.2f}", source))
    return rows


def _where(box: "Box | None") -> str:
    return "" if box is None else " ({0:.0%} to {2:.0%} across, {1:.0%} to {3:.0%} down)".format(*box)
