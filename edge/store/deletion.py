"""The statements that delete the oldest images and records, one small step at a time.

Nothing of a locked coil is ever deleted. An event is protected if it has a review or an unsent
message.
"""

import contextlib
import sqlite3
from pathlib import Path

from edge.store.clean_tiles import delete_oldest_clean_tiles
from edge.store.deletion_journal import DeletionJournal, DeletionTotals
from edge.store.sql import select_column, select_rows

COIL_IS_UNLOCKED = "coil_id NOT IN (SELECT id FROM coils WHERE locked)"
"""An SQL condition for any table that has a `coil_id` column."""

_EVENT_IS_UNPROTECTED = (
    "review IS NULL AND id NOT IN (SELECT subject_id FROM outbox WHERE kind = 'event')"
)
_NO_ID_LIMIT = 1 << 62

# Each step deletes little, so that it delays the writer's next commit only briefly.
_ROWS_PER_STEP = 500
_FILES_PER_STEP = 100
_COILS_PER_STEP = 50


class StoreDeleter:
    """Deletes for one reason, and journals it. Each method returns whether it deleted anything."""

    def __init__(self, db: sqlite3.Connection, data_dir: Path, reason: str) -> None:
        self._db = db
        self._data_dir = data_dir
        self.journal = DeletionJournal(db, reason)

    def delete_crops(
        self,
        *,
        max_event_id: int = _NO_ID_LIMIT,
        include_protected: bool = False,
        include_older_thumbnails: bool = False,
    ) -> bool:
        """Delete the oldest crops, and optionally the thumbnails of the coils before theirs."""
        events = select_rows(
            self._db,
            f"""SELECT id, crop, coil_id FROM events INDEXED BY events_with_crops
            WHERE crop IS NOT NULL AND {_build_event_condition(include_protected)}
            ORDER BY id LIMIT {_FILES_PER_STEP}""",
            {"max_event_id": max_event_id},
        ).fetchall()
        # The files go first, because a full disk cannot take the row updates until they are gone.
        paths = [self._data_dir / event["crop"] for event in events]
        for path in paths:
            path.unlink(missing_ok=True)
        for directory in {path.parent for path in paths}:
            with contextlib.suppress(OSError):  # It still contains other crops.
                directory.rmdir()
        with self.journal.begin_deletion() as deleted:
            deleted.counts["crop"] = len(events)
            deleted.add_coils(self._db, (event["coil_id"] for event in events))
            self._db.executemany(
                "UPDATE events SET crop = NULL WHERE id = :id",
                [{"id": event["id"]} for event in events],
            )
        if events and include_older_thumbnails:
            self.delete_thumbnails(before_coil_id=events[0]["coil_id"])
        return bool(events)

    def delete_thumbnails(
        self, *, max_thumbnail_id: int = _NO_ID_LIMIT, before_coil_id: int = _NO_ID_LIMIT
    ) -> bool:
        thumbnails = select_rows(
            self._db,
            f"""SELECT id, coil_id FROM tiles
            WHERE coil_id < :before_coil_id AND id <= :max_thumbnail_id AND {COIL_IS_UNLOCKED}
            ORDER BY coil_id, camera, start_row LIMIT {_ROWS_PER_STEP}""",
            {"before_coil_id": before_coil_id, "max_thumbnail_id": max_thumbnail_id},
        ).fetchall()
        with self.journal.begin_deletion() as deleted:
            deleted.counts["strip thumbnail"] = len(thumbnails)
            deleted.add_coils(self._db, (thumbnail["coil_id"] for thumbnail in thumbnails))
            self._db.executemany(
                "DELETE FROM tiles WHERE id = :id",
                [{"id": thumbnail["id"]} for thumbnail in thumbnails],
            )
        return bool(thumbnails)

    def delete_clean_tiles(self) -> bool:
        with self.journal.begin_deletion() as deleted:
            tile_count = delete_oldest_clean_tiles(self._data_dir, _FILES_PER_STEP)
            deleted.counts["clean tile"] = tile_count
        return tile_count > 0

    def delete_records(
        self,
        *,
        max_event_id: int = _NO_ID_LIMIT,
        max_coil_id: int = _NO_ID_LIMIT,
        include_protected: bool = False,
    ) -> bool:
        """Delete the oldest events that have no crop, and then coils that have no events left."""
        events = select_rows(
            self._db,
            f"""SELECT id, coil_id FROM events
            WHERE crop IS NULL AND {_build_event_condition(include_protected)}
            ORDER BY id LIMIT {_ROWS_PER_STEP}""",
            {"max_event_id": max_event_id},
        ).fetchall()
        event_keys = [{"id": event["id"]} for event in events]
        coil_ids = {event["coil_id"] for event in events}
        with self.journal.begin_deletion() as deleted:
            deleted.counts["event"] = len(events)
            deleted.add_coils(self._db, coil_ids)
            self._db.executemany("DELETE FROM events WHERE id = :id", event_keys)
            self._db.executemany("DELETE FROM reviews WHERE event_id = :id", event_keys)
            # A coil that lost events must never be graded again as if it had not had them.
            self._db.executemany(
                "UPDATE coils SET thinned = 1 WHERE id = :id",
                [{"id": coil_id} for coil_id in coil_ids],
            )
            # An empty coil is deleted along with the events of a later coil, or when it expires.
            if events:
                max_coil_id = min(max_coil_id, events[-1]["coil_id"])
            self._delete_empty_coils(max_coil_id, deleted)
        return deleted.counts.total() > 0

    def delete_unsent_messages(self) -> bool:
        with self.journal.begin_deletion() as deleted:
            cursor = self._db.execute(
                f"""DELETE FROM outbox
                WHERE id IN (SELECT id FROM outbox ORDER BY id LIMIT {_ROWS_PER_STEP})"""
            )
            deleted.counts["unsent message"] = cursor.rowcount
        return cursor.rowcount > 0

    def _delete_empty_coils(self, max_coil_id: int, deleted: DeletionTotals) -> None:
        coil_ids = select_column(
            self._db,
            f"""SELECT id FROM coils WHERE id <= :max_coil_id AND state = 'closed' AND NOT locked
            AND NOT EXISTS (SELECT 1 FROM events WHERE coil_id = coils.id)
            AND id NOT IN (SELECT subject_id FROM outbox WHERE kind = 'coil')
            ORDER BY id LIMIT {_COILS_PER_STEP}""",
            {"max_coil_id": max_coil_id},
        )
        deleted.counts["coil record"] = len(coil_ids)
        deleted.add_coils(self._db, coil_ids)
        coil_keys = [{"id": coil_id} for coil_id in coil_ids]
        for table in ("gaps", "tracks", "tiles", "verdicts"):
            self._db.executemany(f"DELETE FROM {table} WHERE coil_id = :id", coil_keys)
        self._db.executemany("DELETE FROM coils WHERE id = :id", coil_keys)


def _build_event_condition(include_protected: bool) -> str:
    """Build the SQL condition for deletable events. It takes the parameter `max_event_id`."""
    condition = f"id <= :max_event_id AND state != 'open' AND {COIL_IS_UNLOCKED}"
    return condition if include_protected else f"{condition} AND {_EVENT_IS_UNPROTECTED}"
