"""Publishes the store's outbox, and deletes each message once its delivery is certain."""

import time

from edge.plant.mqtt.connection import BrokerConnection, OutgoingMessage
from edge.plant.mqtt.payloads import encode_record_message
from edge.store import outbox
from edge.store.reader import open_read_only
from edge.store.schema import get_store_id
from edge.store.writer import StoreWriter

_BATCH_SIZE = 100
_DELETE_DELAY_S = 3
"""A broker that crashes loses the messages that it has accepted but not yet forwarded."""
_SUBSCRIBER_GRACE_PERIOD_S = 120
"""For this long after connecting, a message with no subscriber is retried.

A broker that has restarted may have no subscriptions until its subscribers reconnect.
"""
_MIN_RETRY_INTERVAL_S = 1
_MAX_RETRY_TIME_FRACTION = 0.05
"""The retry interval grows so that retries take at most this fraction of the time."""


class OutboxPublisher:
    """Publishes the outbox in order over one connection.

    A cursor moves through the outbox. At the end, it is rewound if a message had no subscriber.
    """

    def __init__(
        self, connection: BrokerConnection, store: StoreWriter, topic_root: str, appliance_name: str
    ) -> None:
        self._connection = connection
        self._store = store
        self._topic_root = topic_root
        self._appliance_name = appliance_name
        self._store_id = store.store_id
        self._connect_time = time.monotonic()
        self._cursor = 0
        """The last sequence number that has been read in this pass."""
        self._acceptance_times: dict[int, float] = {}
        """When the broker accepted each message that is not deleted yet, by sequence number."""
        self._has_undelivered_messages = False
        self._retry_time: float | None = None
        self._pass_duration_s = 0.0

    def publish_next_batch(self) -> bool:
        """Publish the messages after the cursor. Return False if there were none."""
        start_time = time.monotonic()
        with open_read_only(self._store.data_dir) as db:
            store_id = get_store_id(db)
            if store_id != self._store_id:  # A corrupt store has been replaced with a new one.
                self._store_id, self._cursor, self._acceptance_times = store_id, 0, {}
            batch = outbox.get_pending_messages(db, self._cursor, _BATCH_SIZE)
        self._publish_messages(
            [message for message in batch if message.sequence_number not in self._acceptance_times]
        )
        self._pass_duration_s += time.monotonic() - start_time
        if batch:
            self._cursor = batch[-1].sequence_number
        elif self._retry_time is None:
            self._retry_time = start_time + max(
                _MIN_RETRY_INTERVAL_S, self._pass_duration_s / _MAX_RETRY_TIME_FRACTION
            )
        return bool(batch)

    def rewind_for_retry(self, *, immediately: bool = False) -> bool:
        """Rewind the cursor if a message had no subscriber and a retry is due.

        Returns:
            Whether the cursor was rewound.
        """
        is_due = self._retry_time is not None and self._retry_time <= time.monotonic()
        if not (self._has_undelivered_messages and (immediately or is_due)):
            return False
        self._cursor = 0
        self._has_undelivered_messages = False
        self._retry_time = None
        self._pass_duration_s = 0.0
        return True

    def delete_delivered_messages(self, broker_alive_time: float) -> None:
        """Delete the messages that the broker has had time to forward.

        Args:
            broker_alive_time: A monotonic time at which the broker is known to have been running.
        """
        sequence_numbers = [
            sequence_number
            for sequence_number, acceptance_time in self._acceptance_times.items()
            if acceptance_time < broker_alive_time - _DELETE_DELAY_S
        ]
        if not sequence_numbers:
            return
        store_id = self._store_id  # The task runs later, on the store's thread.
        self._store.submit_task(lambda db: outbox.delete_messages(db, store_id, sequence_numbers))
        for sequence_number in sequence_numbers:
            del self._acceptance_times[sequence_number]

    def _publish_messages(self, messages: list[outbox.OutboxMessage]) -> None:
        subscriber_flags = self._connection.publish_messages(
            [
                OutgoingMessage(
                    topic=f"{self._topic_root}/{message.kind}s",
                    payload=encode_record_message(self._appliance_name, self._store_id, message),
                )
                for message in messages
            ]
        )
        now = time.monotonic()
        has_grace_period_ended = now - self._connect_time >= _SUBSCRIBER_GRACE_PERIOD_S
        for message, had_subscriber in zip(messages, subscriber_flags, strict=True):
            if had_subscriber or has_grace_period_ended:
                self._acceptance_times[message.sequence_number] = now
            else:
                self._has_undelivered_messages = True
