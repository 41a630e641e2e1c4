"""Addresses of cameras and servers, whose secrets must reach nobody else."""

import base64
import os
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

from oddframe.types.errors import ConfigError

_HIDDEN = "***"
MOST_CHARACTERS = 4096  # FFmpeg's own limit
_SHORT = 4  # a secret under this long is hidden only as a whole word, or no message would be left to read

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_IP = re.compile(r"[0-9]+(\.[0-9]+){3}|\[.*")
_PLACE = re.compile(
    r"(?P<host>\[[0-9A-Fa-f:.]+(?:%[\w.-]+)?\]|\[\$\{\w+\}\]|(?:[\w.-]|\$\{\w+\})+)"
    r"(?::(?P<port>[0-9]{1,5}|\$\{\w+\}))?(?=[/?#]|\Z)"
)

# A value runs to the next key, since it may hold a bare "&". XMEye's recorders put keys in the path, some with "_".
_NEXT_KEY = r"(?=[&;][A-Za-z][\w.-]*=|_(?:password|channel|stream)=|$)"
_SETTING = re.compile(rf"(?<![A-Za-z0-9])(?P<key>[A-Za-z][\w.-]*)=(?P<value>.*?){_NEXT_KEY}")
_LOGIN_KEY = re.compile(r"user|usr|pas|pw|^[up]$", re.IGNORECASE)
_SECRET_KEY = re.compile(r"pas|pw|secret|token|key|auth|sig|code$|pin|cred|^p$", re.IGNORECASE)
_PLAIN_KEY = re.compile(r"user.*|usr|action|app|channel|profile|resolution|src|stream|subtype|topic", re.IGNORECASE)
# Slack, Discord, Telegram, Home Assistant and UniFi have the secret as a part of the path.
_TOKEN = re.compile(r"(?<=/webhook/)[^?]+|(?<=/)(?=[^/?=]*[A-Za-z0-9]{16}|[^/?=]{32})[^/?=]+(?=[/?]|$)")


class Url:
    """`secret` is the address to connect to. `str` and `repr` give a form that is safe to show.

    `${NAME}` stands for an environment variable. As a password or after `=`, its value is escaped as need be.
    An address in which either of two hosts could be meant is refused. A malformed one has an empty `host`.
    """

    def __init__(self, text: str) -> None:
        if len(text := text.strip()) > MOST_CHARACTERS:
            raise ConfigError(f"a URL has {len(text)} characters; the limit is {MOST_CHARACTERS}")
        self._shown, secrets = masked(text)
        values = {name: self._variable(name) for name in _VARIABLE.findall(text)}
        whole = _VARIABLE.sub(lambda found: values[found[1]], text, count=1).strip() if _VARIABLE.match(text) else text
        self._check_one_reading(whole)
        if place := _place(whole):  # a variable there may bring a login and a path along
            filled = _VARIABLE.sub(lambda found: values.get(found[1], found[0]).strip(), place[0])
            self._check_one_reading(whole := whole[: place.start()] + filled + whole[place.end() :])
        self.secret = _expanded(whole, values)
        if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", self.secret):
            raise ConfigError(f"the URL {self._shown!a} holds a line break or another character that is not text")
        scheme, login, _ = _split(whole)
        self.scheme, place = scheme.removesuffix("://").lower(), _place(whole)
        self.host = place["host"].strip("[]").lower() if place else ""
        self.port = int(place["port"]) if place and (place["port"] or "").isdigit() else None
        login = self.secret[len(scheme) :].partition("@")[0] if login else ""
        named = (found[0] for found in _SETTING.finditer(self.secret) if _LOGIN_KEY.search(found["key"]))
        self.secret_login = unquote(login or "&".join(named))
        """The user name and password, wherever the address carries them."""
        secrets += [*values.values(), *masked(whole)[1], *masked(self.secret)[1]]
        forms = {
            form for secret in secrets for form in (secret, unquote(secret), quote(secret, ""), repr(secret)[1:-1])
        }
        if login:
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

    def _check_one_reading(self, text: str) -> None:
        if len(_readings(text)) > 1:
            raise ConfigError(
                f"{self._shown} can be read in two ways, with different hosts. "
                "In a user name or password, write @ as %40, / as %2F, ? as %3F and # as %23, or put the password "
                "in an environment variable and write ${NAME}. After the host, write @ as %40"
            )

    def __str__(self) -> str:
        return self._shown

    def __repr__(self) -> str:
        return f"Url({self._shown!r})"

    def scrubbed(self, text: str) -> str:
        """A message, such as a library's error, without this address's secrets."""
        return self._shown.join(self._secrets.sub(_HIDDEN, piece) for piece in self._wholes.split(text))


def _readings(text: str) -> list[re.Match[str]]:
    """Each host and port that the writer could have meant. People paste passwords unescaped, so any "@" may end one."""
    start = found.end() if (found := _SCHEME.match(text)) else 0
    starts = [start, *(at + 1 for at in range(start, len(text)) if text[at] == "@")]
    places = [found for at in starts if (found := _PLACE.match(text, at)) and _is_valid(found)]
    if len(places) < 2:
        return places
    first, *later = places
    later = [place for place in later if _could_follow_a_password(place, first, login=text[start : place.start() - 1])]
    return later if later and _is_part_of_a_password(first, later[0]) else [first, *later]


def _is_valid(place: re.Match[str]) -> bool:
    port = place["port"] or ""
    return not place["host"].isdigit() and (not port.isdigit() or 0 < int(port) < 2**16)


def _could_follow_a_password(place: re.Match[str], first: re.Match[str], *, login: str) -> bool:
    """Not in `/to/bob@example.org` or `?pwd=P@ss`, unless what comes before them can be a user name and a colon."""
    user, colon, _ = login.partition(":")
    if not colon or _IP.fullmatch(user) or user == "localhost":
        return False
    if re.search(r"[/?#]", user) and (not _is_word(first["host"]) or re.search(r"=|://", login)):
        return False
    in_setting = _SETTING.search(place.string, first.end(), place.start())
    return not in_setting or bool(
        _IP.fullmatch(place["host"]) or place["port"] or place.string.startswith("/", place.end())
    )


def _is_part_of_a_password(place: re.Match[str], following: re.Match[str]) -> bool:
    """The "ss" of `P@ss#1@cam`, as no server is sent a fragment, and of `P@ss/1@10.0.0.5`."""
    if not _is_word(place["host"]) or (place["port"] and place.string.endswith("@", 0, place.start())):
        return False
    between = place.string[place.end() : following.start()]
    return "#" in between or bool(_IP.fullmatch(following["host"]) and not re.search(r"=|://", between))


def _is_word(host: str) -> bool:
    return host != "localhost" and bool(re.fullmatch(r"[\w-]+", host))


def _place(text: str) -> re.Match[str] | None:
    """Of several readings the last, so that all that could be a password is hidden."""
    return next(reversed(_readings(text)), None)


def _split(text: str) -> tuple[str, str, str]:
    """The scheme with its slashes, `user:password`, and the rest from the host on."""
    scheme = found[0] if (found := _SCHEME.match(text)) else ""
    host = place.start() if (place := _place(text)) else len(scheme)
    return scheme, text[len(scheme) : host].removesuffix("@"), text[host:]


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


def masked(text: str) -> tuple[str, list[str]]:
    """An address with its secrets hidden, and those secrets. It takes any text, and reads no variable."""
    spans = sorted(span for span in _secret_spans(text) if span[0] < span[1])
    shown, done = "", 0
    for start, end in spans:
        if not _VARIABLE.fullmatch(text[start:end]):
            shown += text[done:start] + _HIDDEN if start > done or not shown else ""
            done = max(done, end)
    return shown + text[done:], [text[start:end] for start, end in spans]


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    scheme, login, _ = _split(text)
    start, last, places = len(scheme), text.rfind("@"), _readings(text)
    if login:
        yield from [(start, start + len(login)), (start + login.find(":") + 1, start + len(login))]
    path = places[0].end() if places else start
    settings = list(_SETTING.finditer(text, path))
    if not places and not text.startswith("/"):  # malformed: a password, with the host mistyped or forgotten?
        yield (start, last) if last > 0 else (text.find(":", start) + 1 or len(text), len(text))
    elif (
        places and ":" in text[path : min([max(0, last), *(found.start() for found in settings)])]
    ):  # a login within the path
        yield path + 1, last
    for found in settings:
        plain = _PLAIN_KEY.fullmatch(found["key"]) or re.fullmatch(r"\d{1,3}", found["value"])
        if _SECRET_KEY.search(found["key"]) or not plain or re.search(r":.*@", found["value"]):
            yield found.span("value")
    if scheme:
        yield from (found.span() for found in _TOKEN.finditer(text, path))
