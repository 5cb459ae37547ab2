"""The journal entries of one coil, the settings of the last run, and entries without a daemon."""

import contextlib
import json
import sqlite3
from datetime import datetime, timedelta
from pathlib import Path

from edge.common.data_directory_lock import DataDirectoryLock
from edge.common.ownership import switch_to_owner
from edge.common.settings import Settings
from edge.common.timestamps import format_timestamp
from edge.store.batch_sql import save_batch
from edge.store.database import translate_store_errors
from edge.store.reader import open_read_only
from edge.store.records import CoilRecord, JournalRecord
from edge.store.recovery import open_database
from edge.store.schema import DATABASE_FILENAME, get_setting, read_schema_version, set_setting
from edge.store.sql import select_rows, select_value
from edge.store.write_batch import JournalEntry, WriteBatch

MAX_COIL_ENTRIES = 200
_MAX_COMMIT_DELAY = timedelta(seconds=10)
_FIRST_SCHEMA_WITH_JOURNAL = 2
_RUN_SETTINGS_NAME = "run_settings"


def get_coil_journal(db: sqlite3.Connection, coil: CoilRecord) -> tuple[list[JournalRecord], int]:
    """Return the entries from a coil's start to its grading, oldest first, and their number.

    Of more than `MAX_COIL_ENTRIES`, those that can change the setup are returned first.
    """
    # A coil's time is that of its first commit, which follows the command that began it.
    commit_time = datetime.fromisoformat(coil["time"].replace("Z", "+00:00"))
    command_time = select_value(
        db,
        """SELECT max(time) FROM journal
        WHERE time BETWEEN :earliest AND :time AND action = 'begin coil' AND detail = :name""",
        {
            "earliest": format_timestamp(commit_time - _MAX_COMMIT_DELAY),
            "time": coil["time"],
            "name": coil["coil"],
        },
    )
    parameters = {
        "start": command_time or coil["time"],
        "end": coil["end_time"] if coil["state"] == "closed" else None,
        "limit": MAX_COIL_ENTRIES,
    }
    selection = "FROM journal WHERE time BETWEEN :start AND coalesce(:end, '9999')"
    query = f"""SELECT * FROM (SELECT id, time, action, person, detail {selection}
        ORDER BY action IN ('start', 'reload', 'activate', 'rollback') DESC, id LIMIT :limit)
        ORDER BY id"""
    entries = list(map(_to_journal_record, select_rows(db, query, parameters)))
    return entries, select_value(db, f"SELECT count(*) {selection}", parameters)


def get_journal_entries(db: sqlite3.Connection, limit: int) -> list[JournalRecord]:
    """Return the newest `limit` journal entries, oldest first."""
    query = "SELECT id, time, action, person, detail FROM journal ORDER BY id DESC LIMIT :limit"
    rows = select_rows(db, query, {"limit": limit}).fetchall()
    return list(map(_to_journal_record, reversed(rows)))


def read_run_settings(data_dir: Path) -> Settings | None:
    """Return the settings that a daemon last ran with, or None if none are stored."""
    with open_read_only(data_dir) as db:
        settings: Settings | None = json.loads(get_setting(db, _RUN_SETTINGS_NAME) or "null")
    return settings


def save_run_settings(db: sqlite3.Connection, settings: Settings) -> None:
    set_setting(db, _RUN_SETTINGS_NAME, json.dumps(settings))


def write_offline_entry(data_dir: Path, entry: JournalEntry) -> None:
    """Add an entry without a `StoreWriter`. A store without a journal is created or upgraded.

    Raises:
        UserError: The store cannot be written.
        sqlite3.DatabaseError: The store is corrupt.
    """
    with translate_store_errors(data_dir), switch_to_owner(data_dir):
        with contextlib.closing(sqlite3.connect(data_dir / DATABASE_FILENAME)) as db:
            has_journal = read_schema_version(db, data_dir) >= _FIRST_SCHEMA_WITH_JOURNAL
        if not has_journal:
            with DataDirectoryLock(data_dir):
                open_database(data_dir, publish=False).close()
        with contextlib.closing(sqlite3.connect(data_dir / DATABASE_FILENAME)) as db, db:
            save_batch(db, WriteBatch(journal_entries=[entry]), published_open_event_ids=())


def _to_journal_record(row: sqlite3.Row) -> JournalRecord:
    return {
        "id": row["id"],
        "time": row["time"],
        "action": row["action"],
        "person": row["person"],
        "detail": row["detail"],
    }
