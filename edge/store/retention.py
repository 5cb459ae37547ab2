"""The policy for deleting old data, by age and by free space.

Free space has two thresholds. Below the reserve, the oldest unprotected images are deleted. Below
the much smaller minimum, all other images of unlocked coils follow, and then the ballast file.
Events and verdicts are deleted for space only if `delete_records_when_full` is set.
"""

import contextlib
import logging
import os
import shutil
import sqlite3
from pathlib import Path

from edge.config import RetentionConfig
from edge.store.deletion import StoreDeleter
from edge.store.disk_usage import SECONDS_PER_DAY, compute_reserve_bytes, estimate_crop_bytes
from edge.store.schema import get_setting, set_setting
from edge.store.sql import select_rows, select_value

logger = logging.getLogger(__name__)

SHORTAGE_GRACE_PERIOD_S = 600
"""How long another program may occupy the reserve before images are deleted to restore it."""

_BALLAST_FILENAME = "ballast"
"""This file reserves space for records on a disk that something else has filled."""
_BALLAST_BYTES = 8 << 20
_MAX_CHECKPOINT_INTERVAL_S = 600
_MINIMUM_FREE_BYTES_RANGE = 1_000_000, 16_000_000
_MAX_ROUTINE_SHORTAGE_BYTES = 16_000_000
"""The store's own growth between two steps stays below this, or below a tenth of the reserve."""


def delete_ballast_file(data_dir: Path) -> bool:
    """Free the reserved space, and return whether there was a ballast file."""
    path = data_dir / _BALLAST_FILENAME
    if not path.exists():
        return False
    path.unlink()
    logger.warning("the disk is full, so the ballast file %s was deleted", path)
    return True


class RetentionManager:
    """Deletes old data in small steps.

    Ages are measured in the store's accumulated running time, so a jump of the system clock deletes
    nothing. The `ages` table holds checkpoints that map running time to the highest ids.

    Attributes:
        problem: A description of the disk space shortage, if there is one.
        is_disk_full: Whether free space is below the minimum, with no image or ballast left.
        is_ballast_deletion_unjournaled: Whether the next step must journal the ballast's deletion.
    """

    def __init__(self, db: sqlite3.Connection, data_dir: Path) -> None:
        self._db = db
        self._data_dir = data_dir
        self._age_deleter = StoreDeleter(db, data_dir, "by age")
        self._space_deleter = StoreDeleter(db, data_dir, "to free disk space")
        self._store_age_s = float(get_setting(db, "age_s") or 0)
        self._last_checkpoint_age_s = self._shortage_start_age_s = self._store_age_s
        self._min_free_mb: float | None = None
        self._is_restoring_reserve = False
        self.problem: str | None = None
        self.is_disk_full = False
        self.is_ballast_deletion_unjournaled = False

    def delete_expired(self, config: RetentionConfig, elapsed_s: float) -> bool:
        """Run one step of deletion, and return whether more may be due.

        Args:
            config: The current retention settings.
            elapsed_s: The running time since the previous call.
        """
        self._store_age_s += elapsed_s
        has_deleted = self._delete_for_space(config) or self._delete_by_age(config)
        self._journal_ballast_deletion()
        if not has_deleted:
            self._age_deleter.journal.log_totals()
            self._space_deleter.journal.log_totals()
        return has_deleted

    def release_space_for_retry(self) -> bool:
        """Free what can be freed without a transaction. Return whether that included ballast."""
        had_ballast = delete_ballast_file(self._data_dir)
        self.is_ballast_deletion_unjournaled |= had_ballast
        with contextlib.suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return had_ballast

    def close(self) -> None:
        """Account for the deletions that are not yet in the journal or the log."""
        with contextlib.suppress(sqlite3.Error):
            self._journal_ballast_deletion()
        self._age_deleter.journal.log_totals(force=True)
        self._space_deleter.journal.log_totals(force=True)

    def _delete_by_age(self, config: RetentionConfig) -> bool:
        self._save_checkpoint_if_due(config)
        deleter, has_deleted = self._age_deleter, False
        for days, includes_records in ((config.crop_days, False), (config.record_days, True)):
            checkpoint = self._find_checkpoint(days) if days else None
            if checkpoint is None:
                continue
            max_event_id = checkpoint["event_id"] or 0
            has_deleted |= deleter.delete_crops(max_event_id=max_event_id)
            has_deleted |= deleter.delete_thumbnails(max_thumbnail_id=checkpoint["tile_id"] or 0)
            if includes_records:
                has_deleted |= deleter.delete_records(
                    max_event_id=max_event_id, max_coil_id=checkpoint["coil_id"] or 0
                )
        return has_deleted

    def _save_checkpoint_if_due(self, config: RetentionConfig) -> None:
        shortest_retention_days = min(config.crop_days or 1e9, config.record_days or 1e9)
        interval_s = min(_MAX_CHECKPOINT_INTERVAL_S, shortest_retention_days * SECONDS_PER_DAY / 20)
        if self._store_age_s - self._last_checkpoint_age_s < interval_s:
            return
        with self._db:
            set_setting(self._db, "age_s", self._store_age_s)
            self._db.execute(
                """REPLACE INTO ages (age_s, event_id, tile_id, coil_id)
                VALUES (:age_s, (SELECT max(id) FROM events), (SELECT max(id) FROM tiles),
                    (SELECT max(id) FROM coils))""",
                {"age_s": self._store_age_s},
            )
        self._last_checkpoint_age_s = self._store_age_s

    def _find_checkpoint(self, days: float) -> sqlite3.Row | None:
        """Return the newest checkpoint that is at least `days` of running time old."""
        checkpoint: sqlite3.Row | None = select_rows(
            self._db,
            """SELECT event_id, tile_id, coil_id FROM ages WHERE age_s <= :age_s
            ORDER BY age_s DESC LIMIT 1""",
            {"age_s": self._store_age_s - days * SECONDS_PER_DAY},
        ).fetchone()
        return checkpoint

    def _delete_for_space(self, config: RetentionConfig) -> bool:
        reserve_bytes = compute_reserve_bytes(self._data_dir, config)
        lower_limit, upper_limit = _MINIMUM_FREE_BYTES_RANGE
        minimum_bytes = max(lower_limit, min(upper_limit, reserve_bytes // 4))
        reserve_bytes = max(reserve_bytes, minimum_bytes)
        free_bytes = shutil.disk_usage(self._data_dir).free
        should_restore = self._should_restore_reserve(config, reserve_bytes, free_bytes)
        self.is_disk_full &= free_bytes < minimum_bytes
        if free_bytes >= reserve_bytes:
            self.problem = None
            self._create_ballast_file(spare_bytes=free_bytes - reserve_bytes)
            return False

        # SQLite reuses the pages of deleted rows, although the file does not shrink.
        free_page_count = select_value(self._db, "PRAGMA freelist_count")
        usable_bytes = free_bytes + free_page_count * select_value(self._db, "PRAGMA page_size")
        target_bytes = reserve_bytes if should_restore else minimum_bytes
        deleter = self._space_deleter
        if free_bytes < target_bytes and deleter.delete_crops(include_older_thumbnails=True):
            return True
        if usable_bytes < target_bytes and deleter.delete_thumbnails():
            return True
        if free_bytes >= minimum_bytes:
            advice = "no old images to delete" if should_restore else "other files are filling it"
            self.problem = f"the disk has only {free_bytes / 1e6:.0f} MB free, and {advice}"
            return False
        return self._delete_on_full_disk(config, needs_pages=usable_bytes < minimum_bytes)

    def _should_restore_reserve(
        self, config: RetentionConfig, reserve_bytes: int, free_bytes: int
    ) -> bool:
        """Return whether to delete images up to the reserve, or only up to the minimum.

        A large shortage that appears at once is another program's, and may end as suddenly. It
        costs images only if it outlasts the grace period and deleting them can end it.
        """
        if config.min_free_mb != self._min_free_mb:  # The site has asked for this much space.
            self._min_free_mb = config.min_free_mb
            self._is_restoring_reserve = config.min_free_mb is not None
        shortage_bytes = reserve_bytes - free_bytes
        if shortage_bytes <= max(_MAX_ROUTINE_SHORTAGE_BYTES, reserve_bytes // 10):
            self._shortage_start_age_s = self._store_age_s
            self._is_restoring_reserve = False
            return True
        shortage_duration_s = self._store_age_s - self._shortage_start_age_s
        if not self._is_restoring_reserve and shortage_duration_s >= SHORTAGE_GRACE_PERIOD_S:
            self._shortage_start_age_s = self._store_age_s
            crop_bytes = estimate_crop_bytes(self._db, self._data_dir)
            self._is_restoring_reserve = crop_bytes >= shortage_bytes
        return self._is_restoring_reserve

    def _delete_on_full_disk(self, config: RetentionConfig, *, needs_pages: bool) -> bool:
        """Delete the remaining images, then the ballast, then records if the site allows it.

        Args:
            config: The current retention settings.
            needs_pages: Whether the database lacks free pages, which is all that deleting rows
                can provide.
        """
        deleter = self._space_deleter
        if deleter.delete_clean_tiles() or deleter.delete_crops(include_protected=True):
            return True
        if not self.is_disk_full and self.release_space_for_retry():
            return True
        self.is_disk_full = True
        if not config.delete_records_when_full:
            self.problem = "the disk is full, and has no images left to delete: free space on it"
            return False
        self.problem = "the disk is full, so the oldest records are being deleted"
        return needs_pages and (
            deleter.delete_records()
            or deleter.delete_records(include_protected=True)
            or deleter.delete_unsent_messages()
        )

    def _journal_ballast_deletion(self) -> None:
        if self.is_ballast_deletion_unjournaled:
            with self._space_deleter.journal.begin_deletion() as deleted:
                deleted.counts["ballast file"] = 1
            self.is_ballast_deletion_unjournaled = False

    def _create_ballast_file(self, spare_bytes: int) -> None:
        path = self._data_dir / _BALLAST_FILENAME
        if spare_bytes > 2 * _BALLAST_BYTES and not path.exists():
            with contextlib.suppress(OSError), path.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, _BALLAST_BYTES)
