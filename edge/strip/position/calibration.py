"""Conversion from a camera's pixels to physical positions on the coil."""

from typing import NamedTuple

from edge.common.errors import UserError
from edge.common.geometry import BoundingBox, compute_box_area
from edge.config.cameras import CameraConfig, LineConfig
from edge.domain.source_spec import ScanMode
from edge.strip.position.pixel_size import PixelSize


class CoilRegion(NamedTuple):
    """The physical extent of a defect. A field is None if the camera lacks the calibration for it.

    Attributes:
        start_m: The distance of the leading end from the coil's head.
        end_m: The distance of the trailing end from the coil's head.
        left_mm: The distance of the nearer side from the drive-side edge.
        right_mm: The distance of the farther side from the drive-side edge.
        area_mm2: The area of the defect.
    """

    start_m: float | None = None
    end_m: float | None = None
    left_mm: float | None = None
    right_mm: float | None = None
    area_mm2: float | None = None


class CameraCalibration(NamedTuple):
    """The physical scale of one camera's pixels.

    Attributes:
        mm_per_px: The pixel size across the strip, if known.
        row_pitch_mm: The distance between coil rows along the strip, if known.
        rows_per_s: The row rate of a free-running camera whose rows must be resampled to
            `row_pitch_mm`. None if its rows already have a constant pitch.
    """

    mm_per_px: float | None
    row_pitch_mm: float | None
    rows_per_s: float | None

    @property
    def pixel_size(self) -> PixelSize:
        return PixelSize(self.mm_per_px, self.row_pitch_mm)


def resolve_calibration(
    camera: CameraConfig, line: LineConfig, mode: ScanMode, *, is_live: bool
) -> CameraCalibration:
    """Derive a camera's calibration from its settings and those of the line.

    Raises:
        UserError: If the settings conflict, or if a setting needs a row pitch that is unknown.
    """
    row_pitch_mm, rows_per_s = camera.row_pitch_mm, camera.rows_per_s
    if mode == "area":
        if rows_per_s:
            raise UserError(
                f"camera {camera.name!r} has rows_per_s = {rows_per_s:g}, which does not apply in "
                "area mode: remove it"
            )
        row_pitch_mm = row_pitch_mm or camera.mm_per_px
    elif rows_per_s and line.speed_m_min:
        # A fixed speed gives the rows a constant pitch without resampling.
        row_pitch_mm = line.speed_m_min / 60 * 1000 / rows_per_s
        rows_per_s = None
    elif rows_per_s:
        if not is_live:
            raise UserError(
                f"camera {camera.name!r} has rows_per_s = {rows_per_s:g}, but its source is a "
                "recording, which has no live line speed: set line.speed_m_min"
            )
        row_pitch_mm = row_pitch_mm or camera.mm_per_px
    elif line.speed_m_min and not row_pitch_mm:
        raise UserError(
            f"camera {camera.name!r} needs rows_per_s or row_pitch_mm to compute positions from "
            f"line.speed_m_min = {line.speed_m_min:g}: set one of them"
        )
    if camera.distance_m and not row_pitch_mm:
        raise UserError(
            f"camera {camera.name!r} has distance_m = {camera.distance_m:g} but no scale along "
            "the strip: set its row_pitch_mm"
        )
    return CameraCalibration(camera.mm_per_px, row_pitch_mm, rows_per_s)


def find_drive_edge_px(camera: CameraConfig, width_px: int, edges_px: tuple[float, float]) -> float:
    """Return the camera column of the drive-side edge, which may lie outside the image.

    Args:
        camera: The camera's settings. Its `offset_mm` gives the result if the edge is out of view.
        width_px: The width of the camera's image.
        edges_px: The measured columns of the left and right edges, infinite if out of view.
    """
    offset_px = camera.offset_mm / (camera.mm_per_px or 1)
    left_px, right_px = edges_px
    if camera.drive_side == "left":
        return left_px if 0 <= left_px <= width_px else -offset_px
    return right_px if 0 <= right_px <= width_px else width_px + offset_px


def to_coil_region(
    box: BoundingBox,
    area_px: int,
    calibration: CameraCalibration,
    camera: CameraConfig,
    drive_edge_px: float,
) -> CoilRegion:
    """Convert a box in coil pixels to a physical position.

    Args:
        box: The defect's box.
        area_px: The defect's segmented area, or 0 to use the area of the box.
        calibration: The camera's scale.
        camera: The camera's settings, which give the drive side.
        drive_edge_px: The camera column of the drive-side edge at the defect's rows.
    """
    x0, y0, x1, y1 = box
    mm_per_px, row_pitch_mm = calibration.mm_per_px, calibration.row_pitch_mm
    start_m = end_m = left_mm = right_mm = area_mm2 = None
    if row_pitch_mm:
        start_m = round(y0 * row_pitch_mm / 1000, 4)
        end_m = round(y1 * row_pitch_mm / 1000, 4)
    if mm_per_px:
        near_px, far_px = x0 - drive_edge_px, x1 - drive_edge_px
        if camera.drive_side == "right":
            near_px, far_px = -far_px, -near_px
        left_mm = round(max(0, near_px) * mm_per_px, 1)
        right_mm = round(max(0, far_px) * mm_per_px, 1)
    if row_pitch_mm and mm_per_px:
        area_mm2 = round((area_px or compute_box_area(box)) * row_pitch_mm * mm_per_px, 1)
    return CoilRegion(start_m, end_m, left_mm, right_mm, area_mm2)
