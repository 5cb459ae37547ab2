"""The journal entries and log lines that account for everything that retention deletes."""

import contextlib
import logging
import math
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from edge.common.timestamps import get_current_timestamp
from edge.store.sql import select_value

logger = logging.getLogger(__name__)

_JOURNAL_INTERVAL_S = 3600
_LOG_INTERVAL_S = 60


@dataclass
class DeletionTotals:
    """What has been deleted.

    Attributes:
        counts: The number of deleted items, by the singular name of their kind.
        coil_names: The oldest and the newest affected coil, by coil id.
    """

    counts: Counter[str] = field(default_factory=Counter)
    coil_names: dict[int, str] = field(default_factory=dict)

    def add_coils(self, db: sqlite3.Connection, coil_ids: Iterable[int]) -> None:
        """Extend the range of affected coils. Call it before their rows are deleted."""
        sorted_ids = sorted(coil_ids)
        for coil_id in sorted_ids[:1] + sorted_ids[-1:]:
            query = "SELECT name FROM coils WHERE id = :id"
            self.coil_names[coil_id] = select_value(db, query, {"id": coil_id})

    def merge(self, other: "DeletionTotals") -> "DeletionTotals":
        """Return the sum of both totals."""
        coils = sorted((self.coil_names | other.coil_names).items())
        return DeletionTotals(self.counts + other.counts, dict(coils[:1] + coils[-1:]))

    def format_summary(self) -> str:
        summary = ", ".join(
            f"{count} {kind}{'' if count == 1 else 's'}" for kind, count in self.counts.items()
        )
        names = [name for _, name in sorted(self.coil_names.items())]
        if not names:
            return summary
        return f"{summary} ({'coil' if len(names) == 1 else 'coils'} {' to '.join(names)})"


class DeletionJournal:
    """Accounts for the deletions that have one reason, such as "to free disk space".

    A full disk deletes a little twice a second, so one journal entry accumulates the totals of up
    to an hour. It is updated in the transaction that deletes, so a kill cannot lose a count.
    """

    def __init__(self, db: sqlite3.Connection, reason: str) -> None:
        self._db = db
        self._reason = reason
        self._entry_id: int | None = None
        self._entry_totals = DeletionTotals()
        self._entry_expiry_time = -math.inf
        self._unlogged_totals = DeletionTotals()
        self._next_log_time = -math.inf

    @contextlib.contextmanager
    def begin_deletion(self) -> Iterator[DeletionTotals]:
        """Run a transaction, and journal in it what the block adds to the yielded totals."""
        now = time.monotonic()
        if now >= self._entry_expiry_time:
            self._entry_id, self._entry_totals = None, DeletionTotals()
        deleted = DeletionTotals()
        with self._db:
            yield deleted
            if not deleted.counts.total():
                return
            entry_totals = self._entry_totals.merge(deleted)
            cursor = self._db.execute(
                """INSERT INTO journal (id, time, action, person, detail)
                VALUES (:id, :time, 'delete', 'retention', :detail)
                ON CONFLICT (id) DO UPDATE SET detail = :detail""",
                {
                    "id": self._entry_id,
                    "time": get_current_timestamp(),
                    "detail": f"deleted {self._reason}: {entry_totals.format_summary()}",
                },
            )
        if self._entry_id is None:
            self._entry_id, self._entry_expiry_time = cursor.lastrowid, now + _JOURNAL_INTERVAL_S
        self._entry_totals = entry_totals
        self._unlogged_totals = self._unlogged_totals.merge(deleted)

    def log_totals(self, *, force: bool = False) -> None:
        """Log the deletions since the previous line, at most once a minute unless `force`."""
        now = time.monotonic()
        if self._unlogged_totals.counts and (force or now >= self._next_log_time):
            logger.info("deleted %s: %s", self._reason, self._unlogged_totals.format_summary())
            self._unlogged_totals = DeletionTotals()
            self._next_log_time = now + _LOG_INTERVAL_S
