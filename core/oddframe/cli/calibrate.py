"""`oddframe calibrate`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from oddframe.cli import options
from oddframe.cli.metrics import exit_if_any_failed
from oddframe.cli.terminal import say, showing_progress
from oddframe.cli.text import clock, counted


def calibrate(
    model: options.Model,
    footage: Annotated[list[str], typer.Argument(metavar="NORMAL_FOOTAGE...", help="Videos with no incident.")],
    false_alarms_per_day: Annotated[float, typer.Option(metavar="N", help="The most to accept, for each camera.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to write it to; by default ./MODEL-calibrated.")
    ] = None,
    overwrite: options.Overwrite = False,
    fps: options.Fps = None,
    device: options.Device = "auto",
) -> None:
    """Set a model's threshold for a site, from that site's normal footage."""
    from oddframe.api import open_model
    from oddframe_registry.bundle import check_destination

    out = out or Path(f"{re.split('[@#]', Path(model).resolve().name)[0]}-calibrated")
    check_destination(out, overwrite=overwrite)
    detector = open_model(model, device=device)
    with showing_progress() as progress:
        result = detector.calibrate(footage, false_alarms_per_day=false_alarms_per_day, fps=fps, progress=progress)
    detector.save(out, overwrite=overwrite)
    print(
        f"Threshold {result.threshold:.6g}: {counted(result.false_alarms, 'false alarm')} in {clock(result.footage_s)}."
    )
    print(f"That is fewer than {result.most_per_day:.1f} a day, with 95% confidence, on footage like this.")
    if not result.supported:
        print(f"The footage is too short to support {false_alarms_per_day:g} a day.")
    say(f"saved to {out}; scan with --model {out}")
    exit_if_any_failed(result.failed)
