"""Opening the store for writing: schema upgrade, quarantine if corrupt, and crash recovery."""

import contextlib
import sqlite3
import tempfile
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from edge.common.filesystem import replace_file_atomically
from edge.common.timestamps import get_current_timestamp
from edge.domain.camera_coverage import CameraCoverage
from edge.store.outbox import enqueue_events
from edge.store.schema import (
    CROPS_DIRECTORY_NAME,
    DATABASE_FILENAME,
    MIGRATIONS,
    SCHEMA_VERSION,
    get_setting,
    read_schema_version,
    set_setting,
)
from edge.store.sql import select_column, select_rows, select_value
from edge.store.verdicts import close_coil, get_camera_coverage
from edge.store.write_batch import CoilUpdate
from edge.strip.grading.context import GradingContext

ALARM_STATE_SETTING = "alarms"

_INTEGRITY_CHECK_MAX_BYTES = 64 << 20
"""Checking a larger store would delay startup. Its corruption is found when a write reaches it."""


@dataclass(frozen=True, kw_only=True)
class RecoveredState:
    """What the previous run left for this run to continue.

    Attributes:
        interrupted_coil: The named coil that was under the cameras when the previous run stopped.
        camera_coverage: That coil's stored coverage, by camera name.
        alarm_state: The serialized alarms and shelvings, if any were saved.
    """

    interrupted_coil: CoilUpdate | None
    camera_coverage: Mapping[str, CameraCoverage]
    alarm_state: str | None = None


def is_corruption_error(error: BaseException) -> bool:
    """Return whether an error means that the database file is corrupt.

    SQLite reports corruption as a plain `DatabaseError`. A full disk or a lock raises the subclass
    `OperationalError`, and programming errors raise other subclasses.
    """
    return type(error) is sqlite3.DatabaseError


def open_database(data_dir: Path, *, publish: bool) -> sqlite3.Connection:
    """Open the database for writing, and create or upgrade its schema.

    A store with an older schema is first copied to `events.v<version>.db`.

    Args:
        data_dir: An existing directory.
        publish: Whether changes to events and coils are added to the outbox.
    """
    path = data_dir / DATABASE_FILENAME
    (data_dir / CROPS_DIRECTORY_NAME).mkdir(exist_ok=True)
    with contextlib.ExitStack() as cleanup_on_failure:
        db = sqlite3.connect(path, check_same_thread=False)
        cleanup_on_failure.callback(db.close)
        version = read_schema_version(db, data_dir)
        if version and path.stat().st_size < _INTEGRITY_CHECK_MAX_BYTES:
            check_result = select_value(db, "PRAGMA quick_check(1)")
            if check_result != "ok":
                raise sqlite3.DatabaseError(check_result.splitlines()[-1])
        if 0 < version < SCHEMA_VERSION:
            copy_database(db, data_dir / f"events.v{version}.db")
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA wal_autocheckpoint = 500; PRAGMA journal_size_limit = 4000000;"
        )
        for new_version, script in enumerate(MIGRATIONS[version:], version + 1):
            db.executescript(f"BEGIN; {script} PRAGMA user_version = {new_version}; COMMIT;")
        with db:
            db.execute(
                "INSERT OR IGNORE INTO settings (name, value) VALUES ('store', :store_id)",
                {"store_id": uuid.uuid4().hex[:12]},
            )
            set_setting(db, "publish", publish)
        cleanup_on_failure.pop_all()
    return db


def copy_database(db: sqlite3.Connection, path: Path) -> None:
    """Write a consistent snapshot of the database. It appears at `path` only when complete."""
    with (
        replace_file_atomically(path) as temporary_path,
        contextlib.closing(sqlite3.connect(temporary_path)) as copy,
    ):
        db.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")


def quarantine_store(data_dir: Path) -> Path:
    """Move a corrupt database and its crops to a new subdirectory, and return that directory."""
    prefix = f"damaged-{datetime.now(timezone.utc):%Y%m%d}-"
    quarantine_directory = Path(tempfile.mkdtemp(prefix=prefix, dir=data_dir))
    # The database moves last, so that after a crash the next start finds it corrupt again.
    for name in (
        CROPS_DIRECTORY_NAME,
        f"{DATABASE_FILENAME}-wal",
        f"{DATABASE_FILENAME}-shm",
        DATABASE_FILENAME,
    ):
        with contextlib.suppress(FileNotFoundError):
            (data_dir / name).rename(quarantine_directory / name)
    return quarantine_directory


def recover_open_coils(db: sqlite3.Connection, *, resume: bool) -> RecoveredState:
    """Close the events and coils that the previous run left open.

    Args:
        db: A writable connection with no open transaction.
        resume: Whether to keep the newest named coil open, if its end was not signaled.
    """
    open_coils = _get_open_coils(db)
    resumable_coils = [coil for coil in open_coils if coil.kind == "named" and not coil.has_ended]
    interrupted_coil = resumable_coils[-1] if resume and resumable_coils else None
    with db:
        _close_open_events(db)
        for coil in open_coils:
            if coil is interrupted_coil:
                continue
            if coil.kind != "between":
                _insert_restart_gaps(db, coil.id)
            close_coil(db, coil.id)
    coverages = get_camera_coverage(db, interrupted_coil.id) if interrupted_coil else []
    return RecoveredState(
        interrupted_coil=interrupted_coil,
        camera_coverage={coverage.camera: coverage for coverage in coverages},
        alarm_state=get_setting(db, ALARM_STATE_SETTING),
    )


def _get_open_coils(db: sqlite3.Connection) -> list[CoilUpdate]:
    query = """SELECT id, name, kind, basis, head_count_m, end_time FROM coils
        WHERE state = 'open' ORDER BY id"""
    return [
        CoilUpdate(
            id=row["id"],
            name=row["name"],
            kind=row["kind"],
            grading_context=GradingContext.model_validate_json(row["basis"]),
            head_count_m=row["head_count_m"],
            has_ended=row["end_time"] is not None,
        )
        for row in select_rows(db, query, {})
    ]


def _close_open_events(db: sqlite3.Connection) -> None:
    event_ids = select_column(db, "SELECT id FROM events WHERE state = 'open'", {})
    db.execute("UPDATE events SET state = 'closed' WHERE state = 'open'")
    enqueue_events(db, event_ids)


def _insert_restart_gaps(db: sqlite3.Connection, coil_id: int) -> None:
    """Add a gap of unknown length after the last row that each camera recorded."""
    db.execute(
        """INSERT INTO gaps (coil_id, camera, time, cause, detail, start_row)
        SELECT coil_id, camera, :time, 'restart', :detail, end_row FROM tracks
        WHERE coil_id = :coil_id ORDER BY camera""",
        {
            "coil_id": coil_id,
            "time": get_current_timestamp(),
            "detail": "the appliance stopped before the coil ended",
        },
    )
