"""The JSON payloads that the appliance publishes. Their schemas are in docs/schemas."""

import json
import zlib
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from edge.application.status import StatusSnapshot
from edge.common.timestamps import get_current_timestamp
from edge.domain.alarm import Alarm
from edge.domain.health import HealthState
from edge.store.outbox import OutboxMessage

PAYLOAD_VERSION = 1
_MAX_LIST_LENGTH = 20
"""Lists are truncated to this length, so that no coil summary exceeds a broker's size limit."""


class AlarmPayload(TypedDict):
    """An unacknowledged alarm."""

    number: int
    kind: str
    text: str
    time: str
    event: int | None


class OnlineStatus(TypedDict):
    """The status of a running daemon. It has no timestamp, so that equality detects a change."""

    online: Literal[True]
    healthy: bool
    state: HealthState
    reason: str
    coil: str | None
    product: str | None
    alarms: list[AlarmPayload]
    problems: list[str]


class OfflineStatus(TypedDict):
    """The status after the daemon has stopped or lost its connection."""

    online: Literal[False]
    healthy: Literal[False]
    reason: str


class RecordEnvelope(TypedDict):
    """The fields that precede an event or coil record."""

    id: str
    """Identifies the message, so that a subscriber can discard duplicates."""
    key: str
    """Identifies the record. Every version of one record has the same key."""
    sequence: int
    shortened: bool


def encode_record_message(appliance_name: str, store_id: str, message: OutboxMessage) -> bytes:
    """Encode an outbox message. The record is published under the key `event` or `coil`."""
    # A store that was restored from a backup reuses sequence numbers for different records.
    checksum = zlib.crc32(json.dumps(message.record).encode())
    truncated_record = _truncate_lists(message.record)
    envelope = RecordEnvelope(
        id=f"{store_id}-{message.sequence_number}-{checksum:08x}",
        key=f"{store_id}-{message.kind}-{message.record['id']}",
        sequence=message.sequence_number,
        shortened=truncated_record != message.record,
    )
    return _encode_payload(appliance_name, {**envelope, message.kind: truncated_record})


def build_online_status(status: StatusSnapshot) -> OnlineStatus:
    coil = status.coil
    return OnlineStatus(
        online=True,
        healthy=status.health.is_healthy,
        state=status.health.state,
        reason=status.health.reason,
        coil=coil.name if coil.is_open else None,
        product=coil.product if coil.is_open else None,
        alarms=[_build_alarm_payload(alarm) for alarm in status.alarms[-_MAX_LIST_LENGTH:]],
        problems=list(status.problems),
    )


def encode_online_status(appliance_name: str, status: OnlineStatus) -> bytes:
    return _encode_payload(appliance_name, {**status, "time": get_current_timestamp()})


def encode_offline_status(appliance_name: str, reason: str) -> bytes:
    status = OfflineStatus(online=False, healthy=False, reason=reason)
    return _encode_payload(appliance_name, status)


def _build_alarm_payload(alarm: Alarm) -> AlarmPayload:
    return AlarmPayload(
        number=alarm.number, kind=alarm.kind, text=alarm.text, time=alarm.time, event=alarm.event
    )


def _encode_payload(appliance_name: str, fields: Mapping[str, object]) -> bytes:
    payload = {"version": PAYLOAD_VERSION, "box": appliance_name, **fields}
    return json.dumps(payload, separators=(",", ":")).encode()


def _truncate_lists(value: Any) -> Any:
    """Return a copy of a JSON value in which no list exceeds `_MAX_LIST_LENGTH`."""
    if isinstance(value, dict):
        return {key: _truncate_lists(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_truncate_lists(item) for item in value[:_MAX_LIST_LENGTH]]
    return value
