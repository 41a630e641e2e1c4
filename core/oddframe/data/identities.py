"""Telling sources apart by their content, whatever they are called."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oddframe.cache.keys import cache_key, stamp_of
from oddframe.cache.store import cache_folder, touch
from oddframe.model.extractor import FrozenExtractor
from oddframe.types.errors import as_video_error
from oddframe.video.container import check_file
from oddframe.video.finder import pictures_in
from oddframe.video.streams import split_stream
from oddframe_registry.files import file_sha256, replacing

_FINGERPRINT_LENGTH = 16
_SETTLED_NS = 3 * 10**9  # file times can be as coarse as two seconds, so a newer file may change and keep them


class Identity(NamedTuple):
    digest: str
    """Of every byte that the extractor reads: what is cached is kept under it."""
    fingerprint: str
    """Of the footage. Splits, bundles and runs know a video by it."""


def identify(source: Path, extractor: FrozenExtractor) -> Identity:
    """Raises `VideoError` if the source cannot be read."""
    if reader := extractor.reader:
        digest, footage = cache_key(*map(_digest, reader.files(source))), reader.fingerprint(source)
    else:
        file, stream = split_stream(source)
        digest = footage = cache_key(_digest(file), stream) if stream else _digest(file)
    return Identity(digest, footage[:_FINGERPRINT_LENGTH])


def _digest(path: Path) -> str:
    """Remembered while the source stays as it is, so that a second run does not read it all again."""
    try:
        stamp = stamp_of([path])
    except OSError:  # reading it will say why
        return _read_digest(path)
    memo = cache_folder("digests") / f"{stamp.key}.sha256"
    with suppress(OSError, ValueError):
        if len(digest := bytes.fromhex(memo.read_text()).hex()) == 2 * hashlib.sha256().digest_size:
            touch(memo)
            return digest
    settled, digest = time.time_ns() - stamp.changed_ns > _SETTLED_NS, _read_digest(path)
    if settled:
        with suppress(OSError), replacing(memo) as file:
            file.write(digest.encode())
    return digest


def _read_digest(path: Path) -> str:
    """Frames' names count, since they give the order and the times."""
    with as_video_error():
        if not path.is_dir():
            check_file(path)
            return file_sha256(path)
        frames = [(picture.name, picture.is_file() and file_sha256(picture)) for picture in pictures_in(path)]
    return hashlib.sha256(json.dumps(frames).encode()).hexdigest()
