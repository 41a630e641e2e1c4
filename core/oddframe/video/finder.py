"""Finding the sources in a folder: video files, and folders of frames.

Recorders use any suffix, or none, so a file whose suffix is unknown is judged by its content.
"""

import itertools
import logging
import os
import re
import stat
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Literal

import av

from oddframe.types.errors import VideoError, as_video_error
from oddframe.video.container import open_container, video_streams

log = logging.getLogger(__name__)

FEATURES_SUFFIX = ".npy"
OUTPUT_MARK = ".oddframe-output"
"""A folder with a file of this name holds results, such as clips, and is not searched unless it is named."""

LEAST_FRAMES = 10
"""Beside other footage, a series of fewer pictures is taken for thumbnails."""

_VIDEO_SUFFIXES = """
    .264 .265 .3g2 .3gp .asf .av1 .avc .avi .dav .divx .dv .f4v .flv .h263 .h264 .h265 .h266 .hevc .ifv .ivf .m1v
    .m2t .m2ts .m2v .m4v .mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .nut .obu .ogv .ps .qt .rm .rmvb .ts
    .vob .webm .wmv .y4m .yuv
"""
VIDEO_SUFFIXES = frozenset(_VIDEO_SUFFIXES.split())
PICTURE_SUFFIXES = frozenset([".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"])

# Text and indexes; documents and other pictures; sound; players; rotated logs; features and models.
_OTHER_SUFFIXES = """
    .cfg .conf .css .csv .db .htm .html .idx .ini .js .json .jsonl .log .md .sqlite .srt .toml .tsv .txt .vtt .xml
    .yaml .yml
    .arw .avif .chm .cr2 .cr3 .dng .doc .docx .heic .heif .ico .jp2 .jxl .nef .odp .ods .odt .otf .pdf .ppt .pptx .psd
    .svg .ttf .woff .woff2 .xls .xlsx
    .aac .ac3 .aif .aiff .amr .au .caf .flac .g711 .g726 .m4a .mka .mp2 .mp3 .opus .pcm .wav .wma
    .apk .cab .deb .dll .dmg .dylib .exe .jar .msi .pkg .rpm .so
    .bz2 .gz .xz .zst
    .ckpt .h5 .mat .npy .npz .onnx .parquet .pkl .pt .pth .pyc .safetensors
"""
OTHER_SUFFIXES = frozenset(_OTHER_SUFFIXES.split()) | PICTURE_SUFFIXES

# Signatures that may be a thumbnail or Motion JPEG, and sound or Theora. Opening the file tells which.
_AMBIGUOUS_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"OggS")
_SAMPLE_BYTES = 2**14  # and so the least that a recording in an unknown format is taken to have
_DENSE = 0.8  # zlib leaves more than this share of coded or encrypted video, and less of logs and indexes

type _Kind = Literal["folder", "file", "frames", "unreachable", "other"]


def find_videos(path: Path, *, features: bool = False) -> list[Path]:
    """The sources at or below `path`, in natural order. With `features`, its `.npy` files instead.

    A folder of frames is one source. So is a file, and whatever may be footage but cannot be reached or read: reading
    it raises the error, which is then reported like any other source's.
    """
    passed_over: Counter[str] = Counter()
    sources = [source for source, _ in _walk(path, features, passed_over, seen=set())]
    if sources and passed_over and not features:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in passed_over.most_common())
        log.warning("%s: passed over files that are not videos (%s)", path, kinds)
    return sources


def _walk(folder: Path, features: bool, passed_over: Counter[str], seen: set[Path]) -> Iterator[tuple[Path, _Kind]]:
    try:
        kinds = {entry: _kind(entry, features) for entry in _visible(folder)}
    except OSError:
        yield folder, "unreachable"
        return
    if not kinds and folder.is_symlink():  # a mount point with nothing mounted on it is an empty folder
        yield folder, "unreachable"
    if folder.resolve() in seen:  # a link back to somewhere already listed
        return
    seen.add(folder.resolve())
    # An empty or wiped recording shows what it is only by being named like the others.
    patterns = {_pattern(entry) for entry, kind in kinds.items() if kind == "file"}
    sources: list[tuple[Path, _Kind]] = []
    others: list[Path] = []
    for entry, kind in kinds.items():
        if kind == "folder" and (entry / OUTPUT_MARK).exists():
            log.warning("%s: passed over, since it holds oddframe's output; name it to scan it", entry)
        elif kind == "folder":
            sources += _walk(entry, features, passed_over, seen)
        elif kind != "other" or _pattern(entry) in patterns:
            sources.append((entry, kind))
        else:
            others.append(entry)
    pictures = [entry for entry in others if entry.suffix.lower() in PICTURE_SUFFIXES]
    if not features and _are_frames(pictures, [kind for _, kind in sources]):
        sources.insert(0, (folder, "frames"))
        others = [entry for entry in others if entry.suffix.lower() not in PICTURE_SUFFIXES]
    passed_over.update(entry.suffix.lower() or "with no suffix" for entry in others)
    yield from sources


def _kind(entry: Path, features: bool) -> _Kind:
    """By `stat`, since `is_dir` says no for a folder that cannot be reached."""
    suffix = entry.suffix.lower()
    named = suffix in ([FEATURES_SUFFIX] if features else VIDEO_SUFFIXES)
    try:
        mode = entry.stat().st_mode
        if stat.S_ISDIR(mode):
            return "folder"
        return "file" if named or (not features and stat.S_ISREG(mode) and may_hold_video(entry)) else "other"
    except OSError as error:
        renamed = isinstance(error, FileNotFoundError) and not entry.is_symlink()  # a recorder's temporary file
        return "file" if named else "other" if renamed or suffix in OTHER_SUFFIXES else "unreachable"


def _pattern(path: Path) -> tuple[str, str]:
    return re.sub(r"[0-9]", "0", path.stem), path.suffix


def _are_frames(pictures: list[Path], below: list[_Kind]) -> bool:
    """Whether a folder's pictures are frames rather than thumbnails. `below` are the sources in and below it.

    Beside videos, frames must be evenly numbered and far outnumber them. Above folders of frames, one is not enough.
    """
    if "file" not in below:
        return len(pictures) > bool(below)
    steps = (Counter(b - a for a, b in itertools.pairwise(series.values())) for series in series_of(pictures))
    evenly = max((1 + count for each in steps for count in each.values()), default=0)
    return evenly >= max(LEAST_FRAMES, 3 * below.count("file"))


def series_of(pictures: Iterable[Path]) -> list[dict[Path, int]]:
    """The pictures whose names differ only in their last number, with those numbers. The longest series is first."""
    series: dict[str, dict[Path, int]] = defaultdict(dict)
    for path in pictures:
        if found := re.fullmatch(r"(.*?)([0-9]{1,9})([^0-9]*)", path.stem):
            series[f"{found[1]}/{found[3]}"][path] = int(found[2])
    return sorted(series.values(), key=len, reverse=True)


def pictures_in(folder: Path) -> list[Path]:
    with as_video_error():
        entries = _visible(folder)
        pictures = [entry for entry in entries if entry.suffix.lower() in PICTURE_SUFFIXES and not entry.is_dir()]
    if not pictures:
        empty_link = folder.is_symlink() and not entries
        raise VideoError(
            "a link to an empty folder; is its disk mounted?" if empty_link else "the folder holds no videos or frames"
        )
    return pictures


def _visible(folder: Path) -> list[Path]:
    return sorted((entry for entry in folder.iterdir() if not entry.name.startswith(".")), key=_natural)


def _natural(path: Path) -> tuple[list[int | str], str]:
    """Sorts frame2 before frame10."""
    pieces = re.split(r"([0-9]+)", path.name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name


def may_hold_video(path: Path) -> bool:
    """Whether a regular file is video, or could be in a format that cannot be read. Raises `OSError`."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES or suffix in OTHER_SUFFIXES:
        return suffix in VIDEO_SUFFIXES
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        samples = []
        for start in (0, _SAMPLE_BYTES, size // 4, size // 2):  # recorders write long headers, and pad with zeros
            file.seek(start)
            samples.append(file.read(_SAMPLE_BYTES))
    if samples[0].startswith(_AMBIGUOUS_SIGNATURES):
        return _has_frames(path)
    if samples[0].startswith(b"PK\x03\x04"):
        return _archives_video(path)
    dense = (len(each) == _SAMPLE_BYTES and len(zlib.compress(each, 1)) > _DENSE * len(each) for each in samples)
    return samples[0][4:8] == b"ftyp" or any(dense) or _has_frames(path)  # an MP4 that was not closed does not open


def _has_frames(path: Path) -> bool:
    """Whether it has two or more. FFmpeg takes some index files for raw streams, but finds no picture size in them."""
    try:
        with open_container(path) as (container, _):
            stream = video_streams(container)[0]
            packets = (packet for packet in container.demux(stream) if packet.size)
            return stream.codec_context.width > 0 and len(list(itertools.islice(packets, 2))) == 2
    except VideoError, av.FFmpegError:
        return False


def _archives_video(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [(PurePath(each.filename).suffix.lower(), each) for each in archive.infolist()]
    except zipfile.BadZipFile, ValueError, NotImplementedError:
        return True
    return any(
        suffix in VIDEO_SUFFIXES
        or (suffix not in OTHER_SUFFIXES and member.compress_size > max(_SAMPLE_BYTES, _DENSE * member.file_size))
        for suffix, member in members
    )
