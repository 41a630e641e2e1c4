"""The sink `webhook`."""

import base64
import string
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPSConnection
from typing import ClassVar
from urllib.parse import quote

from oddframe_plugins.alerts.sender import BusyError, RefusedError, RejectedError, ThrottledError
from oddframe_plugins.alerts.sink import Address, Alerts

_ERRORS: dict[int, type[Exception]] = {
    **dict.fromkeys((400, 409, 413, 422), RefusedError),
    **dict.fromkeys((408, 425, 502, 503), BusyError),
    429: ThrottledError,
    504: TimeoutError,  # a gateway gave up on the receiver, which may have the message
}


class Webhook(Alerts):
    """Posts each notice as JSON. Those that cannot go at once wait on disk."""

    PORTS: ClassVar = {"http": 80, "https": 443}

    def transport(self, address: Address) -> _Poster:
        return _Poster(address)


class _Poster:
    """`http.client` follows no redirect and uses no proxy, so nothing goes anywhere but to the address given."""

    def __init__(self, address: Address) -> None:
        self._address, parts = address, address.parts
        self._target = quote((parts.path or "/") + (parts.query and f"?{parts.query}"), string.punctuation)
        self._headers = {"Content-Type": "application/json", "User-Agent": "oddframe", "Connection": "close"}
        if address.login:
            self._headers["Authorization"] = f"Basic {base64.b64encode(':'.join(address.login).encode()).decode()}"

    def send(self, message: bytes) -> Callable[[], None]:
        to = self._address
        if to.tls:
            connection: HTTPConnection = HTTPSConnection(to.host, to.port, timeout=to.timeout_s, context=to.tls)
        else:
            connection = HTTPConnection(to.host, to.port, timeout=to.timeout_s)
        try:
            connection.request("POST", self._target, message, self._headers)
        except BaseException:
            connection.close()
            raise
        return partial(self._answer, connection)

    def _answer(self, connection: HTTPConnection) -> None:
        with closing(connection):
            connection.sock.settimeout(self._address.latest_answer_s)
            with connection.getresponse() as response:  # its body is never read: it may be endless, or quote a secret
                status = response.status
        if 300 <= status < 400:
            raise RejectedError(f"HTTP {status}, a redirect, which is not followed; give the final URL")
        if not 200 <= status < 300:
            raise _ERRORS.get(status, RejectedError)(f"HTTP {status}")

    def disconnect(self) -> None:
        pass
