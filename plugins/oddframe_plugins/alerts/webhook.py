"""The sink `webhook`."""

import base64
import string
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from typing import ClassVar
from urllib.parse import quote

from oddframe_plugins.alerts.courier import RefusedError, RejectedError
from oddframe_plugins.alerts.sink import Address, Alerts

_ABOUT_THE_MESSAGE = (400, 409, 413, 422)
_NOT_NOW = (408, 425, 429, 502, 503, 504)


class Webhook(Alerts):
    """Posts each notice as JSON. Those that cannot go at once wait on disk."""

    PORTS: ClassVar = {"http": 80, "https": 443}

    def line(self, address: Address) -> _Poster:
        return _Poster(address)


class _Poster:
    """`http.client` follows no redirect and uses no proxy, so nothing goes anywhere but to the address given."""

    def __init__(self, address: Address) -> None:
        self._address, parts = address, address.parts
        self._target = quote((parts.path or "/") + (parts.query and f"?{parts.query}"), string.punctuation)
        self._headers = {"Content-Type": "application/json", "User-Agent": "oddframe", "Connection": "close"}
        if address.login:
            self._headers["Authorization"] = f"Basic {base64.b64encode(':'.join(address.login).encode()).decode()}"

    def send(self, message: bytes) -> None:
        to = self._address
        if to.tls:
            connection: HTTPConnection = HTTPSConnection(to.host, to.port, timeout=to.timeout_s, context=to.tls)
        else:
            connection = HTTPConnection(to.host, to.port, timeout=to.timeout_s)
        with closing(connection):
            connection.request("POST", self._target, message, self._headers)
            with connection.getresponse() as response:  # its body is never read: it may be endless, or quote a secret
                status = response.status
        if 300 <= status < 400:
            raise RejectedError(f"HTTP {status}, a redirect, which is not followed; give the final URL")
        if not 200 <= status < 300:
            kind = RefusedError if status in _ABOUT_THE_MESSAGE else OSError if status in _NOT_NOW else RejectedError
            raise kind(f"HTTP {status}")

    def hang_up(self) -> None:
        pass
