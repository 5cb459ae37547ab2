"""Fusion of anomaly boxes with known-class boxes, so that no defect is reported as both."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge.common.geometry import compute_axis_overlaps
from edge.common.types import BoolArray, FloatArray
from edge.detection.segmentation import extend_box_along_segmentation, is_streak
from edge.detection.tiling.bands import Band, BandKind
from edge.detection.window_result import WindowResult
from edge.domain.detections import Detections
from edge.inference.input_spec import CONTEXT_PX, MARGIN_PX
from edge.inference.yolo_head import (
    MIN_EXTENDED_DEFECT_ROWS,
    SEGMENTATION_STRIDE,
    get_segmentation_slice,
)

_KNOWN_BOX_PADDING_PX = 16
_MIN_KNOWN_OVERLAP_FRACTION = 0.3
"""An anomaly box is dropped if padded known-class boxes cover this fraction of its area."""
_PROBABILITY_EPSILON = 1e-6
"""Keeps the logit of a threshold of 0 or 1 finite."""


class FusedAnomalies(NamedTuple):
    """The anomalies of one band that no known class accounts for. See `BandResult`."""

    final_detections: Detections
    tentative_detections: Detections
    segmentation_map: FloatArray
    """[rows, columns, 1] logits of the anomaly class."""


class AnomalyFusion:
    """Removes the anomalies of one segment that coincide with defects of known classes."""

    def __init__(self) -> None:
        self._pending_anomalies = Detections.create_empty()
        self._previous_known_boxes = Detections.create_empty()
        """Known-class boxes of earlier bands that reach into the next band."""

    def fuse_band(
        self,
        band: Band,
        anomaly_result: WindowResult,
        known_detections: Detections,
        known_segmentation_map: FloatArray,
        override_thresholds: FloatArray,
    ) -> FusedAnomalies:
        """Filter the anomalies of the next band. Pass the bands of a segment in strip order.

        Args:
            band: The band. A partial band leaves the state unchanged.
            anomaly_result: Its anomaly boxes, in strip coordinates, and their segmentation map.
            known_detections: Its final and tentative known-class boxes, in strip coordinates.
            known_segmentation_map: [rows, columns, known classes] logits of its valid rows.
            override_thresholds: For each known class, the lowest score that overrides an anomaly.
        """
        known_boxes = Detections.join_parts([self._previous_known_boxes, known_detections])
        known_boxes = known_boxes[known_boxes.scores >= override_thresholds[known_boxes.class_ids]]
        candidates = merge_boundary_boxes(self._pending_anomalies, anomaly_result.candidates)
        if len(candidates):
            known_boxes = extend_known_boxes(
                known_boxes, known_segmentation_map, band.valid_top, override_thresholds
            )
        is_overridden = find_known_overlaps(candidates.xyxy, known_boxes.xyxy)
        anomalies = candidates[~is_overridden]
        # Otherwise the map alone would report a long defect of a known class a second time.
        segmentation_map = _erase_boxes(
            anomaly_result.segmentation_map, band.valid_top, candidates[is_overridden]
        )
        if band.kind is BandKind.PARTIAL:
            return FusedAnomalies(Detections.create_empty(), anomalies, segmentation_map)

        next_band_top = band.valid_bottom - CONTEXT_PX
        self._previous_known_boxes = known_boxes[known_boxes.xyxy[:, 3] > next_band_top]
        if band.kind is BandKind.FULL:
            # An anomaly that reaches the end of the band may be the start of a known defect whose
            # box appears in the next band.
            tops, bottoms = anomalies.xyxy[:, 1], anomalies.xyxy[:, 3]
            is_pending = (bottoms > next_band_top) & (bottoms - tops < MIN_EXTENDED_DEFECT_ROWS)
        else:
            is_pending = np.zeros(len(anomalies), bool)
        self._pending_anomalies = anomalies[is_pending]
        return FusedAnomalies(anomalies[~is_pending], self._pending_anomalies, segmentation_map)


def _erase_boxes(segmentation_map: FloatArray, map_top: int, boxes: Detections) -> FloatArray:
    """Return a copy of a band's map that is negative under `boxes` and one cell to each side."""
    erased_map = segmentation_map.copy()
    for (x0, y0, x1, y1), _, _ in boxes.shift_by(MARGIN_PX, -map_top):
        rows = get_segmentation_slice(y0, y1)
        columns = get_segmentation_slice(x0 - SEGMENTATION_STRIDE, x1 + SEGMENTATION_STRIDE)
        erased_map[rows, columns] = -np.inf
    return erased_map


def extend_known_boxes(
    known_boxes: Detections, segmentation_map: FloatArray, map_top: int, thresholds: FloatArray
) -> Detections:
    """Extend each box down the strip as far as the event that it raises will extend.

    A long, uniform scratch or an area of pitting may have boxes only at its ends.

    Args:
        known_boxes: Boxes of known classes, in strip coordinates.
        segmentation_map: [rows, columns, classes] logits, starting at column `-MARGIN_PX`.
        map_top: The strip row at which `segmentation_map` starts.
        thresholds: The score threshold of each class.
    """
    xyxy = known_boxes.xyxy.copy()
    probabilities = thresholds.clip(_PROBABILITY_EPSILON, 1 - _PROBABILITY_EPSILON)
    logit_thresholds = np.log(probabilities / (1 - probabilities)).tolist()
    for index, (box, _, class_id) in enumerate(known_boxes):
        _, top, _, bottom = box
        if bottom < map_top - SEGMENTATION_STRIDE:
            continue
        class_map = segmentation_map[..., class_id]
        start_row = map_top + max(0, bottom - map_top) // SEGMENTATION_STRIDE * SEGMENTATION_STRIDE
        if is_streak(box):
            end_row = extend_box_along_segmentation(box, start_row, class_map, map_top)
        else:
            end_row = extend_box_along_segmentation(
                box,
                start_row,
                class_map,
                map_top,
                logit_threshold=logit_thresholds[class_id],
                min_positive_fraction=0.5,
            )
            if end_row - top < MIN_EXTENDED_DEFECT_ROWS:
                continue
        xyxy[index, 3] = max(bottom, end_row)
    return replace(known_boxes, xyxy=xyxy)


def find_known_overlaps(anomaly_xyxy: FloatArray, known_xyxy: FloatArray) -> BoolArray:
    """Return an [N] mask of the [N, 4] anomaly boxes that [M, 4] known boxes largely cover."""
    padded_known_xyxy = known_xyxy + _KNOWN_BOX_PADDING_PX * np.array([-1, -1, 1, 1])
    x_overlaps, y_overlaps = compute_axis_overlaps(anomaly_xyxy, padded_known_xyxy)
    overlap_areas = (x_overlaps.clip(0) * y_overlaps.clip(0)).sum(axis=1)
    anomaly_areas = (anomaly_xyxy[:, 2:] - anomaly_xyxy[:, :2]).prod(axis=1)
    is_covered: BoolArray = overlap_areas >= _MIN_KNOWN_OVERLAP_FRACTION * anomaly_areas
    return is_covered


def merge_boundary_boxes(previous_boxes: Detections, current_boxes: Detections) -> Detections:
    """Merge anomaly boxes that overlap across the boundary between two consecutive bands.

    Args:
        previous_boxes: Anomaly boxes of the earlier band, in strip coordinates.
        current_boxes: Anomaly boxes of the next band, in strip coordinates.

    Returns:
        All boxes. Each overlapping group becomes its enclosing box, with its highest score.
    """
    merged_boxes = previous_boxes
    is_unmerged = np.ones(len(current_boxes), bool)
    for index in np.argsort(current_boxes.xyxy[:, 1], kind="stable").tolist():
        if current_boxes.xyxy[index, 1] >= merged_boxes.xyxy[:, 3].max(initial=-np.inf):
            break
        overlaps = compute_axis_overlaps(merged_boxes.xyxy, current_boxes.xyxy[index, None])
        is_overlapping = (np.minimum(*overlaps) > 0)[:, 0]
        if not is_overlapping.any():
            continue
        is_unmerged[index] = False
        current_box = current_boxes[np.array([index])]
        group = Detections.join_parts([merged_boxes[is_overlapping], current_box])
        hull = np.hstack([group.xyxy[:, :2].min(axis=0), group.xyxy[:, 2:].max(axis=0)])
        enclosing_box = Detections(
            hull[None], group.scores.max(keepdims=True), current_box.class_ids
        )
        merged_boxes = Detections.join_parts([merged_boxes[~is_overlapping], enclosing_box])
    return Detections.join_parts([merged_boxes, current_boxes[is_unmerged]])
