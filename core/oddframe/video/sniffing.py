"""Telling recordings from the other files in a folder. Recorders use any suffix, or none, so the content decides."""

import itertools
import os
import zipfile
import zlib
from pathlib import Path, PurePath

import av

from oddframe.types.errors import VideoError
from oddframe.video.container import open_container, video_streams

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

# A thumbnail or the first frame of Motion JPEG; sound or Theora. FFmpeg reads these, so it can tell which.
_OPEN_MARKS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"OggS")
_SAMPLE_BYTES = 2**14  # and so the least that a recording in an unknown format is taken to have
_DENSE = 0.8  # zlib leaves more than this share of coded or encrypted video, and less of logs and indexes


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
    if samples[0].startswith(_OPEN_MARKS):
        return _has_frames(path)
    if samples[0].startswith(b"PK\x03\x04"):
        return _archives_video(path)
    dense = (len(each) == _SAMPLE_BYTES and len(zlib.compress(each, 1)) > _DENSE * len(each) for each in samples)
    return samples[0][4:8] == b"ftyp" or any(dense) or _has_frames(path)  # an MP4 that was not closed does not open


def _has_frames(path: Path) -> bool:
    """More than one. FFmpeg takes some index files for raw streams, but finds no picture size in them."""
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
