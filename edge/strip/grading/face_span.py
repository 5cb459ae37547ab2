"""The part of the strip's width that the cameras of one face cover together."""

from collections.abc import Mapping
from typing import NamedTuple

from edge.config.products import Product
from edge.domain.width_run import WidthRun

_EDGE_AGREEMENT_MM = 10
"""One camera's edge is the strip's edge unless another sees steel this far beyond it."""
_MAX_SEAM_PX = 2
_DEFAULT_TOLERANCE_FRACTION = 0.01
_MIN_DEFAULT_TOLERANCE_PX = 12
_PARTIAL_WIDTH_ADVICE = "or set the product's partial_width"


class FaceSpan(NamedTuple):
    """The visible steel at one position along the coil. Lengths and positions are in `unit`.

    Attributes:
        near: The position across the line at which the visible steel starts, on the drive side.
        far: The position at which it ends.
        has_near_edge: Whether `near` is an edge, rather than an image border.
        has_far_edge: The same for `far`.
        lanes: The width of each uncovered lane, with the names of the cameras on either side.
        has_unconfirmed_edge: Whether the image suggests that an edge is a failed lamp's border.
        view_range: The positions of the outermost image borders.
        pixel_size: The largest pixel size among the cameras.
        unit: "mm", or "px" if a camera is uncalibrated.
        camera_count: The number of cameras of the face.
    """

    near: float
    far: float
    has_near_edge: bool
    has_far_edge: bool
    lanes: list[tuple[float, str, str]]
    has_unconfirmed_edge: bool
    view_range: tuple[float, float]
    pixel_size: float
    unit: str
    camera_count: int

    @property
    def center(self) -> float:
        return (self.near + self.far) / 2

    @property
    def width(self) -> float:
        return self.far - self.near

    @property
    def covered_width(self) -> float:
        return self.width - sum(lane_width for lane_width, _, _ in self.lanes)

    @property
    def is_edge_to_edge(self) -> bool:
        return self.has_near_edge and self.has_far_edge and not self.lanes

    def format_length(self, length: float) -> str:
        return f"{length:.0f} {self.unit}"


def combine_camera_runs(runs_by_camera: Mapping[str, WidthRun]) -> FaceSpan:
    """Combine what the cameras of a face measured at one position along the coil.

    Uncalibrated cameras have no common coordinates, so only the one with the best view counts.
    """
    camera_count = len(runs_by_camera)
    is_calibrated = all(run.mm_per_px for run in runs_by_camera.values())
    if not is_calibrated:
        name, run = min(
            runs_by_camera.items(), key=lambda item: (item[1].near_px, item[1].far_px).count(None)
        )
        runs_by_camera = {name: run._replace(mm_per_px=None)}
    runs = runs_by_camera.values()
    steel_ranges = sorted(
        (tuple(map(run.convert_to_line_position, run.steel_range_px)), name, run)
        for name, run in runs_by_camera.items()
    )
    pixel_size = max(run.mm_per_px or 1 for run in runs)
    (near, far), far_camera, _ = steel_ranges[0]
    lanes = []
    for (start, end), name, _ in steel_ranges[1:]:
        if start - far > _MAX_SEAM_PX * pixel_size:
            lanes.append((start - far, far_camera, name))
        if end > far:
            far, far_camera = end, name
    return FaceSpan(
        near=near,
        far=far,
        has_near_edge=any(
            run.near_px is not None and start - near <= _EDGE_AGREEMENT_MM
            for (start, _), _, run in steel_ranges
        ),
        has_far_edge=any(
            run.far_px is not None and far - end <= _EDGE_AGREEMENT_MM
            for (_, end), _, run in steel_ranges
        ),
        lanes=lanes,
        has_unconfirmed_edge=any(run.has_unconfirmed_edge for run in runs),
        view_range=(
            min(run.convert_to_line_position(0) for run in runs),
            max(run.convert_to_line_position(run.view_width_px) for run in runs),
        ),
        pixel_size=pixel_size,
        unit="mm" if is_calibrated else "px",
        camera_count=camera_count,
    )


def compute_width_tolerance_mm(span: FaceSpan, product: Product, width_mm: float) -> float:
    """Return how far a measured width may differ from `width_mm`."""
    if product.width_tolerance_mm is not None:
        return product.width_tolerance_mm
    return max(_DEFAULT_TOLERANCE_FRACTION * width_mm, _MIN_DEFAULT_TOLERANCE_PX * span.pixel_size)


def format_layout_fault(span: FaceSpan) -> str:
    """Explain why a span does not reach from edge to edge, and how to resolve that."""
    if span.lanes:
        lane_width, near_camera, far_camera = max(span.lanes)
        return (
            f"a lane of {span.format_length(lane_width)} between cameras {near_camera} and "
            f"{far_camera} is not seen: check their lamps and offset_mm and overlap their views, "
            f"{_PARTIAL_WIDTH_ADVICE}"
        )
    if span.camera_count > 1 and span.unit == "px":
        return (
            "no single camera sees both edges, and a lane between uncalibrated cameras cannot be "
            f"ruled out: set each camera's mm_per_px and offset_mm, {_PARTIAL_WIDTH_ADVICE}"
        )
    symptom = "neither edge of the strip is in view"
    if span.has_near_edge or span.has_far_edge:
        symptom = f"the {'operator' if span.has_near_edge else 'drive'}-side edge is not in view"
    advice = "bring both edges into view against a dark or backlit background"
    if span.camera_count > 1:
        advice = f"check each camera's offset_mm, {advice}"
    return f"{symptom}, so steel may lie outside the image: {advice}, {_PARTIAL_WIDTH_ADVICE}"
