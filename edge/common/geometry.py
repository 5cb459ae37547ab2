"""Geometry of axis-aligned bounding boxes, as single tuples and as arrays."""

from collections.abc import Iterable

import numpy as np

from edge.common.types import FloatArray

BoundingBox = tuple[int, int, int, int]
"""(x0, y0, x1, y1) in zero-based pixel coordinates. x1 and y1 are exclusive."""


def intersect_boxes(first: BoundingBox, second: BoundingBox) -> BoundingBox | None:
    """Return the intersection of two boxes, or None if it has no area."""
    x0, y0 = max(first[0], second[0]), max(first[1], second[1])
    x1, y1 = min(first[2], second[2]), min(first[3], second[3])
    return (x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None


def compute_box_area(box: BoundingBox) -> int:
    x0, y0, x1, y1 = box
    return (x1 - x0) * (y1 - y0)


def compute_enclosing_box(boxes: Iterable[BoundingBox]) -> BoundingBox:
    """Return the smallest box that contains all of `boxes`, which must not be empty."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def pad_box(box: BoundingBox, padding_px: int) -> BoundingBox:
    """Return the box enlarged by `padding_px` on every side, without clipping it."""
    x0, y0, x1, y1 = box
    return x0 - padding_px, y0 - padding_px, x1 + padding_px, y1 + padding_px


def translate_box(box: BoundingBox, dx: int, dy: int) -> BoundingBox:
    """Return the box moved right by `dx` pixels and down by `dy` pixels."""
    x0, y0, x1, y1 = box
    return x0 + dx, y0 + dy, x1 + dx, y1 + dy


def compute_axis_overlaps(
    first_boxes: FloatArray, second_boxes: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the pairwise overlap lengths of two sets of boxes, of shapes (N, 4) and (M, 4).

    Returns:
        The overlaps in x and in y, each of shape (N, M). A negative value is the distance between
        the two boxes on that axis.
    """
    first, second = first_boxes[:, None], second_boxes
    x_overlap = np.minimum(first[..., 2], second[:, 2]) - np.maximum(first[..., 0], second[:, 0])
    y_overlap = np.minimum(first[..., 3], second[:, 3]) - np.maximum(first[..., 1], second[:, 1])
    return x_overlap, y_overlap


def compute_iou(first_boxes: FloatArray, second_boxes: FloatArray) -> FloatArray:
    """Return the (N, M) intersection over union of boxes of shapes (N, 4) and (M, 4)."""
    x_overlap, y_overlap = compute_axis_overlaps(first_boxes, second_boxes)
    intersection = np.maximum(x_overlap, 0) * np.maximum(y_overlap, 0)
    union = _compute_areas(first_boxes)[:, None] + _compute_areas(second_boxes) - intersection
    iou: FloatArray = intersection / union
    return iou


def _compute_areas(boxes: FloatArray) -> FloatArray:
    areas: FloatArray = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    return areas
