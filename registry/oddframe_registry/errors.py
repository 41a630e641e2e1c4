"""The root of oddframe's exceptions, and those of storing and fetching models."""


class OddframeError(Exception):
    """A failure whose message is written for the user."""


class BundleError(OddframeError):
    """A bundle could not be read or written."""


class DownloadError(OddframeError):
    """Pretrained weights could not be fetched, or were not the ones asked for."""
