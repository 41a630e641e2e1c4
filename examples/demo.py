"""Generate a small labelled scene, train on it, find a fight planted in a longer recording, and report it.

    python examples/demo.py FOLDER

The footage is drawn, and far easier than a real camera's: this shows the workflow, not the accuracy.
"""

import json
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT, FPS = 320, 240, 15
CLIPS_OF_EACH_CLASS, NORMAL_CLIP_S, FIGHT_CLIP_S = 20, 8, 2
RECORDING_S, FIGHT_S = 60, (34, 40)
TOLERANCE_S = 1.5


def draw_person(canvas: ImageDraw.ImageDraw, x: float, y: float, limbs: Iterable[float], colour: str) -> None:
    """`limbs` are the angles of two arms and two legs, from straight down."""
    canvas.line([x, y - 34, x, y], fill=colour, width=12)
    canvas.ellipse([x - 8, y - 52, x + 8, y - 36], fill="burlywood")
    for joint_y, angle in zip([y - 30, y - 30, y, y], limbs, strict=True):
        canvas.line([x, joint_y, x + 30 * np.sin(angle), joint_y + 30 * np.cos(angle)], fill=colour, width=6)


def film(seconds: float, fight_s: tuple[float, float], seed: int) -> Iterator[Image.Image]:
    """Two people walk up and down a hall, and during `fight_s` they set about each other."""
    rng = np.random.default_rng(seed)
    colours = rng.permutation(["navy", "firebrick", "darkgreen", "black"])[:2]
    phases, paces, lanes = rng.uniform(0, 2 * np.pi, 2), rng.uniform(0.15, 0.3, 2), rng.uniform(150, 200, 2)
    spot = rng.uniform(90, 230)
    for time_s in np.arange(0, seconds, 1 / FPS):
        picture = Image.new("RGB", (WIDTH, HEIGHT), "gainsboro")
        canvas = ImageDraw.Draw(picture)
        canvas.rectangle([0, 120, WIDTH, HEIGHT], fill="darkgrey")
        canvas.rectangle([230, 40, 275, 120], fill="sienna")
        for side, colour, phase, pace, lane in zip([-1, 1], colours, phases, paces, lanes, strict=True):
            if fight_s[0] <= time_s < fight_s[1]:
                limbs = -side * rng.uniform([1, 1, -0.6, -0.6], [2.8, 2.8, 1.5, 0.3])
                draw_person(canvas, spot + side * rng.uniform(8, 28), rng.uniform(165, 180), limbs, colour)
            else:
                swing = 0.35 * np.sin(5 * time_s + phase)
                x = WIDTH / 2 + 130 * np.sin(pace * time_s + phase)
                draw_person(canvas, x, lane, [swing, -swing, -swing, swing], colour)
        yield picture


def write_video(path: Path, pictures: Iterable[Image.Image]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options={"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        stream.codec_context.thread_count = 1  # the same files on every machine
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode(None))


def oddframe(*arguments: str | Path, capture: bool = False) -> str:
    words = list(map(str, arguments))
    print(f"\n$ oddframe {shlex.join(words)}", flush=True)
    command = [sys.executable, "-m", "oddframe", *words]
    done = subprocess.run(command, stdout=subprocess.PIPE if capture else None, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def main(folder: Path) -> None:
    clips, recording, model, report = (folder / name for name in ("clips", "recording.mp4", "model", "report"))
    print(f"Drawing {2 * CLIPS_OF_EACH_CLASS} labelled clips and a {RECORDING_S} s recording in {folder}")
    for number in range(CLIPS_OF_EACH_CLASS):
        write_video(clips / "normal" / f"{number}.mp4", film(NORMAL_CLIP_S, (0, 0), seed=2 * number))
        write_video(clips / "fight" / f"{number}.mp4", film(FIGHT_CLIP_S, (0, FIGHT_CLIP_S), seed=2 * number + 1))
    write_video(recording, film(RECORDING_S, FIGHT_S, seed=1000))

    oddframe("train", "bilt-mobilenet", clips, "--out", model, "--overwrite")
    oddframe("scan", recording, "--model", model, "--report", report, "--overwrite")
    line = oddframe("scan", recording, "--model", model, "--json", capture=True)
    print(line)

    found_s = [(event["start_s"], event["end_s"]) for event in json.loads(line)["events"]]
    if len(found_s) != 1 or not np.allclose(found_s[0], FIGHT_S, rtol=0, atol=TOLERANCE_S):
        sys.exit(f"The fight was planted at {FIGHT_S} s, but the scan found {found_s}.")
    print(f"Found the planted fight ({FIGHT_S[0]} s to {FIGHT_S[1]} s) at {found_s[0][0]} s to {found_s[0][1]} s.")
    print(f"To watch it, open the report in a browser: {(report / 'index.html').resolve(strict=True).as_uri()}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
