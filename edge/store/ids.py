"""Allocation of record ids in memory, so that a record has its id before it is written."""

import itertools
import sqlite3
from collections.abc import Iterator


class IdAllocator:
    """Allocates the ids of coils, events and gaps. Any thread may call it.

    Attributes:
        event_ids: The same sequence as `allocate_event_id`, for callers that take an iterator.
    """

    def __init__(self, *, next_coil_id: int, next_event_id: int, next_gap_id: int) -> None:
        # `next` on an `itertools.count` is atomic, so no lock is needed.
        self._coil_ids = itertools.count(next_coil_id)
        self._gap_ids = itertools.count(next_gap_id)
        self.event_ids: Iterator[int] = itertools.count(next_event_id)

    def allocate_coil_id(self) -> int:
        return next(self._coil_ids)

    def allocate_event_id(self) -> int:
        return next(self.event_ids)

    def allocate_gap_id(self) -> int:
        return next(self._gap_ids)


def create_id_allocator(db: sqlite3.Connection) -> IdAllocator:
    """Create an allocator that continues after the highest ids that the store has ever held."""
    last_ids = dict(db.execute("SELECT name, seq FROM sqlite_sequence"))
    return IdAllocator(
        next_coil_id=last_ids.get("coils", 0) + 1,
        next_event_id=last_ids.get("events", 0) + 1,
        next_gap_id=last_ids.get("gaps", 0) + 1,
    )
