"""What the webhook and MQTT share: their options, their messages, and the queue before them."""

import hashlib
import json
import logging
import math
import os
import ssl
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import SplitResult, unquote, urlsplit

import platformdirs
from pydantic import ConfigDict, Field, SecretStr, field_validator

from oddframe import core
from oddframe_plugins.alerts.courier import Courier, Line
from oddframe_plugins.alerts.outbox import Outbox

log = logging.getLogger(__name__)

_REMIND_S = 60.0


@dataclass(frozen=True)
class Address:
    url: core.Url
    host: str
    port: int
    tls: ssl.SSLContext | None
    timeout_s: float
    parts: SplitResult = field(repr=False)

    @property
    def login(self) -> tuple[str, str] | None:
        user, password = self.parts.username, self.parts.password
        return None if user is None else (unquote(user), unquote(password or ""))


class Alerts(core.Sink):
    PORTS: ClassVar[dict[str, int]]
    """Of each scheme: the plain one, and then the one with TLS."""

    class Config(core.Config):
        model_config = ConfigDict(hide_input_in_errors=True)

        to: SecretStr = Field(description="The URL. ${NAME} in it is an environment variable.")
        timeout_s: float = Field(default=10, gt=0, le=3600, description="How long to wait for an answer.")
        wait_s: float = Field(default=3, ge=0, description="At the end, how long to wait for the next alert to go.")
        most_queued: int = Field(default=10_000, ge=1, description="Above this many, the oldest alerts are dropped.")
        queue: Path | None = Field(default=None, description="The folder for queues, if not the user's state folder.")
        ca_file: Path | None = Field(default=None, description="Certificates to trust, in place of the system's.")

        @field_validator("to", mode="before")
        @classmethod
        def _as_text(cls, to: Any) -> Any:
            """So that it never fails here, where the error would quote it."""
            return to if isinstance(to, SecretStr) else to.secret if isinstance(to, core.Url) else str(to)

    config: Config

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._url = core.Url(config.to.get_secret_value())
        line = self.line(address := self._address())
        # Without the password, so that what was queued under a wrong one goes once it is right.
        parts = address.parts
        destination = [parts.scheme, parts.username, address.host, address.port, parts.path, parts.query]
        state = Path(os.environ.get("ODDFRAME_STATE") or platformdirs.user_state_path("oddframe"))
        folder = (config.queue or state / "alerts") / hashlib.sha256(json.dumps(destination).encode()).hexdigest()[:16]
        try:
            self._outbox = Outbox(folder.absolute(), config.most_queued)
        except OSError as error:
            raise core.ConfigError(
                f"alerts cannot be queued in {folder.parent}: {error.strerror}; ODDFRAME_STATE names another folder"
            ) from error
        if waiting := len(self._outbox.names()):
            log.info("%d earlier alerts for %s are queued, and go first", waiting, self._url)
        self._dropped, self._told_s, self._closed = 0, -math.inf, False
        self._courier = Courier(self._outbox, line, self._url)

    def line(self, address: Address) -> Line:
        """Raises `ConfigError` if the address is of no use. It does not connect yet."""
        raise NotImplementedError

    def notice(self, source: core.Source, notice: core.Notice) -> None:
        try:
            self._dropped += self._outbox.add(json.dumps({"id": str(uuid.uuid4())} | notice.to_dict(source)).encode())
        except OSError as error:
            log.warning("an alert for %s is lost: it could not be queued: %s", self._url, error)
        self._courier.wake()
        if time.monotonic() > self._told_s + _REMIND_S:
            self._tell_of_dropped()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._tell_of_dropped()
        if left := self._courier.stop(self.config.wait_s):
            where = self._outbox.folder
            log.warning("%d alerts for %s are still queued in %s; the next run sends them", left, self._url, where)

    def _tell_of_dropped(self) -> None:
        if self._dropped:
            log.warning("the queue for %s is full: its %d oldest alerts were dropped", self._url, self._dropped)
            self._dropped, self._told_s = 0, time.monotonic()

    def _address(self) -> Address:
        url, (plain, secure) = self._url, self.PORTS
        if url.scheme not in self.PORTS:
            raise core.ConfigError(f"{url} must begin with {plain}:// or {secure}://")
        try:
            parts = urlsplit(url.secret)
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port or self.PORTS[url.scheme]
        except ValueError:  # whose text may quote the password
            host = ""
        if not host or " " in host:
            raise core.ConfigError(f"{url} has no valid host and port; in a password, write / as %2F and # as %23")
        if self.config.ca_file and url.scheme == plain:
            raise core.ConfigError(f"ca_file is given, but {url} is not encrypted; begin it with {secure}://")
        try:
            tls = ssl.create_default_context(cafile=self.config.ca_file) if url.scheme == secure else None
        except OSError as error:
            raise core.ConfigError(f"{self.config.ca_file} gives no certificates: {error.strerror}") from error
        return Address(url, host, port, tls, self.config.timeout_s, parts)
