"""Addresses of cameras and servers, whose secrets must reach nobody else."""

import base64
import os
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

from oddframe.errors import ConfigError

_HIDDEN = "***"
_MOST_CHARACTERS = 4096  # FFmpeg's own limit
_SHORT = 4  # a secret under this long is hidden only as a whole word, or no message would be left to read

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_HOST = r"(?P<host>\[[^\]/]+\]|[\w.${}-]+)(?::(?:\d{1,5}|\$\{\w+\}))?(?=[/?#]|$)"
_AUTHORITY = re.compile(rf"(?:(?P<login>[^/?#]*)@)?{_HOST}")
_LOOSE_AUTHORITY = re.compile(rf"(?P<login>.*)@{_HOST}")

# A value runs to the next key, since it may hold a bare "&". XMEye's recorders put keys in the path, some with "_".
_NEXT_KEY = r"(?=[&;][A-Za-z][\w.-]*=|_(?:password|channel|stream)=|$)"
_SETTING = re.compile(rf"(?<![A-Za-z0-9])(?P<key>[A-Za-z][\w.-]*)=(?P<value>.*?){_NEXT_KEY}")
_SECRET_KEY = re.compile(r"pas|pw|secret|token|key|auth|sig|code$|pin|cred|^p$", re.IGNORECASE)
_PLAIN_KEY = re.compile(r"user.*|usr|action|app|channel|profile|resolution|src|stream|subtype|topic", re.IGNORECASE)
# Slack, Discord, Telegram, Home Assistant and UniFi have the secret as a part of the path.
_TOKEN = re.compile(r"(?<=/webhook/)[^?]+|(?<=/)(?=[^/?=]*[A-Za-z0-9]{16}|[^/?=]{32})[^/?=]+(?=[/?]|$)")


class Url:
    """`secret` is the address to connect to. `str` and `repr` give a form that is safe to show.

    `${NAME}` stands for an environment variable. As a password or after `=`, its value is escaped as need be.
    """

    def __init__(self, text: str) -> None:
        if len(text := text.strip()) > _MOST_CHARACTERS:
            raise ConfigError(f"a URL has {len(text)} characters; the limit is {_MOST_CHARACTERS}")
        self._shown, secrets = _masked(text)
        values = {name: self._variable(name) for name in _VARIABLE.findall(text)}
        whole = _VARIABLE.sub(lambda found: values[found[1]], text, count=1).strip() if _VARIABLE.match(text) else text
        self.secret = _expanded(whole, values)
        if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", self.secret):
            raise ConfigError(f"the URL {self._shown!a} holds a line break or another character that is not text")
        self.scheme = _split(self.secret)[0].removesuffix("://").lower()
        secrets += [*values.values(), *_masked(whole)[1], *_masked(self.secret)[1]]
        forms = {
            form for secret in secrets for form in (secret, unquote(secret), quote(secret, ""), repr(secret)[1:-1])
        }
        if login := _split(self.secret)[1]:
            forms.add(base64.b64encode(unquote(login).encode()).decode())  # as HTTP sends it
        patterns = [
            re.escape(form) if len(form) >= _SHORT else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
            for form in sorted(filter(None, forms), key=len, reverse=True)
        ]
        self._wholes = re.compile("|".join(map(re.escape, sorted({self.secret, self._shown}, key=len, reverse=True))))
        self._secrets = re.compile("|".join(patterns) or "(?!)")

    def _variable(self, name: str) -> str:
        if not (value := os.environ.get(name)):
            raise ConfigError(f"{self._shown} needs the environment variable {name}, which is empty or not set")
        return value

    def __str__(self) -> str:
        return self._shown

    def __repr__(self) -> str:
        return f"Url({self._shown!r})"

    def scrubbed(self, text: str) -> str:
        """A message, such as a library's error, without this address's secrets."""
        return self._shown.join(self._secrets.sub(_HIDDEN, piece) for piece in self._wholes.split(text))


def _split(text: str) -> tuple[str, str, str]:
    """The scheme with its slashes, `user:password`, and the rest from the host on.

    People paste passwords unescaped. A valid URL is read as the standard says, unless that makes a host of a bare
    word while an IP address follows a later "@".
    """
    scheme = found[0] if (found := _SCHEME.match(text)) else ""
    text = text.removeprefix(scheme)
    strict, loose = _AUTHORITY.match(text), _LOOSE_AUTHORITY.match(text)
    if strict and loose and strict["host"] != "localhost" and re.fullmatch(r"[\w-]+", strict["host"]):
        strict = None if re.fullmatch(r"\d+(\.\d+){3}", loose["host"]) else strict
    found = strict or loose
    return (scheme, found["login"] or "", text[found.start("host") :]) if found else (scheme, "", text)


def _expanded(text: str, values: dict[str, str]) -> str:
    def filled(part: str, safe: str) -> str:
        pieces = _VARIABLE.split(part)
        pieces[::2] = [quote(re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", piece), "%:") for piece in pieces[::2]]
        pieces[1::2] = [quote(values.get(name, f"${{{name}}}"), safe, errors="replace") for name in pieces[1::2]]
        return "".join(pieces)

    def value(found: re.Match[str]) -> str:
        plain = values.get(found[1], found[0])
        return quote(plain, "!$()*,/:@", errors="replace") if "=" in found.string[: found.start()] else plain

    scheme, login, rest = _split(text)
    login = filled(login, "" if ":" in login else ":")  # one variable may hold both the user and the password
    return scheme + (login and f"{login}@") + _VARIABLE.sub(value, rest)


def _masked(text: str) -> tuple[str, list[str]]:
    """The text with its secrets hidden, and those secrets. What is secret in either reading of an "@" is hidden."""
    spans = sorted(span for span in _secret_spans(text) if span[0] < span[1])
    shown, done = "", 0
    for start, end in spans:
        if not _VARIABLE.fullmatch(text[start:end]):
            shown += text[done:start] + _HIDDEN if start > done or not shown else ""
            done = max(done, end)
    return shown + text[done:], [text[start:end] for start, end in spans]


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    scheme, login, _ = _split(text)
    start, last = len(scheme), text.rfind("@")
    if login:
        yield from [(start, start + len(login)), (start + login.find(":") + 1, start + len(login))]
    settings = list(_SETTING.finditer(text, start + len(login)))
    if ":" in text[start : max(0, last)] and not (settings and settings[0].start() < last and _SCHEME.match(text)):
        yield start, last
    if not login and not _AUTHORITY.match(text, start) and (colon := text.find(":", start)) > start:
        yield colon + 1, max(last, 0) or len(text)  # malformed: a password, with the host forgotten?
    for found in settings:
        plain = _PLAIN_KEY.fullmatch(found["key"]) or re.fullmatch(r"\d{1,3}", found["value"])
        if _SECRET_KEY.search(found["key"]) or not plain:
            yield found.span("value")
    if scheme:
        path = text.find("/", start + len(login))
        yield from (found.span() for found in _TOKEN.finditer(text, path if path >= 0 else len(text)))
