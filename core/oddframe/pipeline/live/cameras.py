"""What to watch, and how: a camera's settings, the TOML file that lists cameras, and a watch's limits."""

import os
import re
import ssl
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from oddframe.types.config import Config, read_toml
from oddframe.types.errors import ConfigError, did_you_mean
from oddframe.types.redaction import is_address, redacted, remember
from oddframe.types.urls import Url, masked
from oddframe.video.regions import checked_regions

_SCHEMES = ("rtsp", "rtsps", "http", "https", "webcam")
_VIDEO_DEVICE = re.compile(r"/dev/(video\d+|v4l/by-\w+/[^/]+)")
_MOST_CAMERAS = 256
_MOST_RTSP_LOGIN = 127  # FFmpeg cuts a longer one short, and so sends a wrong password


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
    from an authority that the system or `ca_file` names, or itself be in `ca_file`, unless `verify` is off.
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
        if isinstance(name, str):  # it goes into every line, table and alert
            remember(name)
            name = redacted(name)
        given = {"name": name, "threshold": threshold, "ignore": ignore, "transport": transport}
        settings = _Settings.parse(given | {"timeout_s": timeout_s, "ca_file": ca_file, "verify": verify})
        if settings.ca_file:
            _check_certificates(settings.ca_file)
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
    if url.scheme == "webcam" and url.secret.endswith("://"):
        raise ConfigError(f'"{url}" names no device')
    if url.scheme not in ("", "webcam") and not url.host:
        raise ConfigError(f'"{url}" has no valid host and port; write it as {url.scheme}://HOST:PORT/PATH')
    if re.match(rf"rtsps?://[^/?#@]{{{_MOST_RTSP_LOGIN + 1},}}@", url.secret, re.IGNORECASE):
        raise ConfigError(
            f"the user name and password of {url} are too long for RTSP: the limit is {_MOST_RTSP_LOGIN} characters, "
            "and punctuation counts as three"
        )
    if url.scheme.startswith("http") and re.search(r"\.(m3u8?|mpd)(\?|$)", url.secret, re.IGNORECASE):
        raise ConfigError(
            f"{url} is a playlist (HLS or DASH), which runs seconds late and can name any other address; "
            "give the camera's RTSP, MJPEG, MPEG-TS or FLV address"
        )
    return url


def _check_certificates(path: Path) -> None:
    try:
        ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        hint = "`openssl x509 -inform der` converts a binary one"
        raise ConfigError(f"ca_file is {path}, which holds no certificate in PEM form; {hint}") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"ca_file is {path}, which cannot be read: {getattr(error, 'strerror', error)}") from None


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
    if is_address(os.fspath(path)):
        raise ConfigError(f"{masked(os.fspath(path))[0]} is an address, not a file that lists cameras")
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
            problem = redacted(str(error))
        if problem:
            raise ConfigError(f"{path}, camera {number}: {problem}")
    return cameras


def _unknown(key: str, known: list[str]) -> str:
    if not re.fullmatch(r"[\w -]{1,40}", key):  # an address, perhaps
        return "one of its keys is unknown."
    return f'"{key}" is an unknown key.{did_you_mean(key, known)}'


class Limits(Config):
    """The waits and the queue sizes of a watch. docs/live.md says what each one is."""

    late_s: PositiveFloat = 3
    latest_s: PositiveFloat = 15
    first_retry_s: PositiveFloat = 0.5
    longest_retry_s: PositiveFloat = 15
    open_s: PositiveFloat = 15
    undecoded_s: NonNegativeFloat = 30
    end_patience_s: NonNegativeFloat = 10
    grace_s: NonNegativeFloat = 5
    last_call_s: NonNegativeFloat = 2
    most_calls: PositiveInt = 10_000
    most_unread: PositiveInt = 10_000
