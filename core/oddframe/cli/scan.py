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
