"""Updates to a defect's box and position after a reviewer redraws the box."""

from edge.common.geometry import BoundingBox, compute_box_area
from edge.domain.camera_coverage import CameraCoverage
from edge.strip.position.calibration import CoilRegion


def apply_box_correction(
    original_box: BoundingBox, crop_box: BoundingBox, drawn_box: BoundingBox
) -> BoundingBox:
    """Return the corrected box. All boxes are in coil pixels.

    A side of the original box that lies outside the crop is kept, because the reviewer could not
    see where the defect ends on that side.
    """
    x0, y0, x1, y1 = original_box
    crop_x0, crop_y0, crop_x1, crop_y1 = crop_box
    drawn_x0, drawn_y0, drawn_x1, drawn_y1 = drawn_box
    return (
        x0 if x0 < crop_x0 else drawn_x0,
        y0 if y0 < crop_y0 else drawn_y0,
        x1 if x1 > crop_x1 else drawn_x1,
        y1 if y1 > crop_y1 else drawn_y1,
    )


def apply_region_correction(
    region: CoilRegion, old_box: BoundingBox, new_box: BoundingBox, coverage: CameraCoverage
) -> CoilRegion:
    """Move each side of a region as far as that side of its box moved, and scale its area.

    Args:
        region: The physical position of `old_box`.
        old_box: The box before the correction, in coil pixels.
        new_box: The box after the correction, in coil pixels.
        coverage: The source of the camera's calibration and drive side.
    """
    near_shift_px, start_shift_px, far_shift_px, end_shift_px = (
        new_side - old_side for old_side, new_side in zip(old_box, new_box, strict=True)
    )
    if coverage.drive_side == "right":
        near_shift_px, far_shift_px = -far_shift_px, -near_shift_px
    row_pitch_m = (coverage.row_pitch_mm or 0) / 1000
    mm_per_px = coverage.mm_per_px or 0
    area_mm2 = region.area_mm2
    if area_mm2:
        old_area_px = max(1, compute_box_area(old_box))
        area_mm2 = round(area_mm2 * compute_box_area(new_box) / old_area_px, 1)
    return CoilRegion(
        start_m=_shift_coordinate(region.start_m, start_shift_px * row_pitch_m, decimals=4),
        end_m=_shift_coordinate(region.end_m, end_shift_px * row_pitch_m, decimals=4),
        left_mm=_shift_coordinate(region.left_mm, near_shift_px * mm_per_px, decimals=1),
        right_mm=_shift_coordinate(region.right_mm, far_shift_px * mm_per_px, decimals=1),
        area_mm2=area_mm2,
    )


def _shift_coordinate(coordinate: float | None, shift: float, *, decimals: int) -> float | None:
    return None if coordinate is None else round(max(0, coordinate + shift), decimals)
