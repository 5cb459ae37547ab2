"""The queries that build a training dataset. Boxes are in camera columns and coil rows."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from edge.common.geometry import BoundingBox
from edge.store.sql import select_rows

_SELECT_REVIEWED_EVENTS = """
    SELECT events.id AS id, class, review, coil_id, coils.name AS coil_name, camera, crop,
        x0, y0, x1, y1, focus_x0, focus_y0, focus_x1, focus_y1, crop_x0, crop_y0, crop_x1, crop_y1,
        NOT thinned AND NOT EXISTS (
            SELECT 1 FROM gaps WHERE gaps.coil_id = events.coil_id AND gaps.camera = events.camera
            AND cause = 'flood' AND start_row < crop_y1 AND gaps.end_row > crop_y0
        ) AS has_all_neighbors
    FROM events CROSS JOIN coils ON coils.id = coil_id
    WHERE review IS NOT NULL AND events.state != 'withdrawn'
        AND (:product IS NULL OR product = :product)
    ORDER BY coil_id, camera, events.id
"""


class EventBox(NamedTuple):
    """The class, review state and bounding box of an event."""

    id: int
    class_name: str
    review: str | None
    is_withdrawn: bool
    box_px: BoundingBox


@dataclass(frozen=True, kw_only=True)
class ReviewedEvent:
    """An event that has a review.

    Attributes:
        crop_path: Relative to the data directory, or None if the crop has been deleted.
        has_all_neighbors: Whether every detection in the crop is in the store. It is False if
            retention deleted events of the coil, or if detections were dropped in a flood.
    """

    id: int
    class_name: str
    review: str
    coil_id: int
    coil_name: str
    camera: str
    crop_path: str | None
    box_px: BoundingBox
    focus_px: BoundingBox
    crop_px: BoundingBox
    has_all_neighbors: bool


def iterate_reviewed_events(db: sqlite3.Connection, product: str | None) -> Iterator[ReviewedEvent]:
    """Yield the reviewed events of one product or of all, grouped by coil and camera."""
    for row in select_rows(db, _SELECT_REVIEWED_EVENTS, {"product": product}):
        yield ReviewedEvent(
            id=row["id"],
            class_name=row["class"],
            review=row["review"],
            coil_id=row["coil_id"],
            coil_name=row["coil_name"],
            camera=row["camera"],
            crop_path=row["crop"],
            box_px=(row["x0"], row["y0"], row["x1"], row["y1"]),
            focus_px=(row["focus_x0"], row["focus_y0"], row["focus_x1"], row["focus_y1"]),
            crop_px=(row["crop_x0"], row["crop_y0"], row["crop_x1"], row["crop_y1"]),
            has_all_neighbors=bool(row["has_all_neighbors"]),
        )


def get_pixel_size_mm(
    db: sqlite3.Connection, coil_id: int, camera: str
) -> tuple[float, float] | None:
    """Return the pixel size (across, along) of one camera's records of a coil, if it is known."""
    row = db.execute(
        """SELECT mm_per_px, row_pitch_mm FROM tracks
        WHERE coil_id = :coil_id AND camera = :camera""",
        {"coil_id": coil_id, "camera": camera},
    ).fetchone()
    return (row[0], row[1]) if row and all(row) else None


def get_event_boxes(db: sqlite3.Connection, coil_id: int, camera: str) -> list[EventBox]:
    """Return all events of one camera on one coil, including withdrawn ones."""
    rows = db.execute(
        """SELECT id, class, review, state, x0, y0, x1, y1 FROM events
        WHERE coil_id = :coil_id AND camera = :camera""",
        {"coil_id": coil_id, "camera": camera},
    )
    return [
        EventBox(
            id=event_id,
            class_name=class_name,
            review=review,
            is_withdrawn=state == "withdrawn",
            box_px=(x0, y0, x1, y1),
        )
        for event_id, class_name, review, state, x0, y0, x1, y1 in rows
    ]
