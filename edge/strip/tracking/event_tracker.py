"""Assignment of a stable event ID and a crop to each defect, while it grows or merges."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from edge.common.geometry import BoundingBox, compute_iou, pad_box
from edge.common.types import GrayImage
from edge.strip.imaging.row_buffer import RowBuffer
from edge.strip.position.calibration import CoilRegion
from edge.strip.tracking.defect_merging import Defect
from edge.strip.tracking.line_tracker import TrackerUpdate

CROP_MARGIN_PX = 64
TRAINING_MARGIN_PX = 128
"""Crops with this margin train about 3 mAP50 better, but take twice the time and disk space."""
_MAX_DEFECTS_FOR_TRAINING_MARGIN = 4
"""A tracker update with more defects than this gets crops with the narrower margin."""
MAX_FOCUS_SIZE_PX = 512

EventState = Literal["open", "closed", "withdrawn"]


class EventUpdate(NamedTuple):
    """The current state of one event. All boxes are in coil pixels.

    Attributes:
        id: The event's ID.
        state: `open` while the defect may still change, and then `closed` or `withdrawn`.
        class_id: The index of the defect's class.
        score: The highest score among the defect's detections.
        box_px: The box that encloses the whole defect.
        focus_px: The box on which the crop is centered: the whole defect if neither side exceeds
            `MAX_FOCUS_SIZE_PX`, or else its highest-scoring part.
        crop_px: The box that the crop covers.
        crop: The crop's pixels, or None if the previous crop is still valid.
        area_px: The segmented area of an extended defect, or 0.
    """

    id: int
    state: EventState
    class_id: int
    score: float
    box_px: BoundingBox
    focus_px: BoundingBox
    crop_px: BoundingBox
    crop: GrayImage | None
    area_px: int = 0


class Event(NamedTuple):
    """An `EventUpdate` with everything else that is stored: its origin and physical position."""

    id: int
    coil_id: int
    camera: str
    face: str
    model: str
    model_digest: str
    class_name: str
    state: EventState
    score: float
    box_px: BoundingBox
    focus_px: BoundingBox
    crop_px: BoundingBox
    region: CoilRegion
    crop: GrayImage | None


class EventTracker:
    """Matches one camera's defects to its open events."""

    def __init__(self, event_ids: Iterator[int]) -> None:
        self._event_ids = event_ids
        self._open_defects: list[Defect] = []
        self._open_events: list[EventUpdate] = []

    def update_events(
        self, tracker_update: TrackerUpdate, row_buffer: RowBuffer
    ) -> list[EventUpdate]:
        """Return the events that are new or have changed since the previous call.

        An open event that matches no defect is withdrawn: it has merged into another defect, or
        its tentative detection disappeared once the following rows arrived.

        Args:
            tracker_update: The current defects.
            row_buffer: The latest rows, from which crops are extracted.
        """
        defects = tracker_update.closed_defects + tracker_update.open_defects
        is_sparse = len(defects) <= _MAX_DEFECTS_FOR_TRAINING_MARGIN
        margin_px = TRAINING_MARGIN_PX if is_sparse else CROP_MARGIN_PX
        matches = _match_defects(defects, self._open_defects)
        previous_events = self._open_events
        self._open_defects, self._open_events = [], []

        matched_indices = set(matches.values())
        updates = [
            event._replace(state="withdrawn")
            for index, event in enumerate(previous_events)
            if index not in matched_indices
        ]
        for index, defect in enumerate(defects):
            previous_event = previous_events[matches[index]] if index in matches else None
            is_open = index >= len(tracker_update.closed_defects)
            is_aligned = defect.view_to_coil_offset == tracker_update.view_to_coil_offset
            focus_box, crop_box, crop = _select_crop(
                defect, previous_event, row_buffer, margin_px, is_aligned
            )
            update = EventUpdate(
                id=previous_event.id if previous_event else next(self._event_ids),
                state="open" if is_open else "closed",
                class_id=defect.class_id,
                score=defect.score,
                box_px=_to_coil_pixels(defect.box, defect.view_to_coil_offset),
                focus_px=focus_box,
                crop_px=crop_box,
                crop=crop,
                area_px=defect.area_px,
            )
            if crop is not None or update != previous_event:
                updates.append(update)
            if is_open:
                self._open_defects.append(defect)
                self._open_events.append(update._replace(crop=None))
        return updates


def _select_crop(
    defect: Defect,
    previous_event: EventUpdate | None,
    row_buffer: RowBuffer,
    margin_px: int,
    is_aligned: bool,
) -> tuple[BoundingBox, BoundingBox, GrayImage | None]:
    """Return the focus box, the crop box and, if they improve on the previous crop, the pixels.

    `is_aligned` says whether the defect has the same offset to coil pixels as the buffered rows.
    """
    x0, y0, x1, y1 = defect.box
    offset = defect.view_to_coil_offset
    # Only in line mode does the buffer hold the pixels of all of a defect's parts together.
    fits_in_crop = offset is None and max(x1 - x0, y1 - y0) <= MAX_FOCUS_SIZE_PX
    focus_box = _to_coil_pixels(defect.box if fits_in_crop else defect.best_box, offset)
    _, top_row, _, end_row = row_buffer.bounds
    if not (is_aligned and top_row <= focus_box[1] < end_row):
        if previous_event:
            return previous_event.focus_px, previous_event.crop_px, None
        # A long defect has split from another, and its best part has already left the buffer.
        focus_box = row_buffer.clip_box((x0, top_row, x1, top_row + MAX_FOCUS_SIZE_PX))
    crop_box = row_buffer.clip_box(pad_box(focus_box, margin_px))
    if previous_event and focus_box == previous_event.focus_px:
        _, previous_top_row, _, previous_end_row = previous_event.crop_px
        has_new_rows = crop_box[1] == previous_top_row and crop_box[3] > previous_end_row
        if not has_new_rows:
            return focus_box, previous_event.crop_px, None
    return focus_box, crop_box, row_buffer.extract_crop(crop_box)


def _to_coil_pixels(box: BoundingBox, offset: tuple[int, int] | None) -> BoundingBox:
    dx, dy = offset or (0, 0)
    return max(0, box[0] + dx), max(0, box[1] + dy), box[2] + dx, box[3] + dy


def _match_defects(defects: list[Defect], previous_defects: list[Defect]) -> dict[int, int]:
    """Match defects of the same class one-to-one, greedily by IoU.

    Returns:
        A mapping from indices into `defects` to indices into `previous_defects`.
    """
    if not defects or not previous_defects:
        return {}
    boxes = np.array([defect.box for defect in defects], np.float64)
    previous_boxes = np.array([defect.box for defect in previous_defects], np.float64)
    class_ids = np.array([defect.class_id for defect in defects])
    previous_class_ids = np.array([defect.class_id for defect in previous_defects])
    ious = compute_iou(boxes, previous_boxes)
    is_candidate = (ious > 0) & (class_ids[:, None] == previous_class_ids)
    ranking = np.argsort(-ious[is_candidate], kind="stable")
    matches: dict[int, int] = {}
    matched_previous_indices = set()
    for index, previous_index in np.argwhere(is_candidate)[ranking].tolist():
        if index not in matches and previous_index not in matched_previous_indices:
            matches[index] = previous_index
            matched_previous_indices.add(previous_index)
    return matches
