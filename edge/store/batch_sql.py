"""The SQL statements that write a batch, within the caller's transaction."""

import itertools
import sqlite3
from collections.abc import Collection, Iterable

import cv2

from edge.common.errors import escape_unprintable
from edge.common.timestamps import get_current_timestamp
from edge.domain.camera_coverage import CameraCoverage
from edge.store.outbox import enqueue_events
from edge.store.schema import get_crop_path
from edge.store.sql import BulkStatement
from edge.store.verdicts import close_coil
from edge.store.widths import save_width_runs
from edge.store.write_batch import CoilUpdate, GapUpdate, JournalEntry, PendingEvent, WriteBatch
from edge.strip.imaging.thumbnails import Thumbnail

_THUMBNAIL_JPEG_QUALITY = 70

_UPSERT_COIL = """
    INSERT INTO coils (id, name, kind, product, basis, head_count_m, time, state, verdict, pass)
    VALUES (:id, :name, :kind, :product, :basis, :head_count_m, :time, 'open', NULL,
        (SELECT coalesce(max(pass), 0) + 1 FROM coils WHERE name = :name))
    ON CONFLICT (id) DO UPDATE SET product = :product, basis = :basis, head_count_m = :head_count_m,
        end_time = CASE WHEN :has_ended THEN coalesce(end_time, :time) END
"""
_REPLACE_COVERAGE = """
    REPLACE INTO tracks (coil_id, camera, face, mm_per_px, row_pitch_mm, end_row, inspected_rows,
        idle_rows, width_px, near_edge_mm, far_edge_mm, drive_side, tail_row)
    VALUES (:coil_id, :camera, :face, :mm_per_px, :row_pitch_mm, :end_row, :inspected_rows,
        :idle_rows, :width_px, :near_edge_mm, :far_edge_mm, :drive_side, :tail_row)
"""
_UPSERT_EVENT_SQL = """
    INSERT INTO events (id, coil_id, camera, face, model, model_digest, class, time, state, score,
        x0, y0, x1, y1, start_m, end_m, left_mm, right_mm, area_mm2,
        focus_x0, focus_y0, focus_x1, focus_y1, crop_x0, crop_y0, crop_x1, crop_y1, crop)
    VALUES (:id, :coil_id, :camera, :face, :model, :model_digest, :class, :time, :state, :score,
        :x0, :y0, :x1, :y1, :start_m, :end_m, :left_mm, :right_mm, :area_mm2,
        :focus_x0, :focus_y0, :focus_x1, :focus_y1, :crop_x0, :crop_y0, :crop_x1, :crop_y1, :crop)
    ON CONFLICT (id) DO UPDATE SET state = :state, score = :score,
        x0 = :x0, y0 = :y0, x1 = :x1, y1 = :y1, start_m = :start_m, end_m = :end_m,
        left_mm = :left_mm, right_mm = :right_mm, area_mm2 = :area_mm2
"""
_UPSERT_EVENT = BulkStatement(_UPSERT_EVENT_SQL)
"""Keeps the stored crop and its boxes when it updates an event."""
_UPSERT_EVENT_WITH_CROP = BulkStatement(f"""{_UPSERT_EVENT_SQL},
        focus_x0 = :focus_x0, focus_y0 = :focus_y0, focus_x1 = :focus_x1, focus_y1 = :focus_y1,
        crop_x0 = :crop_x0, crop_y0 = :crop_y0, crop_x1 = :crop_x1, crop_y1 = :crop_y1, crop = :crop
""")
_UPSERT_GAP = """
    INSERT INTO gaps (id, coil_id, camera, time, cause, detail, start_row, end_row)
    VALUES (:id, :coil_id, :camera, :time, :cause, :detail, :start_row, :end_row)
    ON CONFLICT (id) DO UPDATE SET end_row = :end_row
"""
_INSERT_THUMBNAIL = """
    INSERT INTO tiles (coil_id, camera, start_row, end_row, width_px, drive_edge_px, jpeg)
    VALUES (:coil_id, :camera, :start_row, :end_row, :width_px, :drive_edge_px, :jpeg)
"""
_INSERT_JOURNAL_ENTRY = """
    INSERT INTO journal (time, action, person, detail) VALUES (:time, :action, :person, :detail)
"""


def save_batch(
    db: sqlite3.Connection, batch: WriteBatch, published_open_event_ids: Collection[int]
) -> None:
    """Write a batch's rows and outbox messages, and grade the coils that it ends.

    Args:
        db: A connection with a transaction that the caller commits.
        batch: The records to write. Its crops must already be on disk.
        published_open_event_ids: Open events that have been published. An event is published when
            it opens and when it ends, but not each time that it grows.
    """
    for coil in batch.coils.values():
        _save_coil(db, coil)
    for (coil_id, _), coverage in batch.camera_coverage.items():
        _save_coverage(db, coil_id, coverage)
    save_width_runs(db, batch.width_runs)
    _save_events(db, batch.events.values())
    for gap_id, gap_update in batch.gaps.items():
        _save_gap(db, gap_id, gap_update)
    for coil_id, camera, thumbnail in batch.thumbnails:
        _save_thumbnail(db, coil_id, camera, thumbnail)
    for entry in batch.journal_entries:
        _save_journal_entry(db, entry)

    event_ids_to_publish = [
        event.id
        for event in batch.get_events()
        if event.state != "open" or event.id not in published_open_event_ids
    ]
    enqueue_events(db, event_ids_to_publish)
    for coil_id in batch.ended_coil_ids:
        close_coil(db, coil_id)


def _save_coil(db: sqlite3.Connection, coil: CoilUpdate) -> None:
    db.execute(
        _UPSERT_COIL,
        {
            "id": coil.id,
            "name": coil.name,
            "kind": coil.kind,
            "product": coil.grading_context.product,
            "basis": coil.grading_context.model_dump_json(by_alias=True),
            "head_count_m": coil.head_count_m,
            "time": get_current_timestamp(),
            "has_ended": coil.has_ended,
        },
    )


def _save_coverage(db: sqlite3.Connection, coil_id: int, coverage: CameraCoverage) -> None:
    db.execute(
        _REPLACE_COVERAGE,
        {
            "coil_id": coil_id,
            "camera": coverage.camera,
            "face": coverage.face,
            "mm_per_px": coverage.mm_per_px,
            "row_pitch_mm": coverage.row_pitch_mm,
            "end_row": coverage.end_row,
            "inspected_rows": coverage.inspected_rows,
            "idle_rows": coverage.idle_rows,
            "width_px": coverage.width_px,
            "near_edge_mm": coverage.near_edge_mm,
            "far_edge_mm": coverage.far_edge_mm,
            "drive_side": coverage.drive_side,
            "tail_row": coverage.tail_row,
        },
    )


def _save_events(db: sqlite3.Connection, updates: Iterable[PendingEvent]) -> None:
    # One `executemany` for each run of the same statement costs less than one call for each event.
    for has_crop, group in itertools.groupby(updates, lambda update: update.event.crop is not None):
        statement = _UPSERT_EVENT_WITH_CROP if has_crop else _UPSERT_EVENT
        statement.execute_many(db, map(_build_event_parameters, group))


def _build_event_parameters(update: PendingEvent) -> dict[str, object]:
    event = update.event
    region = event.region
    x0, y0, x1, y1 = event.box_px
    focus_x0, focus_y0, focus_x1, focus_y1 = event.focus_px
    crop_x0, crop_y0, crop_x1, crop_y1 = event.crop_px
    return {
        "id": event.id,
        "coil_id": event.coil_id,
        "camera": event.camera,
        "face": event.face,
        "model": event.model,
        "model_digest": event.model_digest,
        "class": event.class_name,
        "time": update.first_seen_time,
        "state": event.state,
        "score": event.score,
        "x0": x0,
        "y0": y0,
        "x1": x1,
        "y1": y1,
        "start_m": region.start_m,
        "end_m": region.end_m,
        "left_mm": region.left_mm,
        "right_mm": region.right_mm,
        "area_mm2": region.area_mm2,
        "focus_x0": focus_x0,
        "focus_y0": focus_y0,
        "focus_x1": focus_x1,
        "focus_y1": focus_y1,
        "crop_x0": crop_x0,
        "crop_y0": crop_y0,
        "crop_x1": crop_x1,
        "crop_y1": crop_y1,
        "crop": None if event.crop is None else get_crop_path(event.id),
    }


def _save_gap(db: sqlite3.Connection, gap_id: int, update: GapUpdate) -> None:
    db.execute(
        _UPSERT_GAP,
        {
            "id": gap_id,
            "coil_id": update.coil_id,
            "camera": update.camera,
            "time": update.time,
            "cause": update.gap.cause,
            "detail": escape_unprintable(update.gap.detail),
            "start_row": update.gap.start_row,
            "end_row": update.gap.end_row,
        },
    )


def _save_thumbnail(
    db: sqlite3.Connection, coil_id: int, camera: str, thumbnail: Thumbnail
) -> None:
    jpeg_options = [cv2.IMWRITE_JPEG_QUALITY, _THUMBNAIL_JPEG_QUALITY]
    _, jpeg = cv2.imencode(".jpg", thumbnail.pixels, jpeg_options)
    db.execute(
        _INSERT_THUMBNAIL,
        {
            "coil_id": coil_id,
            "camera": camera,
            "start_row": thumbnail.start_row,
            "end_row": thumbnail.end_row,
            "width_px": thumbnail.width_px,
            "drive_edge_px": thumbnail.drive_edge_px,
            "jpeg": jpeg.tobytes(),
        },
    )


def _save_journal_entry(db: sqlite3.Connection, entry: JournalEntry) -> None:
    db.execute(
        _INSERT_JOURNAL_ENTRY,
        {"time": entry.time, "action": entry.action, "person": entry.actor, "detail": entry.detail},
    )
