"""The stored strip edges along each coil, and the references that carry over between coils."""

import json
import sqlite3
from collections.abc import Mapping

from edge.domain.width_run import WidthRun
from edge.store.schema import get_setting, set_setting
from edge.store.sql import select_value
from edge.strip.grading.edge_reference import EdgeReference

_RUN_COLUMNS = """start_row, end_row, near_px, far_px, view_width_px, mm_per_px, offset_mm,
    has_unconfirmed_edge"""
_REFERENCES_SETTING = "edge_references"


def save_width_runs(db: sqlite3.Connection, runs: Mapping[tuple[int, str, int], WidthRun]) -> None:
    """Write runs that are keyed as in `WriteBatch.width_runs`."""
    db.executemany(
        f"""REPLACE INTO width_runs (coil_id, camera, {_RUN_COLUMNS})
        VALUES (:coil_id, :camera, :start_row, :end_row, :near_px, :far_px, :view_width_px,
            :mm_per_px, :offset_mm, :has_unconfirmed_edge)""",
        [
            {"coil_id": coil_id, "camera": camera, **run._asdict()}
            for (coil_id, camera, _), run in runs.items()
        ],
    )


def get_width_runs(
    db: sqlite3.Connection, coil_id: int, camera: str, limit: int | None = None
) -> list[WidthRun]:
    """Return a camera's runs in row order: all of them, or the last `limit`."""
    rows = db.execute(
        f"""SELECT {_RUN_COLUMNS} FROM width_runs
        WHERE coil_id = :coil_id AND camera = :camera AND end_row > start_row
        ORDER BY start_row DESC LIMIT coalesce(:limit, -1)""",
        {"coil_id": coil_id, "camera": camera, "limit": limit},
    )
    return list(map(WidthRun._make, rows))[::-1]


def get_narrowest_runs(
    db: sqlite3.Connection,
    coil_id: int,
    camera: str,
    row_range: tuple[float, float],
    bin_count: int,
) -> list[WidthRun]:
    """Return the runs in `row_range`. Of those that start in one bin, only the narrowest is."""
    start_row, end_row = row_range
    # With `min()` selected, SQLite takes the other columns from the row that has the minimum.
    rows = db.execute(
        f"""SELECT {_RUN_COLUMNS} FROM (
            SELECT *, min(coalesce(far_px, view_width_px) - coalesce(near_px, 0)) FROM width_runs
            WHERE coil_id = :coil_id AND camera = :camera AND end_row > start_row
                AND end_row >= :start_row AND start_row <= :end_row
            GROUP BY CAST(start_row / :rows_per_bin AS INT)
        ) ORDER BY start_row""",
        {
            "coil_id": coil_id,
            "camera": camera,
            "start_row": start_row,
            "end_row": end_row,
            "rows_per_bin": max(1.0, (end_row - start_row) / bin_count),
        },
    )
    return list(map(WidthRun._make, rows))


def get_edge_references(db: sqlite3.Connection, coil_id: int) -> dict[str, EdgeReference]:
    """Return, by face, where the strip ran before this coil."""
    references_json = _get_coil_references_json(db, coil_id) or _get_latest_references_json(db)
    return {face: EdgeReference(**fields) for face, fields in json.loads(references_json).items()}


def advance_edge_references(
    db: sqlite3.Connection, coil_id: int, next_references: Mapping[str, EdgeReference]
) -> None:
    """Store the current references with a closing coil, and replace them for later coils.

    The coil's copy makes its regrading independent of later coils and of retention. A coil that
    already has one changes nothing.
    """
    if _get_coil_references_json(db, coil_id):
        return
    db.execute(
        "UPDATE coils SET edge_references = :references_json WHERE id = :id",
        {"id": coil_id, "references_json": _get_latest_references_json(db)},
    )
    fields_by_face = {face: reference._asdict() for face, reference in next_references.items()}
    set_setting(db, _REFERENCES_SETTING, json.dumps(fields_by_face))


def _get_coil_references_json(db: sqlite3.Connection, coil_id: int) -> str | None:
    query = "SELECT edge_references FROM coils WHERE id = :id"
    references_json: str | None = select_value(db, query, {"id": coil_id})
    return references_json


def _get_latest_references_json(db: sqlite3.Connection) -> str:
    return str(get_setting(db, _REFERENCES_SETTING) or "{}")
