"""Keeping the passwords in addresses out of all output, even when an address was typed where none belongs.

`is_address` tells an address from a file's name, and `check_path` refuses one. `remember` notes the addresses in what
the user gave, and `redacted` and `redact_stream` then hide their secrets in any message.
"""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from oddframe.types.errors import ConfigError
from oddframe.types.urls import MOST_CHARACTERS, masked

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,30}://"
_PASSWORD_SETTING = r"[?&;/_](?:\w*pas(?:s|swd|sword)?|pwd?|token|secret)="

# An address whose scheme is mistyped or missing. These files' names must not match:
# C:\a@b, NAME:/ROOT/a@b, 12:00@gate, a:b@c.mp4.
_MISTYPED = re.compile(
    rf"(?:rtsp|http|mqtt)s?(?::/|[:/;]+[^/]*:.*@)"
    rf"|[\w-]+(?:[.:][\w-]+|(?=/.*\?))(?:[.:][\w-]+)*(?=[/?]).*?{_PASSWORD_SETTING}"
    r"|(?![^:]*\d:\d\d\D)[^\W\d][\w.@+-]+:(?![/\s]).*@"
    r"(?![^/]*\.(?:mp4|mkv|avi|mov|ts|csv|json|toml|onnx|npy)$)[\w.:\[\]-]+(?:[/?]|$)",
    re.IGNORECASE,
)
# An address inside a message. It ends at a quotation mark and never within an escape, so JSON stays JSON.
_IN_TEXT = re.compile(rf"""{_SCHEME}(?:\\\S|[^\s"\\]){{1,{MOST_CHARACTERS}}}(?<![.,:;)'])""")
_HAS_PASSWORD = re.compile(rf"://.*:.*@|{_PASSWORD_SETTING}", re.IGNORECASE)

# How messages quote an address: as it is, as a path, in Python, in JSON, and as the name of an option.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    os.path.normpath,
    lambda text: repr(text)[1:-1],
    lambda text: repr(os.path.normpath(text))[1:-1],
    lambda text: json.dumps(text)[1:-1],
    lambda text: text.partition("=")[0],
)

_remembered: dict[str, str] = {}  # each spelling of an address, and the same with its secrets hidden


def is_address(text: str) -> bool:
    """Whether it is a URL, or a login and a host, and names no file."""
    looks_like_one = re.match(_SCHEME, text := text.strip()[:MOST_CHARACTERS]) or _MISTYPED.match(text)
    paths = [text] if ":/" in text else [text, text.partition(":")[2]]  # NAME:ROOT
    return bool(looks_like_one) and not any(map(os.path.lexists, paths))


def check_path(path: str | Path, *, what: str, for_addresses: str) -> None:
    """Refuse an empty path or an address. The error for a missing file would print the address's password."""
    if path == "":  # an unset variable in a script; as a path it would mean the current folder
        raise ConfigError(f"{what} is empty")
    if isinstance(path, str) and is_address(path):
        raise ConfigError(f"{masked(path.strip())[0]} is an address, not a file or a folder; {for_addresses}")


def secret_address(text: str) -> str | None:
    """The address with secrets that ends some user's text, such as `--sink=webhook=ADDRESS`."""
    text = text[: 2 * MOST_CHARACTERS]
    starts = [found.end() for found in re.finditer(r"""^-*|=[\s"'\[]*""", text)][:4]
    starts += [found.start()] if (found := re.search(_SCHEME, text)) else []
    address = next(filter(is_address, (text[start:].strip() for start in sorted(starts))), "")
    # A revision on the Hub looks like a token.
    return address if masked(address)[0] != address and not re.match(r"hf://[^:]*$", address) else None


def remember(given: object) -> None:
    """Have `redacted` know the addresses in a user's text, list or table. No pattern could find them all."""
    if isinstance(given, dict | list):
        for part in [*given, *given.values()] if isinstance(given, dict) else given:
            remember(part)
    elif isinstance(given, str) and (address := secret_address(given)):
        for each in (address, address.rstrip("\"']")):
            for spelling in _SPELLINGS:
                _remembered[spelling(each)] = spelling(masked(each)[0])


def redacted(text: str) -> str:
    """Any text, with the secrets of the addresses in it hidden. A password is not looked for outside its address."""
    for address in sorted(filter(text.__contains__, list(_remembered)), key=len, reverse=True):
        text = text.replace(address, _remembered[address])
    if "://" not in text:
        return text
    return _IN_TEXT.sub(lambda found: masked(found[0])[0] if _HAS_PASSWORD.search(found[0]) else found[0], text)


def redact_stream(stream: TextIO) -> None:
    """In place and for good: log handlers already hold the stream, and a traceback is written last of all."""
    write = stream.write

    def write_redacted(text: str, /) -> int:
        write(redacted(text) if isinstance(text, str) else text)
        return len(text)

    if write.__name__ != write_redacted.__name__:
        stream.write = write_redacted  # type: ignore[method-assign]
