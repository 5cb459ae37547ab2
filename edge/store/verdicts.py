"""Grading of a coil from its stored records, and the history of its verdicts."""

import json
import sqlite3
from typing import NamedTuple

from edge.common.timestamps import get_current_timestamp
from edge.domain.camera_coverage import CameraCoverage
from edge.store.outbox import enqueue_coil
from edge.store.records import PeriodicDefectRecord, ReasonRecord
from edge.store.sql import select_rows, select_value
from edge.store.widths import advance_edge_references, get_edge_references, get_width_runs
from edge.strip.grading.context import GradingContext
from edge.strip.grading.edge_reference import EdgeReference
from edge.strip.grading.reason import Verdict
from edge.strip.grading.rules import DefectMeasurement
from edge.strip.grading.verdict import CoilGrade, grade_coil
from edge.strip.grading.width import assess_width_coverage
from edge.strip.quality.row_coverage import Gap

# Events from a version 1 store have no face, and events without calibration have no measurements.
_MEASUREMENT_EXPRESSIONS = {
    "id": "id",
    "class_name": "class",
    "face": "coalesce(face, 'top')",
    "score": "score",
    "start_m": "coalesce(start_m, 0)",
    "end_m": "coalesce(end_m, 0)",
    "left_mm": "coalesce(left_mm, 0)",
    "right_mm": "coalesce(right_mm, 0)",
    "area_mm2": "coalesce(area_mm2, 0)",
}
"""The SQL expression for each field of `DefectMeasurement`."""
# A coil can have 100,000 events, so the columns are selected in field order for a direct `_make`.
_SELECT_MEASUREMENTS = f"""
    SELECT {", ".join(_MEASUREMENT_EXPRESSIONS[name] for name in DefectMeasurement._fields)}
    FROM events WHERE coil_id = :coil_id AND state != 'withdrawn'
        AND coalesce(review, '') NOT IN ('accepted', 'dismissed')
"""
_SELECT_EARLIER_LENGTH = """
    SELECT max(length_m) FROM coils
    WHERE name = (SELECT name FROM coils WHERE id = :id) AND id < :id AND state = 'closed'
"""
_MAX_OUTLOOK_WIDTH_RUNS = 1000
"""An open coil is graded repeatedly, so its outlook checks only this many of the latest runs."""


class LatestVerdict(NamedTuple):
    """The verdict of the named coil that ended last.

    Attributes:
        sequence_number: Increases with every new verdict, including a changed one.
        coil_name: The coil's name.
    """

    sequence_number: int
    coil_name: str
    verdict: Verdict
    length_m: float | None
    inspected_fraction: float | None


def get_camera_coverage(db: sqlite3.Connection, coil_id: int) -> list[CameraCoverage]:
    """Return each camera's coverage of a coil, sorted by camera name."""
    query = "SELECT * FROM tracks WHERE coil_id = :coil_id ORDER BY camera"
    return [
        CameraCoverage(
            camera=row["camera"],
            face=row["face"],
            mm_per_px=row["mm_per_px"],
            row_pitch_mm=row["row_pitch_mm"],
            end_row=row["end_row"],
            inspected_rows=row["inspected_rows"],
            idle_rows=row["idle_rows"],
            width_px=row["width_px"],
            near_edge_mm=row["near_edge_mm"],
            far_edge_mm=row["far_edge_mm"],
            drive_side=row["drive_side"],
            tail_row=row["tail_row"],
        )
        for row in select_rows(db, query, {"coil_id": coil_id})
    ]


def get_grading_context(db: sqlite3.Connection, coil_id: int) -> GradingContext | None:
    """Return the rules and models stored with a coil. A coil from a version 1 store has none."""
    context_json = select_value(db, "SELECT basis FROM coils WHERE id = :id", {"id": coil_id})
    return GradingContext.model_validate_json(context_json) if context_json else None


def compute_grade(db: sqlite3.Connection, coil_id: int) -> CoilGrade:
    """Grade a coil from its current records, without writing anything."""
    query = "SELECT state, thinned FROM coils WHERE id = :id"
    coil_row = select_rows(db, query, {"id": coil_id}).fetchone()
    context = get_grading_context(db, coil_id) or GradingContext(product="default")
    run_limit = None if coil_row["state"] == "closed" else _MAX_OUTLOOK_WIDTH_RUNS
    coverages, _ = _assess_stored_widths(db, coil_id, context, run_limit)
    gaps = _get_gaps_by_camera(db, coil_id)
    if coil_row["thinned"]:
        # Retention has deleted some of its events, so the coil must not pass.
        deleted_records = Gap(cause="storage", detail="", start_row=0, end_row=None)
        gaps += [(coverage.camera, deleted_records) for coverage in coverages]
    defects = []
    if context.rules or any(coverage.mm_per_px for coverage in coverages):
        rows = db.execute(_SELECT_MEASUREMENTS, {"coil_id": coil_id})
        defects = list(map(DefectMeasurement._make, rows))
    return grade_coil(
        context,
        coverages,
        gaps,
        defects,
        is_complete=coil_row["state"] == "closed",
        earlier_length_m=select_value(db, _SELECT_EARLIER_LENGTH, {"id": coil_id}),
    )


def regrade_coil(
    db: sqlite3.Connection, coil_id: int, person: str | None = None, note: str | None = None
) -> CoilGrade:
    """Grade a coil and store the result.

    An open coil's result is stored as its outlook. A closed coil's result is its verdict, which is
    added to the history and published if the verdict or its reasons have changed.

    Args:
        db: A connection with a transaction that the caller commits.
        coil_id: A coil that is in the store.
        person: The reviewer whose action caused this grading, if any.
        note: That reviewer's note.
    """
    grade = compute_grade(db, coil_id)
    query = "SELECT state, verdict, reasons FROM coils WHERE id = :id"
    previous = select_rows(db, query, {"id": coil_id}).fetchone()
    is_closed = previous["state"] == "closed"
    reasons_json = _serialize_reasons(grade)
    db.execute(
        """UPDATE coils SET verdict = :verdict, outlook = :outlook, reasons = :reasons,
            repeats = :repeats, length_m = :length_m, width_mm = :width_mm,
            inspected_share = :inspected_share,
            events = (SELECT count(*) FROM events WHERE coil_id = coils.id AND state != 'withdrawn')
        WHERE id = :id""",
        {
            "id": coil_id,
            "verdict": grade.verdict if is_closed else None,
            "outlook": None if is_closed else grade.verdict,
            "reasons": reasons_json,
            "repeats": _serialize_periodic_defects(grade),
            "length_m": grade.length_m,
            "width_mm": grade.width_mm,
            "inspected_share": grade.inspected_fraction,
        },
    )
    if is_closed and (previous["verdict"], previous["reasons"]) != (grade.verdict, reasons_json):
        db.execute(
            """INSERT INTO verdicts (coil_id, time, verdict, reasons, basis, person, note)
            SELECT id, :time, verdict, reasons, basis, :person, :note FROM coils WHERE id = :id""",
            {"id": coil_id, "time": get_current_timestamp(), "person": person, "note": note},
        )
        enqueue_coil(db, coil_id)
    return grade


def close_coil(db: sqlite3.Connection, coil_id: int) -> None:
    """Mark a coil as closed and store its verdict."""
    db.execute(
        "UPDATE coils SET state = 'closed', end_time = :end_time WHERE id = :id",
        {"id": coil_id, "end_time": get_current_timestamp()},
    )
    if context := get_grading_context(db, coil_id):
        _, next_references = _assess_stored_widths(db, coil_id, context)
        advance_edge_references(db, coil_id, next_references)
    regrade_coil(db, coil_id)


def get_latest_verdict(db: sqlite3.Connection) -> LatestVerdict | None:
    """Return the verdict of the newest closed named coil, or None if there is no such coil."""
    query = """SELECT (SELECT max(id) FROM verdicts WHERE coil_id = coils.id) AS verdict_id,
            name, verdict, length_m, inspected_share
        FROM coils INDEXED BY named_coils WHERE kind = 'named' AND state = 'closed'
        ORDER BY id DESC LIMIT 1"""
    row = select_rows(db, query, {}).fetchone()
    if row is None:
        return None
    return LatestVerdict(
        sequence_number=row["verdict_id"],
        coil_name=row["name"],
        verdict=row["verdict"],
        length_m=row["length_m"],
        inspected_fraction=row["inspected_share"],
    )


def _assess_stored_widths(
    db: sqlite3.Connection, coil_id: int, context: GradingContext, run_limit: int | None = None
) -> tuple[list[CameraCoverage], dict[str, EdgeReference]]:
    """Return a coil's coverage with its width findings, and the references for the next coil."""
    coverages, references = get_camera_coverage(db, coil_id), get_edge_references(db, coil_id)
    if context.version == 1:
        return coverages, references
    runs_by_camera = {
        coverage.camera: get_width_runs(db, coil_id, coverage.camera, run_limit)
        for coverage in coverages
    }
    return assess_width_coverage(context, coverages, runs_by_camera, references)


def _get_gaps_by_camera(db: sqlite3.Connection, coil_id: int) -> list[tuple[str, Gap]]:
    query = "SELECT camera, cause, detail, start_row, end_row FROM gaps WHERE coil_id = :coil_id"
    return [
        (camera, Gap(cause=cause, detail=detail, start_row=start_row, end_row=end_row))
        for camera, cause, detail, start_row, end_row in db.execute(query, {"coil_id": coil_id})
    ]


def _serialize_reasons(grade: CoilGrade) -> str:
    records: list[ReasonRecord] = [
        {"verdict": reason.verdict, "text": reason.text, "events": list(reason.event_ids)}
        for reason in grade.reasons
    ]
    return json.dumps(records)


def _serialize_periodic_defects(grade: CoilGrade) -> str:
    records: list[PeriodicDefectRecord] = [
        {
            "face": defect.face,
            "pitch_mm": defect.pitch_mm,
            "across_mm": defect.across_mm,
            "start_m": defect.start_m,
            "end_m": defect.end_m,
            "roll": defect.roll_name,
            "events": defect.event_ids,
        }
        for defect in grade.periodic_defects
    ]
    return json.dumps(records)
