"""Converting a camera's tracked defects into events with positions on the coil."""

import math

import numpy as np

from edge.config import CameraConfig
from edge.domain.strip_edges import EDGE_BLOCK_ROWS, StripEdges
from edge.inspection.result import InspectionResult
from edge.strip.position.calibration import CameraCalibration, find_drive_edge_px, to_coil_region
from edge.strip.tracking.event_tracker import Event, EventUpdate

_EDGE_CONTEXT_ROWS = 4 * EDGE_BLOCK_ROWS
"""The strip edge is measured this far beyond a defect's ends, so that a notch does not move it."""


class EventBuilder:
    """Measures positions from the strip's drive-side edge, which it follows across results."""

    def __init__(self, camera: CameraConfig, calibration: CameraCalibration) -> None:
        self._camera = camera
        self._calibration = calibration
        self._recent_edges: list[StripEdges] = []
        # By event id, the column of the drive-side edge beside each open event.
        self._drive_edges_px: dict[int, float] = {}

    def update_strip_edges(self, result: InspectionResult) -> None:
        """Keep the edges of `result` and, in line mode, those of the band before it."""
        earlier_edges = []
        if result.view_annotations is None:
            top_row = result.strip_edges.top_row
            earlier_edges = [edges for edges in self._recent_edges if edges.top_row < top_row]
        self._recent_edges = [*earlier_edges[-1:], result.strip_edges]

    def measure_edges_px(self, start_row: int, end_row: int) -> tuple[float, float]:
        """Return the median columns of the left and right strip edge over these coil rows.

        An edge that is not in view is infinite.
        """
        strip_edges = next(
            (edges for edges in reversed(self._recent_edges) if edges.top_row <= start_row),
            self._recent_edges[0],
        )
        rows = np.array([start_row, max(start_row, end_row - 1)])
        first_block, last_block = strip_edges.get_block_indices(rows).tolist()
        blocks = slice(first_block, last_block + 1)
        return (
            _compute_finite_median(strip_edges.left[blocks].tolist(), default=-math.inf),
            _compute_finite_median(strip_edges.right[blocks].tolist(), default=math.inf),
        )

    def convert_column_to_mm(self, column_px: float, width_px: int) -> float | None:
        """Return a column's distance from the line's drive side, or None if it is unknown."""
        mm_per_px = self._calibration.mm_per_px
        if not (mm_per_px and math.isfinite(column_px)):
            return None
        from_border_px = column_px if self._camera.drive_side == "left" else width_px - column_px
        return round(self._camera.offset_mm + from_border_px * mm_per_px, 1)

    def build_event(self, coil_id: int, update: EventUpdate, result: InspectionResult) -> Event:
        drive_edge_px = self._get_drive_edge_px(update, width_px=result.row_buffer.bounds[2])
        model = result.detector.model_info
        return Event(
            id=update.id,
            coil_id=coil_id,
            camera=self._camera.name,
            face=self._camera.face,
            model=model.name,
            model_digest=model.digest,
            class_name=result.detector.classes[update.class_id],
            state=update.state,
            score=round(update.score, 4),
            box_px=update.box_px,
            focus_px=update.focus_px,
            crop_px=update.crop_px,
            region=to_coil_region(
                update.box_px, update.area_px, self._calibration, self._camera, drive_edge_px
            ),
            crop=update.crop,
        )

    def _get_drive_edge_px(self, update: EventUpdate, width_px: int) -> float:
        """Measure the edge whenever an event gets a new crop, and otherwise reuse that value."""
        drive_edge_px = self._drive_edges_px.pop(update.id, None)
        if drive_edge_px is None or update.crop is not None:
            _, start_row, _, end_row = update.focus_px
            edges_px = 0.0, 0.0
            if self._calibration.mm_per_px:
                edges_px = self.measure_edges_px(
                    start_row - _EDGE_CONTEXT_ROWS, end_row + _EDGE_CONTEXT_ROWS
                )
            drive_edge_px = find_drive_edge_px(self._camera, width_px, edges_px)
        if update.state == "open":
            self._drive_edges_px[update.id] = drive_edge_px
        return drive_edge_px


def _compute_finite_median(values: list[float], default: float) -> float:
    finite_values = sorted(filter(math.isfinite, values))
    return finite_values[len(finite_values) // 2] if finite_values else default
