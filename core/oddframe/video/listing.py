"""Finding the sources in a folder: video files, and folders of frames."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from oddframe.errors import VideoError
from oddframe.video.container import as_video_error

log = logging.getLogger(__name__)

_VIDEO_SUFFIXES = """
    .264 .265 .3g2 .3gp .asf .av1 .avc .avi .dav .divx .dv .f4v .flv .h263 .h264 .h265 .h266 .hevc .ifv .ivf .m1v
    .m2t .m2ts .m2v .m4v .mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .nut .obu .ogv .ps .qt .rm .rmvb .ts
    .vob .webm .wmv .y4m
"""
VIDEO_SUFFIXES = frozenset(_VIDEO_SUFFIXES.split())
PICTURE_SUFFIXES = frozenset([".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"])
FEATURES_SUFFIX = ".npy"
OUTPUT_MARK = ".oddframe-output"
"""A folder with a file of this name holds results, such as clips, and is not searched unless it is named."""


def find_videos(path: Path, *, features: bool = False) -> list[Path]:
    """The sources at or below `path`, in natural order. With `features`, its `.npy` files instead.

    A folder with pictures and no videos is one source. So is a file, and a path that is missing or
    cannot be listed: reading it raises the error, which is then reported like any other source's.
    """
    passed_over: Counter[str] = Counter()
    sources = list(_walk(path, features, passed_over, seen=set()))
    if sources and passed_over and not features:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in passed_over.most_common())
        log.warning("%s: passed over files that are not named like videos (%s)", path, kinds)
    return sources


def _walk(folder: Path, features: bool, passed_over: Counter[str], seen: set[Path]) -> Iterator[Path]:
    try:
        entries = _visible(folder)
        folders = {entry for entry in entries if entry.is_dir()}
    except OSError:
        yield folder
        return
    if folder.resolve() in seen:  # a link back to somewhere already listed
        return
    seen.add(folder.resolve())
    sources: list[Path] = []
    others: Counter[str] = Counter()
    for entry in entries:
        if entry in folders and os.path.exists(entry / OUTPUT_MARK):  # noqa: PTH110 - never raises
            log.warning("%s: passed over, since it holds oddframe's output; name it to scan it", entry)
        elif entry in folders:
            sources += _walk(entry, features, passed_over, seen)
        elif entry.suffix.lower() in ([FEATURES_SUFFIX] if features else VIDEO_SUFFIXES):
            sources.append(entry)
        else:
            others[entry.suffix.lower() or "with no suffix"] += 1
    # Pictures beside videos are their thumbnails, and so is a lone one above folders of frames.
    pictures = 0 if features else sum(others[suffix] for suffix in PICTURE_SUFFIXES)
    if pictures > bool(sources) and not any(source.suffix.lower() in VIDEO_SUFFIXES for source in sources):
        sources.insert(0, folder)
        others = Counter({suffix: count for suffix, count in others.items() if suffix not in PICTURE_SUFFIXES})
    passed_over += others
    yield from sources


def pictures_in(folder: Path) -> list[Path]:
    with as_video_error():
        entries = _visible(folder)
        pictures = [entry for entry in entries if entry.suffix.lower() in PICTURE_SUFFIXES and not entry.is_dir()]
    if not pictures:
        raise VideoError("the folder holds no file named like a video, and no frames")
    return pictures


def _visible(folder: Path) -> list[Path]:
    return sorted((entry for entry in folder.iterdir() if not entry.name.startswith(".")), key=_natural)


def _natural(path: Path) -> tuple[list[int | str], str]:
    """Sorts frame2 before frame10."""
    pieces = re.split(r"([0-9]+)", path.name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name
