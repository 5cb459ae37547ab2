"""Following a long defect down a band's segmentation map, beyond the end of its bounding box."""

import numpy as np

from edge.common.geometry import BoundingBox
from edge.common.types import FloatArray
from edge.inference.input_spec import MARGIN_PX
from edge.inference.yolo_head import (
    SEGMENTATION_STRIDE,
    STREAK_LOGIT_THRESHOLD,
    get_segmentation_slice,
)

_MIN_STREAK_ASPECT_RATIO = 2


def is_streak(box: BoundingBox) -> bool:
    """Return whether a box is at least twice as long, along the strip, as it is wide."""
    x0, y0, x1, y1 = box
    return y1 - y0 >= _MIN_STREAK_ASPECT_RATIO * (x1 - x0)


def extend_box_along_segmentation(
    box: BoundingBox,
    end_row: int,
    class_map: FloatArray,
    map_top: int,
    *,
    logit_threshold: float = STREAK_LOGIT_THRESHOLD,
    min_positive_fraction: float | None = None,
) -> int:
    """Follow the columns of a box down the strip while the segmentation map is positive.

    One row of negative cells is tolerated. Event tracking and anomaly fusion must both use this
    function: if they disagreed, anomaly boxes would duplicate the events of known classes.

    Args:
        box: The box, in strip coordinates. Only its columns are used.
        end_row: The strip row up to which the defect is already known to extend.
        class_map: [rows, columns] logits of one class. Its first column is at `-MARGIN_PX`.
        map_top: The strip row at which `class_map` starts.
        logit_threshold: A cell is positive if its logit is above this value.
        min_positive_fraction: The fraction of the box's columns that must be positive for a row
            to count. By default, one cell is enough.

    Returns:
        The strip row at which the last positive row of cells ends, or `end_row` if there is none.
    """
    x0, _, x1, _ = box
    logits = class_map[:, get_segmentation_slice(x0 + MARGIN_PX, x1 + MARGIN_PX)]
    min_cell_count = 1 if min_positive_fraction is None else min_positive_fraction * logits.shape[1]
    for row_index in range(max(0, (end_row - map_top) // SEGMENTATION_STRIDE), len(logits)):
        cell_top = map_top + row_index * SEGMENTATION_STRIDE
        if cell_top - end_row > SEGMENTATION_STRIDE:
            break
        if np.count_nonzero(logits[row_index] > logit_threshold) >= min_cell_count:
            end_row = cell_top + SEGMENTATION_STRIDE
    return end_row
