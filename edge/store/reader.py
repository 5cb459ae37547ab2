"""Read-only access to the store, whether or not a daemon is writing to it."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from edge.common.errors import UserError
from edge.common.timestamps import format_timestamp
from edge.store.records import CoilRecord, EventRecord, GapRecord
from edge.store.schema import DATABASE_FILENAME, MIGRATIONS, SCHEMA_VERSION, read_schema_version
from edge.store.sql import WhereClause, select_column, select_rows

# `CROSS JOIN` makes SQLite scan the left table first, which returns rows in id order.
_SELECT_EVENTS = """
    SELECT events.id AS id, camera, coils.name, class, score, events.time, events.state,
        start_m, end_m, left_mm, right_mm, crop, model, model_digest, coil_id, face, area_mm2,
        nullif(coalesce(model_class, class), ''), review, reviewed_by, reviewed_time, model_box,
        x0, y0, x1, y1,
        focus_x0, focus_y0, focus_x1, focus_y1,
        crop_x0, crop_y0, crop_x1, crop_y1
    FROM events CROSS JOIN coils ON coils.id = coil_id
"""
_SELECT_GAPS = """
    SELECT gaps.id AS id, camera, coils.name AS coil_name, cause, gaps.time AS time,
        start_row, gaps.end_row AS end_row, detail, coil_id,
        round(start_row * row_pitch_mm / 1000, 4) AS start_m,
        round(gaps.end_row * row_pitch_mm / 1000, 4) AS end_m
    FROM gaps CROSS JOIN coils ON coils.id = coil_id LEFT JOIN tracks USING (coil_id, camera)
"""
_SELECT_COILS = """
    SELECT id, name, pass, product, kind, state, time, end_time, verdict, outlook,
        length_m, width_mm, inspected_share, events, locked, reasons, repeats
    FROM coils
"""


@dataclass(frozen=True)
class RecordFilter:
    """The filters that all listings share. A field that is None matches every record.

    Attributes:
        coil_name: The coil's complete name.
        camera: The camera's name. Coils cannot be filtered by camera.
        since: The earliest time of a record.
        limit: The maximum number of records, counted from the newest.
    """

    coil_name: str | None = None
    camera: str | None = None
    since: datetime | None = None
    limit: int | None = None


@contextlib.contextmanager
def open_read_only(data_dir: Path, *, upgrade: bool = True) -> Iterator[sqlite3.Connection]:
    """Open a connection that cannot modify the store.

    Args:
        data_dir: The daemon's data directory.
        upgrade: Whether to read a store with an older schema from a temporary upgraded copy.

    Raises:
        UserError: The store is missing, unreadable or newer than this release.
    """
    path = data_dir.absolute() / DATABASE_FILENAME
    if not path.exists():
        raise UserError(f"there is no event store in {data_dir}: pass the daemon's --data-dir")
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            version = read_schema_version(db, data_dir)
            if version == SCHEMA_VERSION or not upgrade:
                yield db
                return
            with contextlib.closing(sqlite3.connect("")) as upgraded_copy:
                db.backup(upgraded_copy)
                upgraded_copy.executescript("".join(MIGRATIONS[version:]))
                yield upgraded_copy
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"cannot read {path} ({error}): "
            "check that the file is not corrupt, and run as the daemon's user"
        ) from error


@contextlib.contextmanager
def open_snapshot(data_dir: Path) -> Iterator[sqlite3.Connection]:
    """Open a read-only connection whose queries all see the same committed state."""
    with open_read_only(data_dir) as db:
        db.execute("BEGIN")
        yield db


def read_events(
    data_dir: Path,
    record_filter: RecordFilter,
    class_names: Sequence[str] = (),
    min_score: float | None = None,
    include_withdrawn: bool = False,
) -> Iterator[EventRecord]:
    """Stream the matching events, oldest first. Withdrawn events are omitted by default."""
    where = WhereClause()
    if class_names:
        class_parameters = {f"class_{index}": name for index, name in enumerate(class_names)}
        placeholders = ", ".join(f":{parameter}" for parameter in class_parameters)
        where.add_condition(f"class IN ({placeholders})", **class_parameters)
    where.add_condition("score >= :min_score", min_score=min_score)
    if not include_withdrawn:
        where.add_condition("events.state != 'withdrawn'")
    query = _build_listing_query("events", _SELECT_EVENTS, where, record_filter)
    with open_read_only(data_dir) as db:
        yield from _select_events(db, query, where.parameters)


def read_gaps(data_dir: Path, record_filter: RecordFilter) -> Iterator[GapRecord]:
    """Stream the matching gaps, oldest first."""
    where = WhereClause()
    query = _build_listing_query("gaps", _SELECT_GAPS, where, record_filter)
    with open_read_only(data_dir) as db:
        yield from map(_to_gap_record, select_rows(db, query, where.parameters))


def read_coils(
    data_dir: Path, record_filter: RecordFilter, verdict: str | None = None
) -> Iterator[CoilRecord]:
    """Stream the matching coils, oldest first."""
    where = WhereClause()
    where.add_condition("verdict = :verdict", verdict=verdict)
    query = _build_listing_query("coils", _SELECT_COILS, where, record_filter)
    with open_read_only(data_dir) as db:
        yield from map(_to_coil_record, select_rows(db, query, where.parameters))


def read_class_names(data_dir: Path) -> list[str]:
    """Return the class names of all stored events, sorted alphabetically."""
    with open_read_only(data_dir) as db:
        return sorted(select_column(db, "SELECT DISTINCT class FROM tallies", {}))


def get_events_by_id(db: sqlite3.Connection, event_ids: Sequence[int]) -> list[EventRecord]:
    """Return events in id order. Ids that are not in the store are skipped."""
    query = f"""{_SELECT_EVENTS}
        WHERE events.id IN (SELECT value FROM json_each(:ids)) ORDER BY events.id"""
    return list(_select_events(db, query, {"ids": json.dumps(list(event_ids))}))


def get_coils_by_id(db: sqlite3.Connection, coil_ids: Sequence[int]) -> list[CoilRecord]:
    """Return coils in id order. Ids that are not in the store are skipped."""
    query = f"{_SELECT_COILS} WHERE id IN (SELECT value FROM json_each(:ids)) ORDER BY id"
    return list(map(_to_coil_record, select_rows(db, query, {"ids": json.dumps(list(coil_ids))})))


def get_coil_gaps(db: sqlite3.Connection, coil_id: int, limit: int) -> list[GapRecord]:
    """Return up to `limit` gaps of a coil, in order from its head."""
    query = f"{_SELECT_GAPS} WHERE coil_id = :coil_id ORDER BY start_row LIMIT :limit"
    return list(map(_to_gap_record, select_rows(db, query, {"coil_id": coil_id, "limit": limit})))


def _build_listing_query(
    table: str, select_clause: str, where: WhereClause, record_filter: RecordFilter
) -> str:
    """Add `record_filter` to `where` and return the complete query, ordered by id."""
    if table == "coils":
        coil_condition = "name = :coil_name"
    else:
        coil_condition = "coil_id IN (SELECT id FROM coils WHERE name = :coil_name)"
    where.add_condition(coil_condition, coil_name=record_filter.coil_name)
    where.add_condition("camera = :camera", camera=record_filter.camera)
    if record_filter.since:
        where.add_condition(f"{table}.time >= :since", since=format_timestamp(record_filter.since))
    query = f"{select_clause} WHERE {where.sql} ORDER BY {table}.id"
    if record_filter.limit is None:
        return query
    where.parameters["limit"] = record_filter.limit
    return f"SELECT * FROM ({query} DESC LIMIT :limit) ORDER BY id"


def _select_events(
    db: sqlite3.Connection, query: str, parameters: dict[str, object]
) -> Iterator[EventRecord]:
    """Run a query that starts with `_SELECT_EVENTS`."""
    # `sqlite3.Row` finds a column by a linear search, which is too slow for millions of rows of
    # 34 columns. The names below mirror `_SELECT_EVENTS` line by line.
    for (
        event_id, camera, coil_name, class_name, score, time, state,
        start_m, end_m, left_mm, right_mm, crop, model, model_digest, coil_id, face, area_mm2,
        model_class, review, reviewed_by, reviewed_time, model_box_json,
        x0, y0, x1, y1,
        focus_x0, focus_y0, focus_x1, focus_y1,
        crop_x0, crop_y0, crop_x1, crop_y1,
    ) in db.execute(query, parameters):  # fmt: skip
        box_px = x0, y0, x1, y1
        # `model_box` is NULL until a reviewer corrects the box, and `[]` for a missed defect.
        model_box_px = box_px if model_box_json is None else tuple(json.loads(model_box_json))
        yield {
            "id": event_id,
            "camera": camera,
            "coil": coil_name,
            "class": class_name,
            "score": score,
            "time": time,
            "state": state,
            "start_m": start_m,
            "end_m": end_m,
            "left_mm": left_mm,
            "right_mm": right_mm,
            "crop": crop,
            "model": model,
            "model_digest": model_digest,
            "coil_id": coil_id,
            "face": face,
            "area_mm2": area_mm2,
            "model_class": model_class,
            "review": review,
            "reviewed_by": reviewed_by,
            "reviewed_time": reviewed_time,
            "model_box_px": model_box_px or None,
            "box_px": box_px,
            "focus_px": (focus_x0, focus_y0, focus_x1, focus_y1),
            "crop_px": (crop_x0, crop_y0, crop_x1, crop_y1),
        }


def _to_gap_record(row: sqlite3.Row) -> GapRecord:
    return {
        "id": row["id"],
        "camera": row["camera"],
        "coil": row["coil_name"],
        "cause": row["cause"],
        "time": row["time"],
        "start_row": row["start_row"],
        "end_row": row["end_row"],
        "detail": row["detail"],
        "coil_id": row["coil_id"],
        "start_m": row["start_m"],
        "end_m": row["end_m"],
    }


def _to_coil_record(row: sqlite3.Row) -> CoilRecord:
    return {
        "id": row["id"],
        "coil": row["name"],
        "pass": row["pass"],
        "product": row["product"],
        "kind": row["kind"],
        "state": row["state"],
        "time": row["time"],
        "end_time": row["end_time"],
        "verdict": row["verdict"],
        "outlook": row["outlook"],
        "length_m": row["length_m"],
        "width_mm": row["width_mm"],
        "inspected_share": row["inspected_share"],
        "events": row["events"],
        "locked": bool(row["locked"]),
        "reasons": json.loads(row["reasons"]),
        "repeats": json.loads(row["repeats"]),
    }
