"""A single connection to the MQTT broker, with errors that name the setting to correct."""

import ssl
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edge.common.errors import UserError
from edge.config import MqttConfig

_KEEPALIVE_S = 10
_ACKNOWLEDGMENT_TIMEOUT_S = 10
_MAX_INCOMING_BYTES = 1 << 16
_NO_MATCHING_SUBSCRIBERS = 0x10
_CONNACK_PACKET_ID = 0
"""CONNACK has no packet ID. No other packet can have this one."""


class OutgoingMessage(NamedTuple):
    """A message to publish."""

    topic: str
    payload: bytes


def create_tls_context(config: MqttConfig) -> ssl.SSLContext | None:
    """Load the configured certificates. Return None if TLS is disabled."""
    if not config.tls:
        return None
    current_path = config.ca_file
    try:
        context = ssl.create_default_context(cafile=current_path)
        if current_path := config.cert_file:
            # Without a password argument, OpenSSL would prompt for one on the terminal.
            context.load_cert_chain(current_path, config.key_file, password="")
    except OSError as error:
        raise UserError(
            f"cannot use {current_path} for MQTT ({error.strerror}): certificates and keys must be "
            "readable PEM files with no passphrase"
        ) from error
    return context


class BrokerConnection:
    """A connection that publishes at QoS 1 and subscribes to `mqtt.signal_topic`.

    It never reconnects. Messages in flight when it is lost remain in the outbox, and the next
    connection sends them. Every failure raises `UserError`.
    """

    def __init__(
        self,
        config: MqttConfig,
        client_id: str,
        last_will: OutgoingMessage | None = None,
        on_message: Callable[[MQTTMessage], None] = lambda _: None,
    ) -> None:
        self._config = config
        host, port = config.address
        self._broker_label = f"the broker at {host}:{port}"
        self._lost_message = f"lost the connection to {self._broker_label}"
        self._state_changed = threading.Condition()
        self._reason_codes: dict[int, ReasonCode] = {}
        """The acknowledgments that have not been collected yet, by packet ID."""
        self._is_lost = False

        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            protocol=MQTTv5 if config.protocol == "5" else MQTTv311,
            reconnect_on_failure=False,
        )
        client.on_connect = self._on_connect
        client.on_publish = self._on_publish
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = self._on_disconnect
        client.on_message = lambda _client, _userdata, message: on_message(message)
        if tls_context := create_tls_context(config):
            client.tls_set_context(tls_context)
        if config.username:
            password = config.password.get_secret_value() if config.password else None
            client.username_pw_set(config.username, password)
        if last_will:
            client.will_set(last_will.topic, last_will.payload, qos=1, retain=True)
        try:
            self._open_socket()
            self._start_session()
        except UserError:
            self.close()
            raise

    def publish_messages(
        self, messages: Sequence[OutgoingMessage], *, retain: bool = False
    ) -> list[bool]:
        """Publish messages, and wait until the broker has acknowledged all of them.

        Returns:
            For each message, whether it may have had a subscriber. Only MQTT 5 reports that a
            message had none.
        """
        packet_ids = [
            self._client.publish(message.topic, message.payload, qos=1, retain=retain).mid
            for message in messages
        ]
        subscriber_flags = []
        for message, packet_id in zip(messages, packet_ids, strict=True):
            reason_code = self._wait_for_acknowledgment(packet_id, self._lost_message)
            if reason_code.is_failure:
                raise UserError(
                    f"{self._broker_label} denied publishing to {message.topic} ({reason_code}): "
                    "give the appliance write access to that topic"
                )
            subscriber_flags.append(reason_code.value != _NO_MATCHING_SUBSCRIBERS)
        return subscriber_flags

    def raise_if_lost(self) -> None:
        if self._is_lost:
            raise UserError(self._lost_message)

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _open_socket(self) -> None:
        properties = None
        if self._config.protocol == "5":
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.MaximumPacketSize = _MAX_INCOMING_BYTES
        try:
            self._client.connect(*self._config.address, _KEEPALIVE_S, properties=properties)
        except ssl.SSLCertVerificationError as error:
            raise UserError(
                f"{self._broker_label} is not trusted ({error.verify_message}): set mqtt.ca_file, "
                "and set mqtt.host to the name in the broker's certificate"
            ) from error
        except OSError as error:
            tls_hint = (
                "set tls = false if it has no TLS"
                if self._config.tls
                else "set tls = true if it requires TLS"
            )
            raise UserError(
                f"cannot reach {self._broker_label} ({error.strerror or error}): check that it is "
                f"running, check mqtt.host and mqtt.port, and {tls_hint}"
            ) from error

    def _start_session(self) -> None:
        self._client.loop_start()
        timeout_message = (
            f"{self._broker_label} does not respond: check mqtt.port, tls, cert_file and protocol"
        )
        reason_code = self._wait_for_acknowledgment(_CONNACK_PACKET_ID, timeout_message)
        if reason_code.is_failure:
            keys = "protocol" if "protocol" in str(reason_code) else "username and password"
            raise UserError(
                f"{self._broker_label} rejected the connection ({reason_code}): check mqtt.{keys}"
            )
        if topic := self._config.signal_topic:
            _, packet_id = self._client.subscribe(topic, qos=1)
            reason_code = self._wait_for_acknowledgment(packet_id or 0, timeout_message)
            if reason_code.is_failure:
                raise UserError(
                    f"{self._broker_label} denied subscribing to {topic} ({reason_code}): "
                    "give the appliance read access to that topic"
                )

    def _wait_for_acknowledgment(self, packet_id: int, failure_message: str) -> ReasonCode:
        with self._state_changed:
            self._state_changed.wait_for(
                lambda: packet_id in self._reason_codes or self._is_lost, _ACKNOWLEDGMENT_TIMEOUT_S
            )
            if packet_id not in self._reason_codes:
                raise UserError(failure_message)
            return self._reason_codes.pop(packet_id)

    def _record_acknowledgment(self, packet_id: int, reason_code: ReasonCode) -> None:
        with self._state_changed:
            self._reason_codes[packet_id] = reason_code
            self._state_changed.notify_all()

    def _on_connect(
        self, _client: Client, _userdata: Any, _flags: Any, reason_code: ReasonCode, *_: Any
    ) -> None:
        self._record_acknowledgment(_CONNACK_PACKET_ID, reason_code)

    def _on_publish(
        self, _client: Client, _userdata: Any, packet_id: int, reason_code: ReasonCode, *_: Any
    ) -> None:
        self._record_acknowledgment(packet_id, reason_code)

    def _on_subscribe(
        self,
        _client: Client,
        _userdata: Any,
        packet_id: int,
        reason_codes: list[ReasonCode],
        *_: Any,
    ) -> None:
        self._record_acknowledgment(packet_id, reason_codes[0])

    def _on_disconnect(self, *_: Any) -> None:
        with self._state_changed:
            self._is_lost = True
            self._state_changed.notify_all()
