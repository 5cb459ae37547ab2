"""Tracking of defects along the strip of a line-scan camera, one band at a time."""

from typing import NamedTuple

from edge.common.types import FloatArray
from edge.detection.band_merger import BandResult
from edge.detection.segmentation import extend_box_along_segmentation, is_streak
from edge.detection.tiling.bands import BandKind
from edge.domain.detections import Detections
from edge.inference.input_spec import CONTEXT_PX
from edge.inference.yolo_head import SEGMENTATION_STRIDE
from edge.strip.tracking.defect_merging import (
    Defect,
    DefectPart,
    can_reach_row,
    create_defects,
    merge_defects,
)
from edge.strip.tracking.extended_defects import ExtendedDefectDetector

_MAX_SEGMENTATION_BLUR_PX = 96
"""A trail up to this long is the map's blur. A longer one is defect that the boxes missed."""


class TrackerUpdate(NamedTuple):
    """The state of a tracker's defects after one band or view.

    Attributes:
        open_defects: All defects that may still change.
        closed_defects: The defects that have ended since the previous update.
        view_to_coil_offset: In area mode, the offset of the latest view, as in `Defect`. A defect
            with a different offset is not at its recorded coil position in that view.
    """

    open_defects: list[Defect]
    closed_defects: list[Defect]
    view_to_coil_offset: tuple[int, int] | None = None


class LineTracker:
    """Merges the detections of one contiguous strip segment into defects, in coil pixels."""

    def __init__(self) -> None:
        self._confirmed_defects: list[Defect] = []
        """The open defects, without any tentative detections."""
        self._extended_defect_detector = ExtendedDefectDetector()

    def track_band(self, band_result: BandResult, thresholds: FloatArray) -> TrackerUpdate:
        """Merge the next band into the defects. A partial band leaves the tracker unchanged.

        Args:
            band_result: The band's detections and segmentation map.
            thresholds: The minimum score of an extended defect, for each class.
        """
        boxed_defects = self._confirmed_defects + create_defects(band_result.final_detections)
        defects = merge_defects(
            [_extend_defect(defect, band_result) for defect in boxed_defects]
            + self._extended_defect_detector.detect_defects(band_result, thresholds)
        )
        band = band_result.band
        if band.kind is BandKind.LAST:
            return TrackerUpdate([], defects)

        closed_defects: list[Defect] = []
        if band.kind is BandKind.FULL:
            horizon_row = _compute_horizon_row(band_result.tentative_detections, band.valid_bottom)
            defects, closed_defects = _split_at_horizon(defects, horizon_row)
            self._confirmed_defects = defects
        tentative_defects = [
            _extend_defect(defect, band_result)
            for defect in create_defects(band_result.tentative_detections)
        ]
        if tentative_defects:
            defects = merge_defects(defects + tentative_defects)
        return TrackerUpdate(defects, closed_defects)


def _compute_horizon_row(tentative_detections: Detections, band_end_row: int) -> int:
    """Return the first row at which a detection that is not yet final can start."""
    return int(tentative_detections.xyxy[:, 1].min(initial=band_end_row - 2 * CONTEXT_PX))


def _split_at_horizon(defects: list[Defect], horizon_row: int) -> tuple[list[Defect], list[Defect]]:
    """Return the defects that can still grow, with only their reachable parts, and the rest."""
    open_defects, closed_defects = [], []
    for defect in defects:
        if parts := tuple(part for part in defect.parts if can_reach_row(part, horizon_row)):
            open_defects.append(defect._replace(parts=parts))
        else:
            closed_defects.append(defect)
    return open_defects, closed_defects


def _extend_defect(defect: Defect, band_result: BandResult) -> Defect:
    """Extend a defect's streaks down the strip for as long as the segmentation map marks them."""
    if defect.class_id >= band_result.segmentation_map.shape[2]:
        return defect  # A geometric class has no segmentation map.
    class_map = band_result.segmentation_map[..., defect.class_id]
    map_top_row = band_result.band.valid_top
    x0, y0, x1, y1 = defect.box
    parts = []
    for box, end_row in defect.parts:
        # Only streaks are extended: the map's coarse cells would join nearby rounder defects.
        if is_streak(box):
            end_row = extend_box_along_segmentation(box, end_row, class_map, map_top_row)
        if end_row - box[3] > _MAX_SEGMENTATION_BLUR_PX:
            y1 = max(y1, end_row - SEGMENTATION_STRIDE)
        parts.append(DefectPart(box, end_row))
    return defect._replace(parts=tuple(parts), box=(x0, y0, x1, y1))
