"""Consistency checks on the store that a benchmark's daemon has written."""

from collections.abc import Collection
from pathlib import Path

from edge.capture.images import read_image
from edge.common.errors import UserError
from edge.store.reader import RecordFilter, open_read_only, read_events, read_gaps
from edge.store.records import GapRecord

_ROWS_PER_KM = 2_000_000
"""At the nominal row pitch of the benchmark strip, 0.5 mm."""

_SEARCHED_GAP_CAUSES = {"partly_dark", "out_of_focus"}
"""These rows are still searched. Bright tiles that are pasted on dark steel can cause such gaps."""


def read_unsearched_gaps(data_dir: Path) -> list[GapRecord]:
    """Return the gaps in which the daemon did less work than on fit rows."""
    gaps = read_gaps(data_dir, RecordFilter())
    return [gap for gap in gaps if gap["cause"] not in _SEARCHED_GAP_CAUSES]


def read_event_ids(data_dir: Path) -> set[int]:
    """Return the IDs of all stored events, including withdrawn ones."""
    return {event["id"] for event in read_events(data_dir, RecordFilter(), include_withdrawn=True)}


def check_store_integrity(
    data_dir: Path, reported_ids: Collection[int], last_checked_id: int
) -> int:
    """Check that the database is intact, has every reported event, and has readable crops.

    Args:
        data_dir: The daemon's data directory.
        reported_ids: The events that the console or MQTT has reported.
        last_checked_id: The crops of events up to this ID are not read again.

    Returns:
        The highest stored event ID.
    """
    with open_read_only(data_dir) as connection:
        [integrity_result] = connection.execute("PRAGMA integrity_check").fetchone()
    if integrity_result != "ok":
        raise UserError(f"the store failed its integrity check: {integrity_result}")
    events = list(read_events(data_dir, RecordFilter(), include_withdrawn=True))
    stored_ids = {event["id"] for event in events}
    if missing_ids := set(reported_ids) - stored_ids:
        raise UserError(f"events were reported but are not stored: {sorted(missing_ids)}")
    for event in events:
        if event["id"] > last_checked_id and event["crop"]:
            read_image(data_dir / event["crop"])
    return max(stored_ids, default=0)


def check_row_coverage(data_dir: Path, sent_rows: int) -> str:
    """Check that every row sent is inspected, idle or in a gap, and return a summary."""
    with open_read_only(data_dir) as connection:
        total_rows, inspected_rows, idle_rows = connection.execute(
            "SELECT sum(end_row), sum(inspected_rows), sum(idle_rows) FROM tracks"
        ).fetchone()
        gap_rows = dict(
            connection.execute("SELECT cause, sum(end_row - start_row) FROM gaps GROUP BY cause")
        )
    total_gap_rows = sum(row_count or 0 for row_count in gap_rows.values())
    if not sent_rows == total_rows == inspected_rows + idle_rows + total_gap_rows:
        raise UserError(
            f"the stored row counts do not add up to the {sent_rows} rows sent: "
            f"{total_rows=}, {inspected_rows=}, {idle_rows=}, {gap_rows=}"
        )
    fractions = [f"{inspected_rows / total_rows:.2%} inspected"]
    fractions += [f"{cause} {rows / total_rows:.2%}" for cause, rows in gap_rows.items() if rows]
    return f"{total_rows / _ROWS_PER_KM:.1f} km, every row accounted for: {', '.join(fractions)}"
