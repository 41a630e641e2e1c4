"""`oddframe watch` on cameras of 640x360 at 15 frames a second, which MediaMTX serves on loopback. It needs Linux.

    python bench/live.py [--cameras 16] [--minutes 20] [--fight CLIP]... [--normal CLIP] [--out FILE] [-- OPTION...]

Each camera plays the same loop from its own place in it: for each fight, 24 s of normal footage and then that fight.
With no --normal that is a generated scene in which something always moves. Options after -- go to `oddframe watch`.
"""

import argparse
import itertools
import json
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any

import av
import numpy as np

from oddframe import core
from oddframe.types.machine import cores
from recordings import scene
from streaming import MediaMtx, Publisher

WIDTH, HEIGHT, FPS, GROUP_S = 640, 360, 15, 2
NORMAL_S = 24
SETTLED_S = 180  # by when the footage that is kept for clips has reached its full length
EARLY_S = 2.0  # an event may be reported to start this long before its fight, since a score takes in later steps

Line = tuple[float, dict[str, Any]]
"""With the time at which it was printed."""


def resampled(clip: Path) -> itertools.cycle[av.VideoFrame]:
    """At its own speed, round and round."""
    frames = itertools.takewhile(lambda item: item.start_s < NORMAL_S, core.read_video(clip))
    pictures = []
    for frame in frames:
        if isinstance(frame, core.Frame):
            picture = frame.image.reformat(WIDTH, HEIGHT, "yuv420p")
            pictures += [picture] * (math.ceil(frame.end_s * FPS) - math.ceil(frame.start_s * FPS))
    return itertools.cycle(pictures)


def encode_loop(path: Path, normal: Path | None, fights: list[Path]) -> tuple[list[tuple[float, float]], int]:
    """When each fight starts and ends, and the loop's length in seconds."""
    generated = (
        av.VideoFrame.from_ndarray(picture, format="rgb24") for picture in scene(WIDTH, HEIGHT, range(sys.maxsize))
    )
    calm, parts, planted, length_s = resampled(normal) if normal else generated, [], [], 0
    for fight in fights:
        seconds = GROUP_S * math.ceil(min(core.frame_times(fight)[-1], NORMAL_S) / GROUP_S)
        parts += [(calm, NORMAL_S), (resampled(fight), seconds)]
        length_s += NORMAL_S + seconds
        planted.append((float(length_s - seconds), float(length_s)))
    options = {"preset": "veryfast", "bf": "0", "g": str(GROUP_S * FPS), "sc_threshold": "0"}
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options=options)
        codec = stream.codec_context
        codec.width, codec.height, codec.bit_rate = WIDTH, HEIGHT, 600_000
        frames = (itertools.islice(source, seconds * FPS) for source, seconds in parts or [(calm, NORMAL_S)])
        for frame in itertools.chain.from_iterable(frames):
            bare = av.VideoFrame.from_ndarray(frame.to_ndarray(format="yuv420p"), format="yuv420p")  # with no times
            container.mux(stream.encode(bare))
        container.mux(stream.encode(None))
    return planted, length_s or NORMAL_S


def usage(pid: int) -> tuple[float, float, float]:
    """The time, and a process's seconds of CPU and megabytes of memory."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    cpu_s = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return time.monotonic(), cpu_s, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def watch(urls: list[str], options: list[str], seconds: float) -> tuple[list[Line], list[tuple[float, float, float]]]:
    """Its lines, and its usage every few seconds from when all the cameras were being watched."""
    lines: list[Line] = []
    command = [sys.executable, "-m", "oddframe", "watch", *urls, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        assert process.stderr is not None
        printed, said, watched = process.stdout, process.stderr, 0
        try:
            reader = threading.Thread(target=lambda: lines.extend((time.time(), json.loads(each)) for each in printed))
            reader.start()
            while watched < len(urls) and (message := said.readline()):
                watched += "watching at" in message
                sys.stderr.write(message)
            threading.Thread(target=sys.stderr.writelines, args=[said], daemon=True).start()
            samples = [usage(process.pid)]
            while (left_s := samples[0][0] + seconds - time.monotonic()) > 0 and process.poll() is None:
                time.sleep(min(5, left_s))
                samples.append(usage(process.pid))
        finally:
            process.terminate()
        reader.join()
    if process.returncode:
        sys.exit(f"oddframe watch ended with status {process.returncode}")
    return lines, samples


def delays(
    lines: list[Line], zero_times: dict[str, float], planted: list[tuple[float, float]], loop_s: int
) -> dict[str, Any]:
    """By the publishers' clocks, so that the watch's own idea of the time is measured and not relied on."""
    reported_s, errors_s, others = [], [], 0
    true_s: dict[tuple[str, float], float] = {}
    for printed, line in lines:
        if line["type"] != "event_start":
            continue
        zero_time, stated = zero_times[line["source"]], datetime.fromisoformat(line["start_time"]).timestamp()
        joined_s = GROUP_S * round((stated - line["start_s"] - zero_time) / GROUP_S)  # its clock starts at a keyframe
        start_s, printed_s = joined_s + line["start_s"], printed - zero_time
        reported_s.append(printed_s - start_s)
        errors_s.append(abs(stated - zero_time - start_s))
        laps_s = start_s - start_s % loop_s
        fight_s = next((laps_s + a for a, b in planted if a - EARLY_S <= start_s - laps_s < b), None)
        if fight_s is None:
            others += 1
        elif fight_s >= joined_s:
            true_s.setdefault((line["source"], fight_s), printed_s - fight_s)
    return {
        "alert_after_reported_start_s": spread(reported_s),
        "alert_after_planted_start_s": spread(list(true_s.values())),
        "alerts_outside_fights": others,
        "wall_clock_error_s": spread(errors_s),
    }


def spread(values: list[float]) -> dict[str, float]:
    figures = np.percentile(values, [50, 95, 100]).round(2).tolist() if values else []
    return {"count": len(values), **dict(zip(("median", "p95", "most"), figures, strict=False))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cameras", type=int, default=16)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--fight", type=Path, action="append", default=[], help="a clip that is a fight throughout")
    parser.add_argument("--normal", type=Path)
    parser.add_argument("--out", type=Path, help="write the figures here too")
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_args()
    count = arguments.cameras
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        loop = Path(folder) / "loop.mp4"
        planted, loop_s = encode_loop(loop, arguments.normal, arguments.fight)
        scanned = core.load("cctv-fast").scan(loop)  # which also caches the graphs
        server = stack.enter_context(MediaMtx(Path(folder)))
        publishers = {
            url: stack.enter_context(Publisher(loop, url, from_s=number * loop_s / count))
            for number, url in enumerate(server.url(f"camera-{number}") for number in range(count))
        }
        lines, samples = watch(list(publishers), arguments.options, 60 * arguments.minutes)
        zero_times = {url: publisher.zero_time for url, publisher in publishers.items()}
    gaps = [line for _, line in lines if line["type"] == "gap_end"]
    dropped_s = sum(gap["end_s"] - gap["start_s"] for gap in gaps)
    times_s, cpu_s, memory_mb = (np.array(samples) - (samples[0][0], samples[0][1], 0)).T
    settled = times_s >= min(SETTLED_S, times_s[-1] / 2)
    growth = np.polyfit(times_s[settled] / 60, memory_mb[settled], 1)[0] if settled.sum() > 1 else None
    figures = {
        "cameras": count,
        "minutes": round(times_s[-1] / 60, 1),
        "cores": cores(),
        "gaps": len(gaps),
        "gap_reasons": sorted({gap["reason"] for gap in gaps}),
        "dropped_s": round(dropped_s, 1),
        "dropped_frames": round(dropped_s * FPS),
        "percent_of_a_core_per_camera": round(100 * cpu_s[-1] / times_s[-1] / count, 2),
        "memory_mb_each_minute": np.interp(np.arange(0, times_s[-1], 60), times_s, memory_mb).round().tolist(),
        "most_memory_mb": round(memory_mb.max()),
        "settled_growth_mb_per_minute": growth and round(growth, 2),
        "fights_in_loop_s": planted,
        "events_in_a_scan_of_the_loop_s": [(round(each.start_s, 1), round(each.end_s, 1)) for each in scanned.events],
        **delays(lines, zero_times, planted, loop_s),
    }
    text = "{\n" + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in figures.items()) + "\n}\n"
    print(text, end="")
    if arguments.out:
        arguments.out.write_text(text)


if __name__ == "__main__":
    main()
