"""Tracking of defects across the overlapping views of an area-scan camera.

The tracker keeps defects in registered coordinates: pixels that move with the steel, so that a
defect has the same box in every view. A view's `view_to_coil_offset` converts them to coil pixels.
"""

from edge.common.geometry import BoundingBox
from edge.common.types import GrayImage
from edge.domain.detections import Detections
from edge.strip.tracking.defect_merging import Defect, DefectPart, create_defects, merge_defects
from edge.strip.tracking.line_tracker import TrackerUpdate
from edge.strip.tracking.registration import ViewTexture, compute_view_texture, estimate_view_shift

_MAX_UNDETECTED_VIEWS = 30
"""A defect that stays in view undetected for this many views is assumed to have been removed."""


class AreaTracker:
    """Merges the detections of consecutive views, so that each defect is reported once.

    Attributes:
        view_top_row: The coil row at the top of the latest view.
        end_row: The greatest coil row that any view has reached, exclusive.
        missed_row_count: The number of rows that passed between the latest view and the one
            before it, or None if that is unknown.
    """

    def __init__(self) -> None:
        self.view_top_row = 0
        self.end_row = 0
        self.missed_row_count: int | None = None
        # The view is `abs(_travel_rows)` beyond `_origin_row`, since the strip may move up or down.
        self._origin_row = 0
        self._travel_rows = 0
        self._head_row = 0
        self._view_corner = (0, 0)
        self._previous_texture: ViewTexture | None = None
        self._open_defects: list[Defect] = []
        self._view_index = 0
        self._view_index_by_part: dict[DefectPart, int] = {}

    def start_coil(self, start_row: int) -> None:
        """Begin a coil at the end of the latest view, and number its rows from `start_row`.

        Call `close_defects` first.
        """
        row_shift = start_row - self.end_row
        self.view_top_row += row_shift
        self._origin_row += row_shift
        self.end_row = self._head_row = start_row

    def skip_rows(self, row_count: int) -> None:
        """Advance past lost rows. The next view is not registered against the previous one."""
        self.view_top_row = self.end_row = self._origin_row = self.end_row + row_count
        self._travel_rows = 0
        self._previous_texture = None

    def track_view(
        self, view: GrayImage, detections: Detections, travel_rows: int | None = None
    ) -> TrackerUpdate:
        """Register a view against the previous one, and merge its detections into the defects.

        Args:
            view: The camera frame.
            detections: Its detections, in the frame's pixel coordinates.
            travel_rows: The strip's travel since the previous view according to the PLC. It is
                used only if registration by texture fails.
        """
        row_count, column_count = view.shape
        closed_defects = []
        shift = self._register_view(view, travel_rows)
        if shift is None:
            closed_defects = self.close_defects().closed_defects
            shift = self._restart_registration(travel_rows)
        else:
            self.missed_row_count = 0
            self._travel_rows += shift[1]
        self.view_top_row = self._origin_row + abs(self._travel_rows)
        self.end_row = max(self.end_row, self.view_top_row + row_count)
        x0, y0 = self._view_corner[0] + shift[0], self._view_corner[1] + shift[1]
        self._view_corner = x0, y0
        self._view_index += 1

        view_to_coil_offset = -x0, self.view_top_row - y0
        # A detection whose center lies before the head belongs to the previous coil.
        center_rows = detections.xyxy[:, 1::2].mean(axis=1) + self.view_top_row
        coil_detections = detections[center_rows >= self._head_row]
        new_defects = create_defects(coil_detections.shift_by(x0, y0), view_to_coil_offset)
        view_box = x0, y0, x0 + column_count, y0 + row_count
        closed_defects += self._update_open_defects(new_defects, view_box)
        return TrackerUpdate(self._open_defects, closed_defects, view_to_coil_offset)

    def close_defects(self) -> TrackerUpdate:
        """Close all open defects."""
        closed_defects, self._open_defects = self._open_defects, []
        return TrackerUpdate([], closed_defects)

    def _register_view(self, view: GrayImage, travel_rows: int | None) -> tuple[int, int] | None:
        """Return the view's (dx, dy) from the previous view, or None if they do not overlap."""
        previous_texture = self._previous_texture
        texture = self._previous_texture = compute_view_texture(view)
        if previous_texture is None:
            return None
        shift = estimate_view_shift(previous_texture, texture)
        if shift is None and travel_rows is not None and travel_rows < len(view):
            return 0, max(0, travel_rows)
        return shift

    def _restart_registration(self, travel_rows: int | None) -> tuple[int, int]:
        """Position a view after all previous ones, and return its (dx, dy) from the last."""
        self.missed_row_count = None
        if travel_rows is not None:
            self.missed_row_count = max(0, self.view_top_row + travel_rows - self.end_row)
        self._origin_row = self.end_row + (self.missed_row_count or 0)
        self._travel_rows = 0
        return 0, self._origin_row - self.view_top_row

    def _update_open_defects(
        self, new_defects: list[Defect], view_box: BoundingBox
    ) -> list[Defect]:
        """Merge in the current view's defects, and return the defects that have ended."""
        self._view_index_by_part |= {defect.parts[0]: self._view_index for defect in new_defects}
        open_defects, closed_defects = [], []
        for defect in merge_defects(self._open_defects + new_defects):
            if parts := self._select_active_parts(defect, view_box):
                open_defects.append(defect._replace(parts=parts))
            else:
                closed_defects.append(defect)
        self._open_defects = open_defects
        self._view_index_by_part = {
            part: self._view_index_by_part[part] for defect in open_defects for part in defect.parts
        }
        return closed_defects

    def _select_active_parts(self, defect: Defect, view_box: BoundingBox) -> tuple[DefectPart, ...]:
        """Return the parts that are in view and recently detected, without older duplicates."""
        view_x0, view_y0, view_x1, view_y1 = view_box
        active_parts: list[DefectPart] = []
        for part in sorted(defect.parts, key=self._view_index_by_part.__getitem__, reverse=True):
            x0, y0, x1, y1 = part.box
            is_in_view = x0 < view_x1 and x1 > view_x0 and y0 < view_y1 and y1 > view_y0
            age_views = self._view_index - self._view_index_by_part[part]
            is_duplicate = age_views > 0 and any(
                _contains_center(newer_part.box, part.box) for newer_part in active_parts
            )
            if is_in_view and age_views < _MAX_UNDETECTED_VIEWS and not is_duplicate:
                active_parts.append(part)
        return tuple(active_parts)


def _contains_center(outer_box: BoundingBox, inner_box: BoundingBox) -> bool:
    x0, y0, x1, y1 = outer_box
    center_x, center_y = (inner_box[0] + inner_box[2]) / 2, (inner_box[1] + inner_box[3]) / 2
    return x0 <= center_x <= x1 and y0 <= center_y <= y1
