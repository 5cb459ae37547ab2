"""The outputs that every network shares, and their decoding into candidate boxes."""

import math
from collections.abc import Sequence

import numpy as np

from edge.common.geometry import BoundingBox
from edge.common.types import FloatArray, IntArray
from edge.domain.detections import Detections
from edge.inference.input_spec import GRID_PX

INPUT_NAME = "pixels"
OUTPUT_NAMES = ("head8", "head16", "head32", "cover")
"""Three detection heads and the segmentation map, each as [rows, columns, channels] logits.

A head's channels are x, y, width, height, objectness and the classes, for each anchor in turn. The
segmentation map has one channel for each class.
"""
HEAD_STRIDES = (8, 16, 32)
SEGMENTATION_STRIDE = 16
STREAK_LOGIT_THRESHOLD = -2
"""The middle of a long, uniform scratch has logits around 0, and clean steel is below -10."""
MIN_EXTENDED_DEFECT_ROWS = 640
"""A shorter defect has its ends within the network's receptive field, so it gets boxes."""
ANCHORS_PER_CELL = 3
OBJECTNESS_INDEX = 4


def compute_sigmoid(logits: FloatArray) -> FloatArray:
    """Return the probabilities. Unlike the form with `exp`, this cannot overflow."""
    probabilities: FloatArray = 0.5 + 0.5 * np.tanh(0.5 * logits)
    return probabilities


def reshape_by_anchor(head: FloatArray) -> FloatArray:
    """Return a view of a head as [rows, columns, anchors, values]."""
    return head.reshape(*head.shape[:2], ANCHORS_PER_CELL, -1)


def crop_cells(output: FloatArray, stride: int, region: BoundingBox) -> FloatArray:
    """Return a view of the cells of a [rows, columns, ...] output in a region of its window."""
    x0, y0, x1, y1 = (position // stride for position in region)
    return output[y0:y1, x0:x1]


def get_segmentation_slice(start_px: int, end_px: int) -> slice:
    """Return the cells of a segmentation map that a pixel range, from the map's origin, touches."""
    start, end = start_px // SEGMENTATION_STRIDE, -(-end_px // SEGMENTATION_STRIDE)
    return slice(max(0, start), max(0, end))


def decode_heads(
    heads: Sequence[FloatArray], anchors: FloatArray, thresholds: FloatArray
) -> tuple[Detections, IntArray]:
    """Decode every box and class whose score is at or above the threshold of that class.

    Args:
        heads: The [rows, columns, channels] logits of each level, in the order of `HEAD_STRIDES`.
        anchors: [levels, anchors, 2] widths and heights in pixels.
        thresholds: The score threshold of each class.

    Returns:
        The candidates, in window coordinates, and for each of them the row-major index of the grid
        cell (of `GRID_PX`) that predicted it.
    """
    # A score is objectness times class probability, so one comparison with the raw objectness
    # logit rejects nearly every cell.
    min_score = min(max(float(thresholds.min()), 1e-6), 1 - 1e-6)
    min_logit = np.float32(math.log(min_score / (1 - min_score)))
    predictions_by_level = []
    for level, head in enumerate(heads):
        anchor_logits = reshape_by_anchor(head)
        flat_indices = np.flatnonzero(anchor_logits[..., OBJECTNESS_INDEX] >= min_logit)
        if len(flat_indices):
            indices = np.unravel_index(flat_indices, anchor_logits.shape[:3])
            predictions_by_level.append(
                (anchor_logits[indices], np.full(len(flat_indices), level), *indices)
            )
    if not predictions_by_level:
        return Detections.create_empty(), np.empty(0, np.intp)

    logits, levels, rows, columns, anchor_indices = map(
        np.concatenate, zip(*predictions_by_level, strict=True)
    )
    activations = compute_sigmoid(logits.astype(np.float64))
    strides = np.take(HEAD_STRIDES, levels)[:, None]
    scores = activations[:, OBJECTNESS_INDEX, None] * activations[:, OBJECTNESS_INDEX + 1 :]
    cell_xy = np.column_stack([columns, rows])
    centers = (cell_xy + 2 * activations[:, :2] - 0.5) * strides
    half_sizes = 2 * activations[:, 2:4] ** 2 * anchors[levels, anchor_indices]
    xyxy = np.hstack([centers - half_sizes, centers + half_sizes])
    grid_column_count = heads[0].shape[1] * HEAD_STRIDES[0] // GRID_PX
    source_cells = (cell_xy * strides // GRID_PX) @ (1, grid_column_count)
    box_indices, class_ids = np.nonzero(scores >= thresholds)
    candidates = Detections(xyxy[box_indices], scores[box_indices, class_ids], class_ids)
    return candidates, source_cells[box_indices]
