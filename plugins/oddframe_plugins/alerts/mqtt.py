"""The sink `mqtt`."""

import time
import uuid
from typing import ClassVar
from urllib.parse import unquote

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from oddframe import core
from oddframe_plugins.alerts.courier import RejectedError
from oddframe_plugins.alerts.sink import Address, Alerts


class Mqtt(Alerts):
    """Publishes each notice as JSON, with QoS 1. Those that cannot go at once wait on disk."""

    PORTS: ClassVar = {"mqtt": 1883, "mqtts": 8883}

    def line(self, address: Address) -> _Publisher:
        return _Publisher(address)


class _Publisher:
    """Runs paho's loop itself, one message at a time, so that paho holds no queue of its own and never reconnects."""

    def __init__(self, address: Address) -> None:
        self._address, self._topic = address, unquote(address.parts.path[1:])
        if not self._topic or set(self._topic) & set("+#\0") or set(address.url.secret) & set("#?"):
            raise core.ConfigError(
                f"{address.url} must end in a topic with no +, # or ?, as in mqtt://HOST/site/alerts"
            )
        self._client: Client | None = None
        self._answers: list[ReasonCode] = []

    def send(self, message: bytes) -> None:
        client = self._client or self._connect()
        client.publish(self._topic, message, qos=1)
        answer = self._answer(client)
        if answer is None or answer.is_failure:
            self.hang_up()
            raise RejectedError(f"the broker says: {answer}" if answer else "the broker hung up")

    def hang_up(self) -> None:
        client, self._client = self._client, None
        if client:
            client.disconnect()

    def _connect(self) -> Client:
        """Version 5 first: in 3.1.1 a broker acknowledges even a message that it forbids."""
        to = self._address
        for version in (MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311):
            name = f"oddframe{uuid.uuid4().hex[:15]}"  # every broker must take 23 letters and digits
            client = self._client = Client(
                CallbackAPIVersion.VERSION2, name, protocol=version, reconnect_on_failure=False
            )
            client.on_connect = client.on_publish = lambda *said: self._answers.append(said[3])
            client.connect_timeout = to.timeout_s
            if to.login:
                client.username_pw_set(to.login[0], to.login[1] or None)
            if to.tls:
                client.tls_set_context(to.tls)
            self._answers.clear()
            client.connect(to.host, to.port)
            answer = self._answer(client)
            if answer is not None and not answer.is_failure:
                return client
            self.hang_up()
            if answer is not None and answer != "Unsupported protocol version":
                break
        raise ConnectionError(f"the broker says: {answer}" if answer else "the broker hung up before answering")

    def _answer(self, client: Client) -> ReasonCode | None:
        """None if the connection ends first."""
        until_s = time.monotonic() + self._address.timeout_s
        while not self._answers:
            if time.monotonic() > until_s:
                raise TimeoutError("timed out")
            if client.loop(0.2) or client.socket() is None:
                break
        return self._answers.pop() if self._answers else None
