"""The transactional outbox: messages that wait in the store until the MQTT broker has them.

A message is inserted in the same transaction as the change that it reports.
"""

import json
import sqlite3
from collections.abc import Sequence
from typing import Literal, NamedTuple

from edge.store.reader import get_coils_by_id, get_events_by_id
from edge.store.records import CoilRecord, EventRecord
from edge.store.schema import get_setting, get_store_id
from edge.store.sql import select_rows, select_value

MessageKind = Literal["event", "coil"]


class OutboxMessage(NamedTuple):
    """One pending message.

    Attributes:
        sequence_number: Increases in the order of writing and is never reused within one store.
        record: The event or coil as it was when the message was written.
    """

    sequence_number: int
    kind: MessageKind
    record: EventRecord | CoilRecord


def enqueue_events(db: sqlite3.Connection, event_ids: Sequence[int]) -> None:
    """Add a message for each event, if publishing is enabled."""
    if event_ids and get_setting(db, "publish"):
        _insert_messages(db, "event", get_events_by_id(db, event_ids))


def enqueue_coil(db: sqlite3.Connection, coil_id: int) -> None:
    """Add a message for a coil, if publishing is enabled."""
    if get_setting(db, "publish"):
        _insert_messages(db, "coil", get_coils_by_id(db, [coil_id]))


def get_pending_messages(
    db: sqlite3.Connection, after_sequence_number: int, limit: int
) -> list[OutboxMessage]:
    """Return up to `limit` messages that follow `after_sequence_number`, oldest first."""
    rows = select_rows(
        db,
        "SELECT id, kind, record FROM outbox WHERE id > :after ORDER BY id LIMIT :limit",
        {"after": after_sequence_number, "limit": limit},
    )
    return [
        OutboxMessage(sequence_number=row["id"], kind=row["kind"], record=json.loads(row["record"]))
        for row in rows
    ]


def count_pending_messages(db: sqlite3.Connection) -> int:
    return int(select_value(db, "SELECT count(*) FROM outbox"))


def delete_messages(db: sqlite3.Connection, store_id: str, sequence_numbers: Sequence[int]) -> None:
    """Delete delivered messages.

    Nothing is deleted if the store has been replaced since they were read, because the new store
    uses the same sequence numbers for other messages.
    """
    if get_store_id(db) == store_id:
        db.executemany(
            "DELETE FROM outbox WHERE id = :id", [{"id": number} for number in sequence_numbers]
        )


def _insert_messages(
    db: sqlite3.Connection, kind: MessageKind, records: Sequence[EventRecord | CoilRecord]
) -> None:
    db.executemany(
        "INSERT INTO outbox (kind, subject_id, record) VALUES (:kind, :subject_id, :record)",
        [
            {"kind": kind, "subject_id": record["id"], "record": json.dumps(record)}
            for record in records
        ],
    )
