"""The queries that only the coil report needs."""

import sqlite3

from edge.store.sql import select_column, select_value


def count_gaps(db: sqlite3.Connection, coil_id: int) -> int:
    query = "SELECT count(*) FROM gaps WHERE coil_id = :coil_id"
    return int(select_value(db, query, {"coil_id": coil_id}))


def count_events_by_review(db: sqlite3.Connection, coil_id: int) -> dict[str, int]:
    """Count a coil's reviewed events for each review decision."""
    # The unary `+` makes SQLite use the coil index instead of the review index.
    query = """SELECT review, count(*) FROM events WHERE coil_id = :coil_id AND +review NOT NULL
        GROUP BY review"""
    return dict(db.execute(query, {"coil_id": coil_id}).fetchall())


def find_top_scoring_event_ids(db: sqlite3.Connection, coil_id: int, limit: int) -> list[int]:
    """Return a coil's events by descending score, without withdrawn and dismissed ones."""
    query = """SELECT id FROM events WHERE coil_id = :coil_id AND state != 'withdrawn'
        AND review IS NOT 'dismissed' ORDER BY score DESC LIMIT :limit"""
    return select_column(db, query, {"coil_id": coil_id, "limit": limit})
