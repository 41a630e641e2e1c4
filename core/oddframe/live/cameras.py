"""What to watch: a camera's settings, and the TOML file that lists cameras."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from oddframe.errors import ConfigError
from oddframe.interfaces.config import Config
from oddframe.suggestions import did_you_mean
from oddframe.toml_files import read_toml
from oddframe.urls import Url
from oddframe.video.regions import checked_regions

_SCHEMES = ("rtsp", "rtsps", "http", "https", "webcam")
_VIDEO_DEVICE = re.compile(r"/dev/(video\d+|v4l/by-\w+/[^/]+)")
_MOST_CAMERAS = 256


class _Settings(Config):
    name: str | None = Field(default=None, min_length=1, max_length=200)
    threshold: float | None = Field(default=None, ge=0, le=1, strict=True)
    ignore: list[Any]
    transport: Literal["tcp", "udp"] = "tcp"
    timeout_s: float = Field(default=5.0, gt=0, le=300, strict=True)
    ca_file: Path | None = None
    verify: bool = Field(default=True, strict=True)


class Camera:
    """An RTSP or HTTP stream, or a webcam. A `threshold` replaces the watch's, and regions to `ignore` add to its own.

    `timeout_s` with no picture is an outage. `transport` is RTSP's. With TLS, the camera's certificate must come
    from an authority that the system or `ca_file` names, unless `verify` is off.
    """

    def __init__(
        self,
        url: str | Url,
        *,
        name: str | None = None,
        threshold: float | None = None,
        ignore: Iterable[Sequence[float]] = (),
        transport: Literal["tcp", "udp"] = "tcp",
        timeout_s: float = 5.0,
        ca_file: str | Path | None = None,
        verify: bool = True,
    ) -> None:
        self.url = _checked(url if isinstance(url, Url) else Url(os.fspath(url)))
        name = str(Url(name)) if isinstance(name, str) and "://" in name else name
        given = {"name": name, "threshold": threshold, "ignore": ignore, "transport": transport}
        settings = _Settings.parse(given | {"timeout_s": timeout_s, "ca_file": ca_file, "verify": verify})
        if settings.ca_file and not settings.ca_file.is_file():
            raise ConfigError(f"ca_file is {settings.ca_file}, which is not a file")
        self.name, self.threshold, self.transport = settings.name, settings.threshold, settings.transport
        self.timeout_s, self.ca_file, self.verify = settings.timeout_s, settings.ca_file, settings.verify
        lone = bool(settings.ignore) and all(isinstance(edge, int | float) for edge in settings.ignore)
        self.ignore = checked_regions([settings.ignore] if lone else settings.ignore)

    def __repr__(self) -> str:
        return f"Camera({str(self.url)!r}, name={self.name!r})"


Cameras = str | Url | Camera | Iterable[str | Url | Camera]


def _checked(url: Url) -> Url:
    if url.scheme not in _SCHEMES and not _VIDEO_DEVICE.fullmatch(url.secret):
        hint = " For a list of cameras, use --cameras or `read_cameras`." if url.secret.endswith(".toml") else ""
        raise ConfigError(
            f'"{url}" is not a camera; give an address that starts with rtsp://, rtsps://, http:// or https://, '
            f"or a webcam, as in webcam://0. `scan` reads files.{hint}"
        )
    if re.match(r"\w+://([^/?#]*@)?(:\d*)?([/?#]|$)", url.secret):
        raise ConfigError(f'"{url}" names no host or device')
    if url.scheme.startswith("http") and re.search(r"\.(m3u8?|mpd)(\?|$)", url.secret, re.IGNORECASE):
        raise ConfigError(
            f"{url} is a playlist (HLS or DASH), which runs seconds late and can name any other address; "
            "give the camera's RTSP, MJPEG, MPEG-TS or FLV address"
        )
    return url


def by_name(cameras: Cameras) -> dict[str, Camera]:
    """One with no name goes by its address, and a number if that is not enough."""
    given = [cameras] if isinstance(cameras, str | Url | Camera) else list(cameras)
    if not 0 < len(given) <= _MOST_CAMERAS:
        raise ConfigError(f"there are {len(given)} cameras to watch; give from 1 to {_MOST_CAMERAS}")
    named: dict[str, Camera] = {}
    seen = Counter[str]()
    for camera in (each if isinstance(each, Camera) else Camera(each) for each in given):
        name = camera.name or str(camera.url)
        seen[name] += 1
        name += f" ({seen[name]})" if seen[name] > 1 and not camera.name else ""
        if named.setdefault(name, camera) is not camera or (camera.name and seen[name] > 1):
            raise ConfigError(f'two cameras are named "{name}"; give each a name of its own')
    return named


def read_cameras(path: str | Path) -> list[Camera]:
    """The `[[camera]]` tables of a TOML file, whose keys are the arguments of `Camera`."""
    if "://" in os.fspath(path):
        raise ConfigError(f"{Url(os.fspath(path))} is an address, not a file that lists cameras")
    document = read_toml(Path(path), what="A list of cameras")
    tables = document.pop("camera", None)
    if document or not tables or not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
        found = _unknown(next(iter(document)), ["camera"]) + " " if document else ""
        raise ConfigError(f'{path}: {found}Each camera needs a line [[camera]], and under it url = "rtsp://..."')
    cameras, keys = [], ["url", *_Settings.model_fields]
    for number, table in enumerate(tables, start=1):
        problem = next(
            (f"{_unknown(key, keys)} The keys are: {', '.join(keys)}" for key in table if key not in keys), ""
        )
        if not problem and not isinstance(table.get("url"), str):
            problem = 'it needs one address, as in url = "rtsp://..."'
        if isinstance(table.get("ca_file"), str):
            table["ca_file"] = Path(path).parent / table["ca_file"]
        try:
            cameras += [] if problem else [Camera(**table)]
        except ConfigError as error:
            problem = str(error)
        if problem:
            raise ConfigError(f"{path}, camera {number}: {problem}")
    return cameras


def _unknown(key: str, known: list[str]) -> str:
    if not re.fullmatch(r"[\w -]{1,40}", key):  # an address, perhaps
        return "one of its keys is unknown."
    return f'"{key}" is an unknown key.{did_you_mean(key, known)}'
