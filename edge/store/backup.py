"""A consistent backup of a data directory, made while the daemon runs."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path

from edge.common.errors import UserError
from edge.common.staging import create_staging_directory
from edge.store.reader import open_read_only
from edge.store.recovery import copy_database
from edge.store.schema import DATABASE_FILENAME

_COPIED_DIRECTORY_NAMES = ("models", "samples")


def create_backup(data_dir: Path, output_directory: Path) -> int:
    """Copy the database, crops, models and clean tiles, and return the number of crops copied.

    The backup appears at `output_directory` only when it is complete.

    Raises:
        UserError: `output_directory` is not empty, is inside `data_dir`, or cannot be written.
    """
    if output_directory.exists() and (
        not output_directory.is_dir() or any(output_directory.iterdir())
    ):
        raise UserError(f"--out {output_directory} is not empty: pass a new directory")
    if data_dir.resolve() in output_directory.resolve().parents:
        raise UserError(
            f"--out {output_directory} is inside the data directory: back up to another disk"
        )
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with create_staging_directory(output_directory.parent) as temporary_directory:
        staging_directory = temporary_directory / "new"
        staging_directory.mkdir(mode=0o750)
        database_path = staging_directory / DATABASE_FILENAME
        with open_read_only(data_dir, upgrade=False) as db:
            try:
                copy_database(db, database_path)
            except sqlite3.OperationalError as error:
                raise UserError(
                    f"cannot write {output_directory} ({error}): check its free space"
                ) from error
        with contextlib.closing(sqlite3.connect(database_path)) as backup_db, backup_db:
            crop_count = _copy_crops(backup_db, data_dir, staging_directory)
            _delete_store_id(backup_db)
        for name in _COPIED_DIRECTORY_NAMES:
            for path in (data_dir / name).rglob("*"):
                if path.is_file():
                    _copy_if_exists(path, staging_directory / path.relative_to(data_dir))
        os.sync()
        staging_directory.rename(output_directory)
    return crop_count


def _copy_crops(backup_db: sqlite3.Connection, data_dir: Path, staging_directory: Path) -> int:
    """Copy the crops that the backup refers to, and clear references to deleted ones."""
    crops = backup_db.execute("SELECT id, crop FROM events WHERE crop IS NOT NULL").fetchall()
    missing_crops = []
    for event_id, crop_path in crops:
        if not _copy_if_exists(data_dir / crop_path, staging_directory / crop_path):
            missing_crops.append({"id": event_id})
    backup_db.executemany("UPDATE events SET crop = NULL WHERE id = :id", missing_crops)
    return len(crops) - len(missing_crops)


def _delete_store_id(backup_db: sqlite3.Connection) -> None:
    """Make a restored backup take a new store id, as it reuses record ids of the original."""
    # A version 1 store has no settings table.
    if backup_db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'settings'").fetchone():
        backup_db.execute("DELETE FROM settings WHERE name = 'store'")


def _copy_if_exists(source: Path, destination: Path) -> bool:
    """Copy a file. Return False if the daemon has deleted it in the meantime."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copyfile(source, destination)
    except FileNotFoundError:
        return False
    return True
