"""The store's disk usage, and an estimate of how many days of images the disk can hold."""

import shutil
import sqlite3
from datetime import datetime, timezone
from pathlib import Path

from typing_extensions import TypedDict

from edge.config import RetentionConfig
from edge.store.deletion import COIL_IS_UNLOCKED
from edge.store.sql import select_column, select_value

SECONDS_PER_DAY = 86_400

_FROM_EVENTS_WITH_CROPS = "FROM events INDEXED BY events_with_crops WHERE crop IS NOT NULL"
_CROP_SIZE_SAMPLE_COUNT = 100
_STAT_BLOCK_BYTES = 512
_MIN_DAYS_FOR_ESTIMATE = 1 / 24


class DiskUsage(TypedDict):
    """Disk usage of the data directory.

    `evidence_days` is the age of the oldest crop that is neither reviewed nor on a locked coil.
    `room_days` estimates how many days of crops retention can keep at the current rate.
    """

    total_bytes: int
    free_bytes: int
    reserve_bytes: int
    store_bytes: int
    evidence_days: int | float | None
    room_days: int | float | None
    locked_coils: int


def compute_reserve_bytes(data_dir: Path, config: RetentionConfig) -> int:
    """Return the free space that retention maintains: by default 10% of the disk, up to 2 GB."""
    if config.min_free_mb is not None:
        return round(config.min_free_mb * 1e6)
    return min(2 * 10**9, shutil.disk_usage(data_dir).total // 10)


def get_disk_usage(db: sqlite3.Connection, data_dir: Path, retention: RetentionConfig) -> DiskUsage:
    """Measure the disk and estimate the store's size, without listing the crop directories."""
    disk = shutil.disk_usage(data_dir)
    reserve_bytes = compute_reserve_bytes(data_dir, retention)
    database_bytes: int = select_value(
        db, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    )
    store_bytes = database_bytes + estimate_crop_bytes(db, data_dir)
    evidence_days = _get_oldest_crop_age_days(db)
    capacity_days = None
    if evidence_days is not None and evidence_days > _MIN_DAYS_FOR_ESTIMATE:
        available_bytes = max(0, store_bytes + disk.free - reserve_bytes)
        estimated_days = evidence_days * available_bytes / store_bytes
        capacity_days = min(filter(None, (estimated_days, retention.crop_days)), default=0)
    return {
        "total_bytes": disk.total,
        "free_bytes": disk.free,
        "reserve_bytes": reserve_bytes,
        "store_bytes": store_bytes,
        "evidence_days": evidence_days,
        "room_days": capacity_days,
        "locked_coils": select_value(db, "SELECT count(*) FROM coils WHERE locked"),
    }


def estimate_crop_bytes(db: sqlite3.Connection, data_dir: Path) -> int:
    """Return the crop count times the mean size of the newest crops."""
    crop_count: int = select_value(db, f"SELECT count(*) {_FROM_EVENTS_WITH_CROPS}")
    query = f"SELECT crop {_FROM_EVENTS_WITH_CROPS} ORDER BY id DESC LIMIT :limit"
    crop_paths = select_column(db, query, {"limit": _CROP_SIZE_SAMPLE_COUNT})
    paths: list[Path] = [data_dir / crop_path for crop_path in crop_paths]
    crop_sizes = [path.stat().st_blocks * _STAT_BLOCK_BYTES for path in paths if path.exists()]
    return crop_count * sum(crop_sizes) // max(1, len(crop_sizes))


def _get_oldest_crop_age_days(db: sqlite3.Connection) -> float | None:
    timestamp = select_value(
        db,
        f"""SELECT time {_FROM_EVENTS_WITH_CROPS} AND review IS NULL AND {COIL_IS_UNLOCKED}
        ORDER BY id LIMIT 1""",
    )
    if timestamp is None:
        return None
    age = datetime.now(timezone.utc) - datetime.fromisoformat(timestamp.replace("Z", "+00:00"))
    return max(0, age.total_seconds() / SECONDS_PER_DAY)
