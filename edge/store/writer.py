"""The store's single writer thread. Crops reach the disk before the rows that refer to them."""

import contextlib
import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from edge.common.data_directory_lock import DataDirectoryLock
from edge.common.staging import delete_abandoned_staging_directories
from edge.common.synchronization import WakeupEvent
from edge.common.timestamps import get_current_timestamp
from edge.config import RetentionConfig
from edge.domain.camera_coverage import CameraCoverage
from edge.store.database import Database, OutlookCallback, StoreError, translate_store_errors
from edge.store.ids import IdAllocator
from edge.store.recovery import RecoveredState
from edge.store.verdicts import LatestVerdict
from edge.store.write_batch import CoilUpdate, JournalEntry, WriteBatch
from edge.strip.grading.verdict import CoilGrade
from edge.strip.quality.row_coverage import Gap

__all__ = ["StoreError", "StoreWriter", "open_store"]

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

MAX_PENDING_IMAGE_BYTES = 32 << 20
MAX_PENDING_RECORDS = 20_000
_MIN_COMMIT_INTERVAL_S = 0.015
"""Each commit costs several disk syncs, so on a busy line records accumulate for this long."""
_IDLE_COMMIT_INTERVAL_S = 1
"""The interval for records that are not urgent, and between retries after a write error."""
_STALL_TIMEOUT_S = 5
_FAILURE_REARM_INTERVAL_S = 60
"""Failures that are closer together than this are one outage, which is reported once."""


class StoreWriter:
    """Writes batches and runs tasks on its own thread. Create it with `open_store`.

    With a recorded source, inspection waits for the disk and ends if a write fails. A live line
    cannot wait: unwritten records stay in memory up to a limit, beyond which they are dropped and
    a gap is recorded.

    Attributes:
        retention: The retention settings. They may be replaced while the writer runs.
        commit_event: Set after each commit, to wake the outbox publisher.
        last_heartbeat_time: The monotonic time at which the thread last finished an iteration.
    """

    def __init__(
        self,
        data_dir: Path,
        retention: RetentionConfig,
        *,
        is_live: bool,
        database: Database,
        id_allocator: IdAllocator,
        resources: contextlib.ExitStack,
    ) -> None:
        self.data_dir = data_dir
        self.retention = retention
        self.is_live = is_live
        self.commit_event = threading.Event()
        self.last_heartbeat_time = time.monotonic()
        self._database = database
        self._id_allocator = id_allocator
        self._resources = resources
        self._outlook_subscribers: list[OutlookCallback] = []
        self._failure_subscribers: list[Callable[[str], None]] = []
        self._get_alarm_state: Callable[[], str | None] = lambda: None
        self._wakeup = WakeupEvent()

        self._condition = threading.Condition()
        self._pending_batch = WriteBatch()
        self._pending_tasks: list[tuple[Callable[[sqlite3.Connection], Any], Future[Any]]] = []
        self._storage_gap_keys: set[tuple[int, str]] = set()
        self._is_closing = False
        self._last_failure_time = -math.inf
        self._write_error: StoreError | None = None
        self._fatal_error: BaseException | None = None

        # These are written again to the new database if the current one is found corrupt.
        self._open_coils: dict[int, CoilUpdate] = {}
        self._open_coverage: dict[tuple[int, str], CameraCoverage] = {}

        self._thread = threading.Thread(target=self._run_loop, name="store-writer", daemon=True)
        self._thread.start()

    @property
    def store_id(self) -> str:
        """The id that distinguishes this store's record ids from another store's."""
        return self._database.store_id

    @property
    def latest_verdict(self) -> LatestVerdict | None:
        """The committed verdict of the named coil that ended last."""
        return self._database.latest_verdict

    @property
    def problems(self) -> list[str]:
        """Descriptions of the current storage problems."""
        problems = []
        stalled_s = time.monotonic() - self.last_heartbeat_time
        if stalled_s > _STALL_TIMEOUT_S:
            problems.append(f"the disk has not responded for {stalled_s:.0f} s")
        if write_error := self._write_error:
            problems.append(str(write_error))
        return problems + self._database.problems

    def subscribe_outlook(self, callback: OutlookCallback) -> None:
        """Call `callback` on the writer thread each time that an open coil is graded."""
        self._outlook_subscribers.append(callback)

    def subscribe_failure(self, callback: Callable[[str], None]) -> None:
        """Call `callback` with the reason, on any thread, when records can no longer be stored."""
        with self._condition:
            self._failure_subscribers.append(callback)
            self._last_failure_time = -math.inf

    def set_alarm_state_source(self, get_alarm_state: Callable[[], str]) -> None:
        """Poll `get_alarm_state` before each commit, and store its result whenever it changes."""
        self._get_alarm_state = get_alarm_state

    def request_commit(self) -> None:
        """Wake the writer thread without waiting for it."""
        self._wakeup.set()

    def submit_batch(self, batch: WriteBatch) -> None:
        """Queue a batch without waiting for the disk."""
        with self._condition:
            pending = self._pending_batch
            if self.is_live and pending.image_bytes > MAX_PENDING_IMAGE_BYTES:
                batch.drop_images()
            pending_count = len(pending.events) + len(pending.gaps)
            is_overflowing = self.is_live and pending_count > MAX_PENDING_RECORDS
            if is_overflowing:
                self._drop_new_records(batch)
            pending.merge_batch(batch)
            has_new_coil = bool(batch.coils.keys() - self._open_coils.keys())
            if batch.is_urgent or has_new_coil:
                self._wakeup.set()
        if is_overflowing:
            self._report_failure(f"records are being lost: {pending_count} wait for the disk")

    def add_journal_entry(self, action: str, actor: str, detail: str) -> None:
        """Queue a record of an operator action."""
        entry = JournalEntry(get_current_timestamp(), action, actor, detail)
        self.submit_batch(WriteBatch(journal_entries=[entry]))

    def submit_task(self, task: Callable[[sqlite3.Connection], Result]) -> Future[Result]:
        """Queue a task to run in its own transaction, after everything submitted before it."""
        future: Future[Result] = Future()
        with self._condition:
            if self._is_closing or self._fatal_error:
                future.set_exception(StoreError("the store is closed"))
            else:
                self._pending_tasks.append((task, future))
                self._wakeup.set()
        return future

    def wait_for_capacity(self) -> None:
        """Block a recorded source while too many images are unwritten. Live sources never wait."""
        if not self.is_live and self._pending_batch.image_bytes > MAX_PENDING_IMAGE_BYTES / 8:
            with self._condition:
                self._wakeup.set()
                self._condition.wait_for(
                    lambda: not self._pending_batch.image_bytes or self._fatal_error
                )

    def raise_if_failed(self) -> None:
        """Raise the error that ended the writer thread, if there is one."""
        if self._fatal_error:
            raise self._fatal_error

    def close(self) -> None:
        """Write everything that is pending, and release the data directory."""
        with self._condition:
            self._is_closing = True
            self._wakeup.set()
        self._thread.join()
        self._resources.close()
        self.raise_if_failed()

    def _drop_new_records(self, batch: WriteBatch) -> None:
        """Drop a batch's new events and gaps, and add a gap so that their coil cannot pass."""
        pending = self._pending_batch
        if batch.events or batch.gaps:
            for (coil_id, camera), coverage in batch.camera_coverage.items():
                self._add_storage_gap(pending, coil_id, camera, coverage.end_row)
        # A batch can also hold records of a coil or a camera whose coverage it does not update.
        for event in batch.get_events():
            _, start_row, _, _ = event.box_px
            self._add_storage_gap(pending, event.coil_id, event.camera, start_row)
        for update in batch.gaps.values():
            self._add_storage_gap(pending, update.coil_id, update.camera, update.gap.start_row)
        batch.events = {
            event_id: event
            for event_id, event in batch.events.items()
            if event_id in pending.events
        }
        batch.gaps = {gap_id: gap for gap_id, gap in batch.gaps.items() if gap_id in pending.gaps}

    def _add_storage_gap(
        self, batch: WriteBatch, coil_id: int, camera: str, start_row: int
    ) -> None:
        """Record that records were lost, once for each coil and camera."""
        if (coil_id, camera) not in self._storage_gap_keys:
            self._storage_gap_keys.add((coil_id, camera))
            detail = "the disk failed, and records from this position on were lost"
            gap = Gap(cause="storage", detail=detail, start_row=start_row, end_row=None)
            batch.add_gap(self._id_allocator.allocate_gap_id(), coil_id, camera, gap)

    def _report_failure(self, reason: str) -> None:
        with self._condition:
            now = time.monotonic()
            is_new_outage = now - self._last_failure_time > _FAILURE_REARM_INTERVAL_S
            self._last_failure_time = now
        if is_new_outage:
            logger.error("storage has failed: %s", reason)
            for callback in self._failure_subscribers:
                callback(reason)

    def _run_loop(self) -> None:
        try:
            while self._run_iteration():
                self.last_heartbeat_time = time.monotonic()
        except BaseException as error:  # `raise_if_failed` raises it on the dependent threads.
            with self._condition:
                self._fatal_error = error
                self._condition.notify_all()
        for _, future in self._pending_tasks:
            future.set_exception(StoreError("the store is closed"))

    def _run_iteration(self) -> bool:
        """Commit the pending batch and run the pending tasks. Return whether to continue."""
        has_work = self._pending_batch.is_urgent or self._database.has_retention_backlog
        self._wakeup.wait(0 if has_work else _IDLE_COMMIT_INTERVAL_S)
        with self._condition:
            batch, self._pending_batch = self._pending_batch, WriteBatch()
            tasks, self._pending_tasks = self._pending_tasks, []
            is_final = self._is_closing
            self._condition.notify_all()
        start_time = time.monotonic()
        try:
            self._write_or_requeue(batch, is_final)
        finally:
            for task, future in tasks:
                self._database.run_task(task, future)
        if batch.is_urgent or tasks:
            self.commit_event.set()
        if is_final:
            return False
        self._database.run_maintenance(self.retention, self._notify_outlook)
        if failure := self._database.disk_full_problem or self._write_error:
            self._report_failure(str(failure))
        should_back_off = self._write_error and not self._database.has_retention_backlog
        interval_s = _IDLE_COMMIT_INTERVAL_S if should_back_off else _MIN_COMMIT_INTERVAL_S
        time.sleep(max(0, start_time + interval_s - time.monotonic()))
        return True

    def _notify_outlook(self, coil_id: int, grade: CoilGrade) -> None:
        for callback in self._outlook_subscribers:
            callback(coil_id, grade)

    def _write_or_requeue(self, batch: WriteBatch, is_final: bool) -> None:
        """Write a batch. On a live line, a batch that fails is queued for the next iteration."""
        alarm_state = self._get_alarm_state()
        try:
            if not self._database.write_batch(batch, alarm_state, can_drop_images=self.is_live):
                self._restore_open_coils(batch)
                self._database.write_batch(batch, alarm_state, can_drop_images=self.is_live)
        except StoreError as error:
            if is_final or not self.is_live:
                raise
            if not self._write_error:
                logger.error("%s", error)
            with self._condition:
                batch.merge_batch(self._pending_batch)
                self._pending_batch = batch
                self._write_error = error
        else:
            if self._write_error:
                logger.info("writing to the store has resumed")
            self._write_error = None
            self._update_open_coils(batch)

    def _restore_open_coils(self, batch: WriteBatch) -> None:
        """Add the open coils to a batch, with gaps for the records that a corrupt store lost."""
        with self._condition:
            self._storage_gap_keys.clear()
            batch.coils = self._open_coils | batch.coils
            batch.camera_coverage = self._open_coverage | batch.camera_coverage
            for coil_id, camera in batch.camera_coverage:
                self._add_storage_gap(batch, coil_id, camera, start_row=0)

    def _update_open_coils(self, batch: WriteBatch) -> None:
        # New dictionaries are assigned because `submit_batch` reads them from other threads.
        self._open_coils = {
            coil_id: coil
            for coil_id, coil in (self._open_coils | batch.coils).items()
            if coil_id not in batch.ended_coil_ids
        }
        self._open_coverage = {
            (coil_id, camera): coverage
            for (coil_id, camera), coverage in (self._open_coverage | batch.camera_coverage).items()
            if coil_id not in batch.ended_coil_ids
        }


def open_store(
    data_dir: Path,
    retention: RetentionConfig | None = None,
    *,
    is_live: bool = False,
    publish: bool = False,
) -> tuple[StoreWriter, RecoveredState, IdAllocator]:
    """Lock a data directory, open its store for writing and recover from the previous run.

    Args:
        data_dir: The data directory, which is created if necessary.
        retention: The retention settings, or None for the defaults.
        is_live: Whether any source is live. Only a live run resumes an interrupted coil.
        publish: Whether changes to events and coils are added to the outbox.

    Raises:
        StoreError: Another daemon holds the directory, or it cannot be written.
    """
    with translate_store_errors(data_dir), contextlib.ExitStack() as resources:
        data_dir.mkdir(parents=True, exist_ok=True)
        resources.enter_context(DataDirectoryLock(data_dir))
        delete_abandoned_staging_directories(data_dir / "models")
        database = Database(data_dir, publish=publish)
        recovered_state, id_allocator = database.open(resume=is_live)
        resources.callback(database.close)
        writer = StoreWriter(
            data_dir,
            retention or RetentionConfig(),
            is_live=is_live,
            database=database,
            id_allocator=id_allocator,
            resources=resources.pop_all(),
        )
    return writer, recovered_state, id_allocator
