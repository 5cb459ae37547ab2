"""Conversion of an anomaly map into scored boxes and a segmentation map.

A value in the anomaly map is a contrast divided by its limit, called a ratio here. The score of a
ratio `r` is `(r - 0.6) / (r - 0.2)`: 0 at a ratio of 0.6, 0.5 at the limit, and approaching 1.
"""

import cv2
import numpy as np

from edge.common.types import BoolArray, FloatArray
from edge.detection.anomaly.contrast_features import CELL_PX, compute_contrast_features
from edge.detection.anomaly.contrast_model import ContrastAnomalyModel
from edge.detection.tiling.bands import Band
from edge.detection.window_result import WindowResult
from edge.domain.detections import Detections
from edge.domain.strip_edges import StripEdges
from edge.inference.input_spec import MARGIN_PX
from edge.inference.yolo_head import SEGMENTATION_STRIDE

_ZERO_SCORE_RATIO = 0.6
_SCORE_POLE_RATIO = 0.2
_BOX_EXTENT_FRACTION = 0.8
"""A box extends over the cells with at least this fraction of the threshold ratio."""
_SEGMENTATION_FRACTION = 0.7
"""The segmentation map scores the cells with at least this fraction of the threshold ratio."""
_HALO_FRACTION = 0.5
"""A cell with less than this fraction of a neighbor's ratio is only that neighbor's blur."""
_MAX_GAP_CELLS = 1
"""Anomalous cells that are this far apart still belong to one defect."""
_BACKGROUND_ODDS = 1e-6
_BACKGROUND_LOGIT = np.log(_BACKGROUND_ODDS)


def detect_anomalies(
    anomaly_model: ContrastAnomalyModel,
    band: Band,
    strip_edges: StripEdges | None,
    threshold: float,
    class_id: int,
) -> WindowResult:
    """Find the regions of a band that deviate from the normal surface.

    A box belongs to every band in whose valid rows it reaches the threshold. It extends into that
    band's context rows, so the parts of a long defect overlap.

    Args:
        anomaly_model: The model of the normal surface.
        band: The band, which is processed at its full width.
        strip_edges: The strip edges, or None to treat the whole image as steel.
        threshold: The lowest score to report, above 0 and at most 1.
        class_id: The class of the returned boxes.

    Returns:
        The boxes, in strip coordinates, and a [rows, columns, 1] map of the band's valid rows.
    """
    top_row, pixels = band.unpadded_rows
    features = compute_contrast_features(pixels, top_row, strip_edges)
    ratios = anomaly_model.compute_anomaly_map(features)
    threshold_ratio = (_ZERO_SCORE_RATIO - _SCORE_POLE_RATIO * threshold) / max(1 - threshold, 1e-9)
    valid_cell_rows = range(
        (band.valid_top - features.top_row) // CELL_PX,
        (band.valid_bottom - features.top_row) // CELL_PX,
    )

    neighborhood_peaks = cv2.dilate(ratios, np.ones((5, 5), np.uint8))
    sharpened_ratios = ratios * (ratios >= _HALO_FRACTION * neighborhood_peaks)
    pooled_ratios = _max_pool_2x2(
        sharpened_ratios[max(valid_cell_rows.start, 0) : valid_cell_rows.stop]
    )
    top_padding_px = max(-valid_cell_rows.start, 0) * CELL_PX
    segmentation_map = _build_segmentation_map(pooled_ratios, threshold_ratio, top_padding_px)
    map_origin = -MARGIN_PX, band.valid_top
    if pooled_ratios.max(initial=0) < threshold_ratio:
        return WindowResult(Detections.create_empty(), segmentation_map, map_origin)

    extent_mask = ratios >= max(_BOX_EXTENT_FRACTION * threshold_ratio, _ZERO_SCORE_RATIO)
    cell_xyxy, peak_ratios = _find_clusters(extent_mask, sharpened_ratios, valid_cell_rows)
    reaches_threshold = peak_ratios >= threshold_ratio
    cell_xyxy, peak_ratios = cell_xyxy[reaches_threshold], peak_ratios[reaches_threshold]
    scores = (peak_ratios - _ZERO_SCORE_RATIO) / (peak_ratios - _SCORE_POLE_RATIO)
    boxes = Detections(
        cell_xyxy * CELL_PX, np.maximum(scores, threshold), np.full(len(scores), class_id)
    )
    boxes = boxes.shift_by(0, features.top_row).clip_to(*band.captured_box)
    return WindowResult(boxes, segmentation_map, map_origin)


def _max_pool_2x2(ratios: FloatArray) -> FloatArray:
    """Reduce a map from cells of `CELL_PX` to cells of `SEGMENTATION_STRIDE`."""
    row_maxima = np.maximum(ratios[::2], ratios[1::2])
    pooled_ratios: FloatArray = np.maximum(row_maxima[:, ::2], row_maxima[:, 1::2])
    return pooled_ratios


def _build_segmentation_map(
    pooled_ratios: FloatArray, threshold_ratio: float, top_padding_px: int
) -> FloatArray:
    """Return [rows, columns, 1] logits, padded to align with the network's segmentation map."""
    top, left = top_padding_px // SEGMENTATION_STRIDE, MARGIN_PX // SEGMENTATION_STRIDE
    row_count, column_count = pooled_ratios.shape
    logits = np.full((top + row_count, left + column_count), _BACKGROUND_LOGIT, np.float32)
    is_scored = pooled_ratios >= max(_SEGMENTATION_FRACTION * threshold_ratio, _ZERO_SCORE_RATIO)
    # Each cell holds the logit of its score, so that an extended defect that is found from the
    # map alone obeys the same threshold as a box.
    odds_scale = np.float32(_ZERO_SCORE_RATIO - _SCORE_POLE_RATIO)
    odds = (pooled_ratios[is_scored] - np.float32(_ZERO_SCORE_RATIO)) / odds_scale
    logits[top:, left:][is_scored] = np.log(odds + np.float32(_BACKGROUND_ODDS))
    return logits[..., None]


def _find_clusters(
    mask: BoolArray, ratios: FloatArray, valid_rows: range
) -> tuple[FloatArray, FloatArray]:
    """Return each cluster's box in cells, [N, 4], and its peak ratio within `valid_rows`, [N]."""
    kernel = np.ones((_MAX_GAP_CELLS + 1, _MAX_GAP_CELLS + 1), np.uint8)
    cluster_count, label_map = cv2.connectedComponents(cv2.dilate(mask.view(np.uint8), kernel))
    rows, columns = np.divmod(np.flatnonzero(mask & (ratios > 0)), ratios.shape[1])
    labels = label_map[rows, columns].astype(np.intp)

    # The exclusive ends x1 and y1 are negated, so that all four sides are minima.
    sides = np.full((4, cluster_count), np.inf)
    for side, coordinates in zip(sides, (columns, rows, -1 - columns, -1 - rows), strict=True):
        np.minimum.at(side, labels, coordinates.astype(np.float64))
    is_valid = (rows >= valid_rows.start) & (rows < valid_rows.stop)
    valid_ratios = np.where(is_valid, ratios[rows, columns], 0).astype(np.float64)
    peak_ratios = np.zeros(cluster_count)
    np.maximum.at(peak_ratios, labels, valid_ratios)
    return np.abs(sides.T), peak_ratios
