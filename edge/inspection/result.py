"""What inspecting one band or one area-scan frame produced."""

from dataclasses import dataclass

from edge.detection.detector import Detector
from edge.domain.strip_edges import StripEdges
from edge.strip.imaging.row_buffer import RowBuffer
from edge.strip.imaging.scene import Annotation
from edge.strip.quality.row_coverage import RowCoverage
from edge.strip.tracking.line_tracker import TrackerUpdate


@dataclass(frozen=True)
class InspectionResult:
    """The defects and image quality of a range of rows, in camera columns and coil rows.

    Attributes:
        row_range: The first row and the exclusive end row that `row_coverage` describes.
        is_final: False for a partial band, whose rows are inspected again in their full band.
        new_pixel_count: The number of pixels that were inspected for the first time.
        view_annotations: In area mode, the boxes to draw on this frame, since an event's own box
            may come from another frame. None in line mode.
    """

    detector: Detector
    row_buffer: RowBuffer
    tracker_update: TrackerUpdate
    strip_edges: StripEdges
    brightness: float
    focus: float
    row_coverage: RowCoverage
    row_range: tuple[int, int]
    is_final: bool = True
    new_pixel_count: int = 0
    view_annotations: list[Annotation] | None = None
