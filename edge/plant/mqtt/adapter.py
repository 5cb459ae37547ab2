"""The plant adapter for MQTT. It publishes the outbox and the status, and receives line signals."""

import logging
import math
import re
import socket
import threading
import time
import uuid
from contextlib import closing
from typing import NamedTuple

from edge.application.application import Application
from edge.common.errors import UserError
from edge.common.logging import RateLimitedLogger
from edge.config import MqttConfig
from edge.domain.link_status import LinkStatus
from edge.plant.mqtt import payloads
from edge.plant.mqtt.connection import BrokerConnection, OutgoingMessage, create_tls_context
from edge.plant.mqtt.outbox_publisher import OutboxPublisher
from edge.plant.mqtt.signal_receiver import SignalReceiver

log = logging.getLogger(__name__)

_LINK_NAME = "MQTT"
_RECONNECT_DELAYS_S = 1, 2, 4, 8
_POLL_INTERVAL_S = 0.1
_STATUS_INTERVAL_S = 5
_SHUTDOWN_TIMEOUT_S = 15
"""How long a stopping daemon continues to publish. systemd allows 30 s for the whole shutdown."""


def check_broker_connection(config: MqttConfig) -> None:
    """Log in to the broker and disconnect, without publishing. Raise `UserError` on failure."""
    # The broker would disconnect a running daemon that had the same client ID.
    BrokerConnection(config, client_id=f"check-{uuid.uuid4().hex[:12]}").close()


class _ClientIdentity(NamedTuple):
    appliance_name: str
    client_id: str
    topic_root: str

    @property
    def status_topic(self) -> str:
        return f"{self.topic_root}/status"


def _resolve_identity(config: MqttConfig, store_id: str) -> _ClientIdentity:
    # Appliances that were flashed from one disk image share a host name, but not a store ID.
    host_name = re.sub(r"[^\w-]", "-", socket.gethostname())
    appliance_name = config.name or f"{host_name}-{store_id}"
    return _ClientIdentity(
        appliance_name=appliance_name,
        client_id=f"{config.name or host_name}-{store_id}",
        topic_root=f"{config.prefix}/{appliance_name}",
    )


class MqttAdapter:
    """Keeps a broker connection open, and reconnects with backoff. It implements `PlantAdapter`."""

    def __init__(self, config: MqttConfig) -> None:
        create_tls_context(config)  # An unusable certificate must stop the daemon at startup.
        self._config = config
        self._link_status = LinkStatus(_LINK_NAME, False, "connecting")
        self._log_warning = RateLimitedLogger(_LINK_NAME).log_warning
        self._failure_count = 0
        self._stop_event = threading.Event()
        self._running: tuple[Application, threading.Thread] | None = None

    def start(self, application: Application) -> None:
        identity = _resolve_identity(self._config, application.store.store_id)
        thread = threading.Thread(
            target=self._maintain_connection, args=(application, identity), name="mqtt", daemon=True
        )
        thread.start()
        self._running = application, thread

    def stop(self) -> None:
        """Publish the rest of the outbox if the broker is reachable, and disconnect."""
        if self._running is None:
            return
        application, thread = self._running
        self._running = None
        self._stop_event.set()
        application.store.commit_event.set()  # The thread waits on this event.
        thread.join(_SHUTDOWN_TIMEOUT_S)

    def get_link_status(self) -> LinkStatus:
        return self._link_status

    def _maintain_connection(self, application: Application, identity: _ClientIdentity) -> None:
        receiver = SignalReceiver(application.commands, self._log_warning)
        last_will = _build_offline_message(identity, "the connection was lost")
        while True:
            is_final_attempt = self._stop_event.is_set()
            try:
                connection = BrokerConnection(
                    self._config, identity.client_id, last_will, receiver.handle_message
                )
                with closing(connection):
                    log.info("MQTT: publishing under %s", identity.topic_root)
                    publisher = OutboxPublisher(
                        connection, application.store, identity.topic_root, identity.appliance_name
                    )
                    self._publish_until_stopped(application, identity, connection, publisher)
                    _flush_outbox(identity, connection, publisher)
                return
            except Exception as error:  # No failure may end inspection or the reconnect attempts.
                self._mark_disconnected(str(error) if isinstance(error, UserError) else repr(error))
            if is_final_attempt:
                return
            delay_index = min(self._failure_count, len(_RECONNECT_DELAYS_S) - 1)
            self._stop_event.wait(_RECONNECT_DELAYS_S[delay_index])
            self._failure_count += 1

    def _publish_until_stopped(
        self,
        application: Application,
        identity: _ClientIdentity,
        connection: BrokerConnection,
        publisher: OutboxPublisher,
    ) -> None:
        commit_event = application.store.commit_event
        published_status: payloads.OnlineStatus | None = None
        status_time = -math.inf
        has_backlog = True
        while not self._stop_event.is_set():
            now = time.monotonic()
            status = payloads.build_online_status(application.get_status())
            if status != published_status or now - status_time >= _STATUS_INTERVAL_S:
                payload = payloads.encode_online_status(identity.appliance_name, status)
                message = OutgoingMessage(identity.status_topic, payload)
                connection.publish_messages([message], retain=True)
                published_status, status_time, has_backlog = status, now, True
                publisher.delete_delivered_messages(broker_alive_time=now)
            if publisher.rewind_for_retry() or has_backlog or commit_event.is_set():
                commit_event.clear()
                has_backlog = publisher.publish_next_batch()
            connection.raise_if_lost()
            self._link_status = LinkStatus(_LINK_NAME, True, "")
            if not has_backlog:
                self._failure_count = 0
                commit_event.wait(_POLL_INTERVAL_S)

    def _mark_disconnected(self, detail: str) -> None:
        if detail != self._link_status.detail:
            self._log_warning(detail)
        self._link_status = LinkStatus(_LINK_NAME, False, detail)


def _flush_outbox(
    identity: _ClientIdentity, connection: BrokerConnection, publisher: OutboxPublisher
) -> None:
    """Publish every remaining message, and then the offline status."""
    try:
        publisher.rewind_for_retry(immediately=True)
        while publisher.publish_next_batch():
            publisher.delete_delivered_messages(broker_alive_time=time.monotonic())
    finally:
        offline_message = _build_offline_message(identity, "the daemon has stopped")
        connection.publish_messages([offline_message], retain=True)
    publisher.delete_delivered_messages(broker_alive_time=math.inf)


def _build_offline_message(identity: _ClientIdentity, reason: str) -> OutgoingMessage:
    payload = payloads.encode_offline_status(identity.appliance_name, reason)
    return OutgoingMessage(identity.status_topic, payload)
