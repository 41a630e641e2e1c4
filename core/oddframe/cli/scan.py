"""`oddframe scan`."""

import time
from typing import Annotated

import typer

from oddframe.cli import options, sinks
from oddframe.cli.detectors import open_detectors
from oddframe.cli.scan_printing import print_timelines
from oddframe.cli.terminal import showing_progress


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
) -> None:
    """Find incidents in videos, and print when they happen."""
    began_s, regions = time.monotonic(), options.parse_regions(ignore)
    # The report first, so that the others may write inside its folder; then clips, whose paths the rest carry.
    destinations = {"report": report, "clips": clips, "csv": csv, "scores": scores, "webhook": webhook, "mqtt": mqtt}
    with sinks.opened_sinks(destinations, sink, settings, overwrite=overwrite) as opened:
        (detector,), unlearnt = open_detectors(
            [model] if model is not None else [], find or [], normal or [], fps=fps, device=device, precision=None
        )
        with showing_progress() as progress:
            timelines = detector.scan_all(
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
            failed = print_timelines(timelines, detector.labels, as_json=as_json, began_s=began_s)
    if failed or unlearnt:
        raise typer.Exit(1)
