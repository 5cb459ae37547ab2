"""Paginated searches of coils and events that stay fast in a store of millions of events.

In these queries, a unary `+` before a column name stops SQLite from using that column's index.
"""

import json
import sqlite3
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field, field_validator

from edge.common.timestamps import format_timestamp
from edge.store.reader import get_coils_by_id, get_events_by_id
from edge.store.records import CoilDetail, CoilSummary, EventRecord, VerdictRecord
from edge.store.sql import WhereClause, select_column, select_rows, select_value
from edge.strip.grading.reason import Verdict

MAX_PAGE_SIZE = 1000
RecordId = Annotated[int, Field(ge=0, le=1 << 62)]

HourlyTrend = dict[str, dict[str, int]]
"""Defect counts by class name, then by hour, such as `2027-01-31T14:00Z`."""

_COIL_INDEX_MAX_EVENTS = 100_000
"""If the selected coils have fewer events than this, the coil index is the most selective one."""
_MIN_YEAR, _MAX_YEAR = 1901, 8999


class SearchQuery(BaseModel):
    """Search criteria, with the query parameter names as aliases. Omitted ones match everything."""

    limit: int = Field(
        default=50,
        alias="last",
        ge=1,
        le=MAX_PAGE_SIZE,
        description="The number of records to return, counted from the newest.",
    )
    before_id: RecordId | None = Field(
        default=None, alias="before", description="Only lower ids. Use it to get the next page."
    )
    coil_name: str | None = Field(default=None, alias="coil", description="A complete coil name.")
    coil_name_substring: str | None = Field(
        default=None, alias="text", description="A part of a coil name, case-insensitive."
    )
    ids: list[RecordId] = Field(
        default=[], alias="id", max_length=MAX_PAGE_SIZE, description="Only this id. Repeatable."
    )
    coil_id: RecordId | None = Field(default=None, alias="coil_id")
    verdict: Verdict | Literal["open"] | None = Field(default=None, alias="verdict")
    since: AwareDatetime | None = Field(default=None, alias="since")
    until: AwareDatetime | None = Field(default=None, alias="until")
    class_name: str | None = Field(default=None, alias="class")
    review: Literal["none", "confirmed", "accepted", "dismissed"] | None = Field(
        default=None,
        alias="review",
        description="For events only. `none` selects closed events that have no review.",
    )

    @field_validator("since", "until")
    @classmethod
    def _validate_year(cls, time: datetime | None) -> datetime | None:
        if time and not _MIN_YEAR <= time.year <= _MAX_YEAR:
            raise ValueError(
                f"the year is {time.year}: use four digits, from {_MIN_YEAR} to {_MAX_YEAR}"
            )
        return time


def find_coils(db: sqlite3.Connection, search: SearchQuery) -> list[CoilSummary]:
    """Return the newest page of matching coils, oldest first."""
    coils = get_coils_by_id(db, find_coil_ids(db, search, search.limit))
    return [{**coil, "classes": count_events_by_class(db, coil["id"])} for coil in coils]


def find_coil_ids(db: sqlite3.Connection, search: SearchQuery, limit: int) -> list[int]:
    """Return the ids of the newest `limit` matching coils, in ascending order."""
    where = _build_coil_filter(search)
    where.add_condition("id < :before_id", before_id=search.before_id)
    _add_id_filter(where, search)
    where.add_condition(
        "(state = 'open' OR coalesce(end_time, time) >= :since)", since=_format_time(search.since)
    )
    where.add_condition("time < :until", until=_format_time(search.until))
    where.add_condition(
        "EXISTS (SELECT 1 FROM tallies WHERE coil_id = id AND class = :class_name AND events)",
        class_name=search.class_name,
    )
    return _select_newest_ids(db, "coils", where, limit)


def find_events(db: sqlite3.Connection, search: SearchQuery) -> list[EventRecord]:
    """Return the newest page of matching events, oldest first."""
    return get_events_by_id(db, find_event_ids(db, search, search.limit))


def find_event_ids(db: sqlite3.Connection, search: SearchQuery, limit: int) -> list[int]:
    """Return the ids of the newest `limit` matching events, in ascending order.

    SQLite cannot know which index is the most selective here, so this function chooses one: the
    coil index if the selected coils have few events, else the review index, else the class index.
    """
    where = WhereClause("state != 'withdrawn'")
    uses_coil_index = _add_event_coil_filter(db, where, search)

    filters_by_review = search.review not in (None, "none")
    if filters_by_review:
        review_column = "+review" if uses_coil_index else "review"
        where.add_condition(f"{review_column} = :review", review=search.review)
    elif search.review == "none":
        where.add_condition("+review IS NULL AND state = 'closed'")
    class_column = "+class" if uses_coil_index or filters_by_review else "class"
    where.add_condition(f"{class_column} = :class_name", class_name=search.class_name)

    id_limits = [] if search.before_id is None else [search.before_id]
    if search.since or search.until:
        first_id, end_id = _get_event_id_range(db, search)
        id_limits.append(end_id)
        where.add_condition("id >= :first_id", first_id=first_id)
        where.add_condition("time >= :since", since=_format_time(search.since))
        where.add_condition("time < :until", until=_format_time(search.until))
    where.add_condition("id < :end_id", end_id=min(id_limits, default=None))
    _add_id_filter(where, search)
    return _select_newest_ids(db, "events", where, limit)


def find_coil_id_by_name(db: sqlite3.Connection, name: str, pass_number: int | None) -> int | None:
    """Return the id of one pass of a coil, or of its latest pass if `pass_number` is None."""
    coil_id: int | None = select_value(
        db,
        "SELECT max(id) FROM coils WHERE name = :name AND pass = coalesce(:pass_number, pass)",
        {"name": name, "pass_number": pass_number},
    )
    return coil_id


def get_coil_name(db: sqlite3.Connection, coil_id: int) -> str | None:
    """Return a coil's name, or None if the coil is not in the store."""
    name: str | None = select_value(db, "SELECT name FROM coils WHERE id = :id", {"id": coil_id})
    return name


def get_coil_detail(db: sqlite3.Connection, coil_id: int) -> CoilDetail | None:
    """Return a coil with its verdict history, or None if the coil is not in the store."""
    coils = get_coils_by_id(db, [coil_id])
    if not coils:
        return None
    rows = select_rows(
        db,
        """SELECT time, verdict, person, note, reasons, basis FROM verdicts
        WHERE coil_id = :coil_id ORDER BY id""",
        {"coil_id": coil_id},
    )
    verdicts: list[VerdictRecord] = [
        {
            "time": row["time"],
            "verdict": row["verdict"],
            "person": row["person"],
            "note": row["note"],
            "reasons": json.loads(row["reasons"]),
            "basis": json.loads(row["basis"] or "null"),
        }
        for row in rows
    ]
    return {**coils[0], "classes": count_events_by_class(db, coil_id), "verdicts": verdicts}


def count_events_by_class(db: sqlite3.Connection, coil_id: int) -> dict[str, int]:
    """Count a coil's events, most frequent class first, without withdrawn and dismissed ones."""
    query = """SELECT class, sum(events) AS event_count FROM tallies
        WHERE coil_id = :coil_id AND events GROUP BY class ORDER BY event_count DESC"""
    rows = select_rows(db, query, {"coil_id": coil_id})
    return {row["class"]: row["event_count"] for row in rows}


def get_class_names(db: sqlite3.Connection) -> list[str]:
    """Return the classes that have events, in order of first occurrence."""
    query = "SELECT class FROM tallies WHERE events GROUP BY class ORDER BY min(first_id)"
    return select_column(db, query, {})


def get_hourly_trend(db: sqlite3.Connection, search: SearchQuery) -> HourlyTrend:
    """Count the defects of each class in each hour that has any, without dismissed ones."""
    where = _build_hour_filter(search)
    where.add_condition("events")
    coil_filter = _build_coil_filter(search)
    if coil_filter.conditions:
        where.add_condition(
            f"+coil_id IN (SELECT id FROM coils WHERE {coil_filter.sql})", **coil_filter.parameters
        )
    query = f"""SELECT class, hour, sum(events) FROM tallies WHERE {where.sql}
        GROUP BY hour, class"""
    trend: HourlyTrend = {}
    for class_name, hour, event_count in db.execute(query, where.parameters):
        if search.class_name in (None, class_name):
            trend.setdefault(class_name, {})[f"{hour}:00Z"] = event_count
    return trend


def _build_coil_filter(search: SearchQuery) -> WhereClause:
    """Build the conditions on the `coils` table that apply to coil and event searches alike."""
    where = WhereClause()
    where.add_condition("id = :coil_id", coil_id=search.coil_id)
    where.add_condition("name = :coil_name", coil_name=search.coil_name)
    where.add_condition(
        "instr(lower(name), lower(:substring))",
        substring=(search.coil_name_substring or "").strip() or None,
    )
    where.add_condition("coalesce(verdict, 'open') = :verdict", verdict=search.verdict)
    return where


def _build_hour_filter(search: SearchQuery) -> WhereClause:
    """Build the conditions on `tallies` for the hours that overlap the search's time range."""
    where = WhereClause()
    where.add_condition("hour >= substr(:since, 1, 13)", since=_format_time(search.since))
    where.add_condition("hour <= :until", until=_format_time(search.until))
    return where


def _add_id_filter(where: WhereClause, search: SearchQuery) -> None:
    if search.ids:
        where.add_condition("id IN (SELECT value FROM json_each(:ids))", ids=json.dumps(search.ids))


def _add_event_coil_filter(db: sqlite3.Connection, where: WhereClause, search: SearchQuery) -> bool:
    """Restrict an event search to the matching coils. Return whether it uses the coil index."""
    coil_filter = _build_coil_filter(search)
    if not coil_filter.conditions:
        return False
    query = f"SELECT id, events FROM coils WHERE {coil_filter.sql}"
    event_counts = dict(db.execute(query, coil_filter.parameters).fetchall())
    coil_ids = list(event_counts)
    if len(coil_ids) == 1:
        where.add_condition("coil_id = :coil_id", coil_id=coil_ids[0])
        return True
    uses_coil_index = sum(event_counts.values()) < _COIL_INDEX_MAX_EVENTS
    column = "coil_id" if uses_coil_index else "+coil_id"
    where.add_condition(
        f"{column} IN (SELECT value FROM json_each(:coil_ids))", coil_ids=json.dumps(coil_ids)
    )
    return uses_coil_index


def _get_event_id_range(db: sqlite3.Connection, search: SearchQuery) -> tuple[int, int]:
    """Return a half-open id range that contains every event of the search's time range."""
    where = _build_hour_filter(search)
    query = f"SELECT min(first_id), max(last_id) + 1 FROM tallies WHERE {where.sql}"
    first_id, end_id = db.execute(query, where.parameters).fetchone()
    return first_id or 0, end_id or 0


def _select_newest_ids(
    db: sqlite3.Connection, table: str, where: WhereClause, limit: int
) -> list[int]:
    query = f"SELECT id FROM {table} WHERE {where.sql} ORDER BY id DESC LIMIT {limit}"
    return sorted(select_column(db, query, where.parameters))


def _format_time(time: datetime | None) -> str | None:
    return format_timestamp(time) if time else None
