"""Reviews of events by people. Each function that writes is one task for the store's writer.

Every review action stores the previous and new values of the event columns that it sets, so that
it can be undone.
"""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from edge.common.errors import UserError
from edge.common.geometry import BoundingBox
from edge.common.timestamps import get_current_timestamp
from edge.store.batch_sql import save_batch
from edge.store.outbox import enqueue_events
from edge.store.reader import get_events_by_id
from edge.store.records import EventRecord, ReviewRecord, ReviewResult, VerdictChange
from edge.store.search import get_coil_name
from edge.store.sql import select_rows, select_value
from edge.store.verdicts import compute_grade, get_camera_coverage, regrade_coil
from edge.store.write_batch import WriteBatch
from edge.strip.position.box_correction import apply_box_correction, apply_region_correction
from edge.strip.position.calibration import CoilRegion
from edge.strip.tracking.event_tracker import Event

Review = Literal["confirmed", "accepted", "dismissed"]
ColumnValues = dict[str, Any]
"""Values by column name of the `events` table."""

MAX_COILS_PER_ACTION = 200
_VERDICT_SEVERITY = {"hold": 1, "reject": 2}
"""Other verdicts have severity 0. A review that lowers the severity needs a note."""


class NoteRequiredError(UserError):
    """The action was refused, and will be accepted if it is repeated with a note."""


class Author(NamedTuple):
    """The person who takes a review action, with their note."""

    person: str
    note: str | None = None


def review_events(
    db: sqlite3.Connection,
    event_ids: Sequence[int],
    author: Author,
    review: Review,
    class_name: str | None = None,
    box_px: BoundingBox | None = None,
) -> ReviewResult:
    """Review events, optionally correct their class or bounding box, and regrade their coils.

    Args:
        db: The writer's connection.
        event_ids: Closed events.
        author: The reviewer.
        review: The reviewer's decision.
        class_name: The corrected class.
        box_px: The corrected box, in camera columns and coil rows, inside the event's crop.

    Raises:
        UserError: An event is missing, withdrawn or still open, or `box_px` is outside its crop.
        NoteRequiredError: The action would lift a hold or a rejection, and has no note.
    """
    events = get_events_by_id(db, event_ids)
    existing_ids = {event["id"] for event in events if event["state"] != "withdrawn"}
    if missing_ids := set(event_ids) - existing_ids:
        raise UserError(f"there is no defect {min(missing_ids)}: it was withdrawn or deleted")
    changes = {}
    for event in events:
        if event["state"] == "open":
            # A small dismissed defect could otherwise grow into a long scratch without an alarm.
            raise UserError(
                f"defect {event['id']} may still grow: review it after it has passed the camera"
            )
        new_values = _build_review_values(review, author)
        if class_name:
            new_values |= {"class": class_name, "model_class": event["model_class"] or ""}
        if box_px:
            new_values |= _build_box_correction_values(db, event, box_px)
        changes[event["id"]] = new_values
    return _apply_action(db, changes, author)


def add_missed_event(db: sqlite3.Connection, event: Event, author: Author) -> ReviewResult:
    """Add a defect that the model missed. The caller must save its crop before the commit."""
    if get_coil_name(db, event.coil_id) is None:
        raise UserError("cannot add the defect: this part of the strip belongs to no stored coil")
    # Saved as open and already published, the event produces no message until the action below.
    batch = WriteBatch()
    batch.add_events([event._replace(state="open")])
    save_batch(db, batch, published_open_event_ids={event.id})
    # The event starts as withdrawn, so that undoing the action withdraws it again.
    _update_event(db, event.id, {"state": "withdrawn", "model_class": "", "model_box": "[]"})
    new_values = _build_review_values("confirmed", author) | {"state": "closed"}
    return _apply_action(db, {event.id: new_values}, author)


def undo_review(db: sqlite3.Connection, action_id: int, author: Author) -> ReviewResult:
    """Restore the events of an action to their previous values, as a new action.

    Raises:
        UserError: There is no such action, or a later action has changed one of its events.
        NoteRequiredError: The undo would lift a hold or a rejection, and has no note.
    """
    query = "SELECT event_id, before, after FROM reviews WHERE action = :action_id"
    rows = select_rows(db, query, {"action_id": action_id}).fetchall()
    if not rows:
        raise UserError(f"there is no review {action_id} to undo")
    for row in rows:
        expected_values = json.loads(row["after"])
        if _get_event_values(db, row["event_id"], expected_values) != expected_values:
            raise UserError(
                f"defect {row['event_id']} has been reviewed again since review {action_id}, "
                "so nothing was undone"
            )
    changes = {row["event_id"]: json.loads(row["before"]) for row in rows}
    return _apply_action(db, changes, author, undone_action_id=action_id)


def get_review_history(db: sqlite3.Connection, event_id: int) -> list[ReviewRecord]:
    """Return the actions on an event, oldest first."""
    query = """SELECT action, time, person, note, undoes, after FROM reviews
        WHERE event_id = :event_id ORDER BY id"""
    history: list[ReviewRecord] = []
    for row in select_rows(db, query, {"event_id": event_id}):
        new_values = json.loads(row["after"])
        history.append(
            {
                "action": row["action"],
                "time": row["time"],
                "person": row["person"],
                "note": row["note"],
                "undoes": row["undoes"],
                "review": new_values["review"],
                "class": new_values.get("class"),
                "mended": "x0" in new_values,
            }
        )
    return history


def set_coil_locked(db: sqlite3.Connection, coil_id: int, is_locked: bool) -> str | None:
    """Lock or unlock a coil against retention. Return its name, or None if it is not stored."""
    db.execute(
        "UPDATE coils SET locked = :locked WHERE id = :id", {"id": coil_id, "locked": is_locked}
    )
    return get_coil_name(db, coil_id)


def _build_review_values(review: Review, author: Author) -> ColumnValues:
    return {
        "review": review,
        "reviewed_by": author.person,
        "reviewed_time": get_current_timestamp(),
    }


def _build_box_correction_values(
    db: sqlite3.Connection, event: EventRecord, drawn_box: BoundingBox
) -> ColumnValues:
    crop_x0, crop_y0, crop_x1, crop_y1 = event["crop_px"]
    focus_x0, focus_y0, focus_x1, focus_y1 = drawn_box
    if not (
        crop_x0 <= focus_x0 < focus_x1 <= crop_x1 and crop_y0 <= focus_y0 < focus_y1 <= crop_y1
    ):
        raise UserError(
            f"box_px {list(drawn_box)} must lie within the defect's crop, {list(event['crop_px'])}"
        )
    corrected_box = apply_box_correction(event["box_px"], event["crop_px"], drawn_box)
    region = CoilRegion(
        start_m=event["start_m"],
        end_m=event["end_m"],
        left_mm=event["left_mm"],
        right_mm=event["right_mm"],
        area_mm2=event["area_mm2"],
    )
    for coverage in get_camera_coverage(db, event["coil_id"]):
        if coverage.camera == event["camera"]:
            region = apply_region_correction(region, event["box_px"], corrected_box, coverage)
    x0, y0, x1, y1 = corrected_box
    return {
        "x0": x0,
        "y0": y0,
        "x1": x1,
        "y1": y1,
        "focus_x0": focus_x0,
        "focus_y0": focus_y0,
        "focus_x1": focus_x1,
        "focus_y1": focus_y1,
        "start_m": region.start_m,
        "end_m": region.end_m,
        "left_mm": region.left_mm,
        "right_mm": region.right_mm,
        "area_mm2": region.area_mm2,
        "model_box": json.dumps(event["model_box_px"] or []),
    }


def _get_event_values(
    db: sqlite3.Connection, event_id: int, column_names: Iterable[str]
) -> ColumnValues:
    query = f"SELECT {', '.join(column_names)} FROM events WHERE id = :id"
    return dict(select_rows(db, query, {"id": event_id}).fetchone())


def _update_event(db: sqlite3.Connection, event_id: int, values: ColumnValues) -> None:
    assignments = ", ".join(f"{name} = :{name}" for name in values)
    db.execute(f"UPDATE events SET {assignments} WHERE id = :id", {**values, "id": event_id})


def _apply_action(
    db: sqlite3.Connection,
    changes: Mapping[int, ColumnValues],
    author: Author,
    undone_action_id: int | None = None,
) -> ReviewResult:
    """Update events, record their previous values, and regrade the affected coils."""
    previous_values = {
        event_id: _get_event_values(db, event_id, new_values)
        for event_id, new_values in changes.items()
    }
    regraded_event_ids = [
        event_id
        for event_id, new_values in changes.items()
        if _get_grading_inputs(previous_values[event_id]) != _get_grading_inputs(new_values)
    ]
    coils = _get_current_verdicts(db, regraded_event_ids)

    action_id = select_value(
        db, "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'reviews'"
    )
    for event_id, new_values in changes.items():
        _update_event(db, event_id, new_values)
        db.execute(
            """INSERT INTO reviews (event_id, action, time, person, note, before, after, undoes)
            VALUES (:event_id, :action, :time, :person, :note, :before, :after, :undoes)""",
            {
                "event_id": event_id,
                "action": action_id,
                "time": get_current_timestamp(),
                "person": author.person,
                "note": author.note,
                "before": json.dumps(previous_values[event_id]),
                "after": json.dumps(new_values),
                "undoes": undone_action_id,
            },
        )
    enqueue_events(db, list(changes))
    verdict_changes = [_regrade_after_review(db, coil, author) for coil in coils]
    return {"action": action_id, "events": list(changes), "coils": verdict_changes}


def _get_grading_inputs(values: ColumnValues) -> list[object]:
    """Return the values that a rule can depend on. Confirming a defect changes none of them."""
    is_excluded = values["review"] in ("accepted", "dismissed")
    return [is_excluded, *(values.get(name) for name in ("class", "state", "x0", "y0", "x1", "y1"))]


class _GradedCoil(NamedTuple):
    id: int
    name: str
    verdict: str


def _get_current_verdicts(db: sqlite3.Connection, event_ids: Sequence[int]) -> list[_GradedCoil]:
    """Return the coils of events, each with its verdict or, if it is open, its current grade."""
    query = """SELECT id, name, verdict FROM coils WHERE id IN (
        SELECT coil_id FROM events WHERE id IN (SELECT value FROM json_each(:event_ids)))"""
    rows = db.execute(query, {"event_ids": json.dumps(event_ids)}).fetchall()
    if len(rows) > MAX_COILS_PER_ACTION:
        raise UserError(
            f"this action would regrade {len(rows)} coils, and the limit is "
            f"{MAX_COILS_PER_ACTION}: select fewer defects"
        )
    return [
        _GradedCoil(coil_id, name, verdict or compute_grade(db, coil_id).verdict)
        for coil_id, name, verdict in rows
    ]


def _regrade_after_review(
    db: sqlite3.Connection, coil: _GradedCoil, author: Author
) -> VerdictChange:
    verdict = regrade_coil(db, coil.id, author.person, author.note).verdict
    is_less_severe = _VERDICT_SEVERITY.get(verdict, 0) < _VERDICT_SEVERITY.get(coil.verdict, 0)
    if is_less_severe and not author.note:
        raise NoteRequiredError(
            f"this would change coil {coil.name} from {coil.verdict} to {verdict}: "
            "give the reason as a note"
        )
    return {"id": coil.id, "coil": coil.name, "was": coil.verdict, "verdict": verdict}
