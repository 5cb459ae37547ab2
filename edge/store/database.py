"""The writer's connection, and its response to a failing disk or a corrupt database."""

import contextlib
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from edge.common.errors import UserError
from edge.config import RetentionConfig
from edge.store.batch_sql import save_batch
from edge.store.crops import write_crops
from edge.store.ids import IdAllocator, create_id_allocator
from edge.store.recovery import (
    ALARM_STATE_SETTING,
    RecoveredState,
    is_corruption_error,
    open_database,
    quarantine_store,
    recover_open_coils,
)
from edge.store.retention import RetentionManager, delete_ballast_file
from edge.store.schema import get_store_id, set_setting
from edge.store.verdicts import LatestVerdict, get_latest_verdict, regrade_coil
from edge.store.write_batch import WriteBatch
from edge.strip.grading.verdict import CoilGrade

logger = logging.getLogger(__name__)

OutlookCallback = Callable[[int, CoilGrade], None]
"""Receives the id and the provisional grade of an open coil."""

_RETENTION_INTERVAL_S = 0.5
_OUTLOOK_INTERVAL_S = 1
_OUTLOOK_MAX_TIME_FRACTION = 0.02
"""The outlook interval grows so that grading open coils takes at most this fraction of the time."""


class StoreError(UserError):
    """The store cannot be written. The fault is in the disk or the database, not in a camera."""


@contextlib.contextmanager
def translate_store_errors(data_dir: Path) -> Iterator[None]:
    """Convert file system and SQLite I/O errors to a `StoreError` that says how to fix them."""
    try:
        yield
    except BlockingIOError as error:
        raise StoreError(
            f"another daemon is using {data_dir}: stop it, or pass another --data-dir"
        ) from error
    except (OSError, sqlite3.OperationalError) as error:
        reason = getattr(error, "strerror", error)
        raise StoreError(
            f"cannot write to the data directory {data_dir} ({reason}): "
            "check its permissions and free space, or pass another --data-dir"
        ) from error


class Database:
    """The store's only writable connection. After `open`, only the writer thread may call it.

    Attributes:
        store_id: Distinguishes this store's record ids from another store's. It changes when a
            corrupt store is replaced.
        latest_verdict: The verdict of the named coil that ended last.
        has_retention_backlog: Whether retention has more to delete right away.
    """

    def __init__(self, data_dir: Path, *, publish: bool) -> None:
        self._data_dir = data_dir
        self._publish = publish
        self._corruption_problem: str | None = None
        self._crop_problem: str | None = None
        self._unhandled_corruption: Exception | None = None
        self._published_open_event_ids: set[int] = set()
        self._stale_outlook_coil_ids: set[int] = set()
        self._next_outlook_time = self._last_retention_time = time.monotonic()
        self.latest_verdict: LatestVerdict | None = None
        self.has_retention_backlog = False

    @property
    def problems(self) -> list[str]:
        """Descriptions of the current storage problems."""
        problems = self._corruption_problem, self._crop_problem, self._retention_manager.problem
        return [problem for problem in problems if problem]

    @property
    def disk_full_problem(self) -> str | None:
        """A description of the shortage, if retention has no more space to give to records."""
        manager = self._retention_manager
        return manager.problem if manager.is_disk_full else None

    def open(self, *, resume: bool) -> tuple[RecoveredState, IdAllocator]:
        """Connect and recover from the previous run, even on a full disk or with a corrupt store.

        Args:
            resume: Whether to keep an interrupted named coil open.
        """
        try:
            return self._connect_and_recover(resume)
        except (OSError, sqlite3.OperationalError):
            if not delete_ballast_file(self._data_dir):
                raise
            recovery_result = self._connect_and_recover(resume)
            self._retention_manager.is_ballast_deletion_unjournaled = True
            return recovery_result
        except sqlite3.DatabaseError as error:
            if not is_corruption_error(error):
                raise
            self._quarantine_database(error)
            return self._connect_and_recover(resume)

    def write_batch(
        self, batch: WriteBatch, alarm_state: str | None, *, can_drop_images: bool
    ) -> bool:
        """Write a batch's crops, and then commit its rows.

        Args:
            batch: The records to write.
            alarm_state: The serialized alarms, which join the transaction if they have changed.
            can_drop_images: Whether to store the rows without images if the crops cannot be saved.

        Returns:
            False if the database was corrupt. It has then been replaced with an empty one, and the
            batch has not been written.

        Raises:
            StoreError: The disk is full or has failed.
        """
        with translate_store_errors(self._data_dir):
            try:
                if self._unhandled_corruption:
                    raise self._unhandled_corruption
                if batch or alarm_state != self._saved_alarm_state:
                    self._write_crops(batch, can_drop_images)
                    self._commit_with_retry(batch, alarm_state)
                if batch.ended_coil_ids:
                    self.latest_verdict = get_latest_verdict(self._db)
            except sqlite3.DatabaseError as error:
                if is_corruption_error(error):
                    self._db.close()
                    self._quarantine_database(error)
                    self._open_connection()
                    return False
                raise
        for event in batch.get_events():
            if event.state == "open":
                self._published_open_event_ids.add(event.id)
            else:
                self._published_open_event_ids.discard(event.id)
        self._stale_outlook_coil_ids.update(batch.coils)
        self._stale_outlook_coil_ids.difference_update(batch.ended_coil_ids)
        return True

    def run_task(self, task: Callable[[sqlite3.Connection], Any], future: Future[Any]) -> None:
        """Run a task in its own transaction, and pass its result or exception to `future`."""
        if not future.set_running_or_notify_cancel():
            return
        try:
            with translate_store_errors(self._data_dir), self._db:
                result = task(self._db)
            self.latest_verdict = get_latest_verdict(self._db)
        except Exception as error:
            if is_corruption_error(error):
                self._unhandled_corruption = error
            future.set_exception(error)
        else:
            future.set_result(result)

    def run_maintenance(self, retention: RetentionConfig, on_outlook: OutlookCallback) -> None:
        """Run one step of retention and update the outlook of open coils, if either is due."""
        now = time.monotonic()
        try:
            elapsed_s = now - self._last_retention_time
            if self.has_retention_backlog or elapsed_s >= _RETENTION_INTERVAL_S:
                self._last_retention_time = now
                self.has_retention_backlog = False  # A failed step must not be retried at once.
                self.has_retention_backlog = self._retention_manager.delete_expired(
                    retention, elapsed_s
                )
            if self._stale_outlook_coil_ids and now >= self._next_outlook_time:
                self._update_outlooks(on_outlook)
                duration_s = time.monotonic() - now
                interval_s = max(_OUTLOOK_INTERVAL_S, duration_s / _OUTLOOK_MAX_TIME_FRACTION)
                self._next_outlook_time = now + interval_s
        except (OSError, sqlite3.OperationalError) as error:
            # A warning is enough, because the next write reports a full disk as a problem.
            logger.warning("store maintenance failed: %s", error)
            if "disk is full" in str(error):  # Python 3.10 does not expose SQLite's error code.
                with contextlib.suppress(OSError):
                    self._retention_manager.release_space_for_retry()
        except sqlite3.DatabaseError as error:
            if not is_corruption_error(error):
                raise
            self._unhandled_corruption = error

    def close(self) -> None:
        self._retention_manager.close()
        self._db.close()

    def _open_connection(self) -> None:
        self._db = open_database(self._data_dir, publish=self._publish)
        self.store_id = get_store_id(self._db)
        self._retention_manager = RetentionManager(self._db, self._data_dir)
        self._saved_alarm_state: str | None = None

    def _connect_and_recover(self, resume: bool) -> tuple[RecoveredState, IdAllocator]:
        self._open_connection()
        try:
            recovered_state = recover_open_coils(self._db, resume=resume)
            self.latest_verdict = get_latest_verdict(self._db)
            return recovered_state, create_id_allocator(self._db)
        except BaseException:
            self._db.close()
            raise

    def _quarantine_database(self, error: Exception) -> None:
        directory = quarantine_store(self._data_dir)
        self._corruption_problem = (
            f"the store was corrupt ({error}) and has been moved to {directory.name}"
        )
        logger.error("%s", self._corruption_problem)
        self._unhandled_corruption = None
        self._stale_outlook_coil_ids.clear()

    def _commit_with_retry(self, batch: WriteBatch, alarm_state: str | None) -> None:
        try:
            self._commit_batch(batch, alarm_state)
        except sqlite3.OperationalError:
            if not self._retention_manager.release_space_for_retry():
                raise
            self._commit_batch(batch, alarm_state)

    def _commit_batch(self, batch: WriteBatch, alarm_state: str | None) -> None:
        with self._db:
            save_batch(self._db, batch, self._published_open_event_ids)
            if alarm_state != self._saved_alarm_state:
                set_setting(self._db, ALARM_STATE_SETTING, alarm_state)
        self._saved_alarm_state = alarm_state

    def _write_crops(self, batch: WriteBatch, can_drop_images: bool) -> None:
        if can_drop_images and self._retention_manager.is_disk_full:
            batch.drop_images()  # The remaining space is for records.
        crops = {event.id: event.crop for event in batch.get_events() if event.crop is not None}
        try:
            write_crops(self._data_dir, crops)
        except OSError as error:
            if not can_drop_images:
                raise
            self._crop_problem = f"events are being stored without their crops ({error.strerror})"
            batch.drop_images()
        else:
            if crops:
                self._crop_problem = None

    def _update_outlooks(self, on_outlook: OutlookCallback) -> None:
        while self._stale_outlook_coil_ids:
            coil_id = self._stale_outlook_coil_ids.pop()
            with self._db:
                outlook = regrade_coil(self._db, coil_id)
            on_outlook(coil_id, outlook)
