"""The sink `mqtt`."""

import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import ClassVar
from urllib.parse import unquote

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from oddframe import core
from oddframe_plugins.alerts.sender import RejectedError
from oddframe_plugins.alerts.sink import Address, Alerts


class Mqtt(Alerts):
    """Publishes each notice as JSON, with QoS 1. Those that cannot go at once wait on disk."""

    PORTS: ClassVar = {"mqtt": 1883, "mqtts": 8883}

    def transport(self, address: Address) -> _Publisher:
        return _Publisher(address)


class _Connection:
    """Runs paho's loop itself, one message at a time, so that paho holds no queue of its own and never reconnects."""

    def __init__(self, to: Address, version: MQTTProtocolVersion) -> None:
        name = f"oddframe{uuid.uuid4().hex[:15]}"  # every broker must take 23 letters and digits
        self.client = client = Client(CallbackAPIVersion.VERSION2, name, protocol=version, reconnect_on_failure=False)
        self._answers = answers = list[ReasonCode]()
        client.on_connect = client.on_publish = lambda *said: answers.append(said[3])
        client.connect_timeout = to.timeout_s
        if to.login:
            client.username_pw_set(to.login[0], to.login[1] or None)
        if to.tls:
            client.tls_set_context(to.tls)
        client.connect(to.host, to.port)

    def answer(self, timeout_s: float) -> ReasonCode | None:
        """None if the connection ends first. It is closed unless the answer is yes."""
        until_s = time.monotonic() + timeout_s
        while not self._answers:
            if time.monotonic() > until_s:
                self.client.disconnect()
                raise TimeoutError("timed out")
            if self.client.loop(0.2) or self.client.socket() is None:
                break
        answer = self._answers.pop() if self._answers else None
        if answer is None or answer.is_failure:
            self.client.disconnect()
        return answer


class _Publisher:
    def __init__(self, address: Address) -> None:
        self._address, self._topic = address, unquote(address.parts.path[1:])
        if not self._topic or set(self._topic) & set("+#\0") or set(address.url.secret) & set("#?"):
            raise core.ConfigError(
                f"{address.url} must end in a topic with no +, # or ?, as in mqtt://HOST/site/alerts"
            )
        self._idle: list[_Connection] = []  # one that awaits an answer is not used for the next message

    def send(self, message: bytes) -> Callable[[], None]:
        connection = self._idle.pop() if self._idle else self._connect()
        connection.client.publish(self._topic, message, qos=1)
        return partial(self._acknowledged, connection)

    def disconnect(self) -> None:
        while self._idle:
            self._idle.pop().client.disconnect()

    def _acknowledged(self, connection: _Connection) -> None:
        answer = connection.answer(self._address.latest_answer_s)
        if answer is None or answer.is_failure:
            raise RejectedError(f"the broker says: {answer}" if answer else "the broker hung up")
        self._idle.append(connection)

    def _connect(self) -> _Connection:
        """Version 5 first: in 3.1.1 a broker acknowledges even a message that it forbids."""
        for version in (MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311):
            connection = _Connection(self._address, version)
            answer = connection.answer(self._address.timeout_s)
            if answer is not None and not answer.is_failure:
                return connection
            if answer is not None and answer != "Unsupported protocol version":
                break
        raise ConnectionError(f"the broker says: {answer}" if answer else "the broker hung up before answering")
