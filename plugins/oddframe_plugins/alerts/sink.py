"""What the webhook and MQTT share: their options, their messages, and the queue before them."""

import hashlib
import json
import logging
import math
import os
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import SplitResult, unquote, urlsplit
from weakref import WeakSet

import platformdirs
from pydantic import ConfigDict, Field, SecretStr, field_validator

from oddframe import core
from oddframe_plugins.alerts.outbox import Outbox
from oddframe_plugins.alerts.sender import Retries, Sender, Transport

log = logging.getLogger(__name__)

_REMIND_S = 60.0


@dataclass(frozen=True)
class Address:
    url: core.Url
    host: str
    port: int
    tls: ssl.SSLContext | None
    timeout_s: float
    latest_answer_s: float
    """The next message goes after `timeout_s`, but an answer still counts up to this."""
    parts: SplitResult = field(repr=False)

    @property
    def login(self) -> tuple[str, str] | None:
        user, password = self.parts.username, self.parts.password
        return None if user is None else (unquote(user), unquote(password or ""))


class Alerts(core.FaultSink):
    PORTS: ClassVar[dict[str, int]]
    """Of each scheme: the plain one, and then the one with TLS."""
    _OPEN: ClassVar[WeakSet[Alerts]] = WeakSet()

    class Config(Retries):
        model_config = ConfigDict(hide_input_in_errors=True)

        to: SecretStr = Field(description="The URL. ${NAME} in it is an environment variable.")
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
        transport = self.transport(address := self._address())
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
        self._login: int = hash(address.login)
        if any(it._outbox.folder == self._outbox.folder and it._login != self._login for it in self._OPEN):
            raise core.ConfigError(f"{self._url} is given twice with different passwords, and has only one queue")
        if waiting := len(self._outbox.names()):
            log.info("%d earlier alerts for %s are queued, and go first", waiting, self._url)
        self._dropped, self._told_s, self._closed = 0, -math.inf, False
        self._sender = Sender(self._outbox, transport, self._url, config)
        self._OPEN.add(self)

    def transport(self, address: Address) -> Transport:
        """Raises `ConfigError` if the address is of no use. It does not connect yet."""
        raise NotImplementedError

    def notice(self, source: core.Source, notice: core.Notice) -> None:
        self._queue(source, notice)

    def fault(self, source: core.Source, notice: core.FaultNotice) -> None:
        self._queue(source, notice)

    def _queue(self, source: core.Source, notice: core.Notice | core.FaultNotice) -> None:
        self._dropped += self._outbox.add(json.dumps({"id": notice.alert_id(source)} | notice.to_dict(source)).encode())
        self._sender.wake()
        if time.monotonic() > self._told_s + _REMIND_S:
            self._log_dropped()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._log_dropped()
        self._OPEN.discard(self)
        left, where = self._sender.stop(self.config.wait_s), self._outbox.folder
        self._outbox.save()
        self.lost += self._outbox.unsaved + self._sender.damaged
        if unsaved := self._outbox.unsaved:
            log.warning("%d alerts for %s are lost: they could be neither sent nor saved", unsaved, self._url)
        if (left := left - unsaved) > 0:
            log.warning("%d alerts for %s are still queued in %s; the next run sends them", left, self._url, where)

    def _log_dropped(self) -> None:
        if self._dropped:
            log.warning("the queue for %s is full: its %d oldest alerts were dropped", self._url, self._dropped)
            self.lost += self._dropped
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
        if not host or not url.host or " " in host:
            raise core.ConfigError(f"{url} has no valid host and port; in a password, write / as %2F and # as %23")
        if self.config.ca_file and url.scheme == plain:
            raise core.ConfigError(f"ca_file is given, but {url} is not encrypted; begin it with {secure}://")
        try:
            tls = ssl.create_default_context(cafile=self.config.ca_file) if url.scheme == secure else None
        except OSError as error:
            raise core.ConfigError(f"{self.config.ca_file} gives no certificates: {error.strerror}") from error
        if tls:
            # This flag asks for extensions that an authority made with openssl's defaults, as Mosquitto's manual has
            # it, lacks. Without it the chain, the dates and the name are still checked.
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        timeout_s = self.config.timeout_s
        return Address(url, host, port, tls, timeout_s, self.config.late_timeouts * timeout_s, parts)
