"""The exceptions that oddframe raises on purpose, and help with wording them."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from oddframe_registry.errors import BundleError, DownloadError, OddframeError

__all__ = [
    "BundleError",
    "ConfigError",
    "DataError",
    "DownloadError",
    "NotTrainedError",
    "OddframeError",
    "OnlyNormalError",
    "PluginError",
    "VideoError",
]


class ConfigError(OddframeError):
    """A name, option or recipe is wrong."""


class NotTrainedError(ConfigError):
    """A model with no trained head was asked for scores."""


class PluginError(OddframeError):
    """A plugin is broken, or clashes with another."""


class VideoError(OddframeError):
    """A source cannot be read as video."""


class DataError(OddframeError):
    """A labelled data set cannot be used as it is."""


class OnlyNormalError(DataError):
    """A model that learns from incidents was given none."""


@contextmanager
def as_video_error() -> Iterator[None]:
    """Turn the file system's refusal to give up a source into that source's error."""
    try:
        yield
    except OSError as error:
        raise VideoError(str(error.strerror).lower()) from error


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A sentence with a leading space, or nothing when no known name is close."""
    close = difflib.get_close_matches(typed.lower(), list(known), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""
