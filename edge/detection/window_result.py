"""The detection result of one window, before suppression."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from edge.common.geometry import BoundingBox
from edge.common.types import FloatArray
from edge.domain.detections import Detections
from edge.inference.yolo_head import SEGMENTATION_STRIDE


class WindowResult(NamedTuple):
    """The candidates and the segmentation map of the valid region of one window or patch."""

    candidates: Detections
    """Boxes in strip coordinates, not yet suppressed."""
    segmentation_map: FloatArray
    """[rows, columns, classes] logits, one for each `SEGMENTATION_STRIDE` pixels."""
    origin: tuple[int, int]
    """The strip position (x, y) at which `segmentation_map` starts."""
    is_flooded: bool = False
    """Whether candidates were dropped because there were too many."""

    def limit_candidates(self, max_count: int | None) -> "WindowResult":
        """Keep the `max_count` highest-scoring candidates. None and 0 mean no limit."""
        if not max_count or len(self.candidates) <= max_count:
            return self
        top_indices = np.argpartition(-self.candidates.scores, max_count)[:max_count]
        return self._replace(candidates=self.candidates[top_indices], is_flooded=True)


def assemble_segmentation_map(
    window_results: Iterable[WindowResult], region: BoundingBox, class_count: int
) -> FloatArray:
    """Paste the segmentation maps of several windows into one map.

    Args:
        window_results: Results that lie within `region`.
        region: The extent of the map, in strip coordinates.
        class_count: The number of channels in each map.

    Returns:
        [rows, columns, classes] logits. Cells that no window covers are minus infinity.
    """
    x0, y0, x1, y1 = region
    shape = (y1 - y0) // SEGMENTATION_STRIDE, (x1 - x0) // SEGMENTATION_STRIDE, class_count
    assembled_map = np.full(shape, -np.inf, np.float32)
    for result in window_results:
        origin_x, origin_y = result.origin
        top, left = (origin_y - y0) // SEGMENTATION_STRIDE, (origin_x - x0) // SEGMENTATION_STRIDE
        row_count, column_count = result.segmentation_map.shape[:2]
        assembled_map[top : top + row_count, left : left + column_count] = result.segmentation_map
    return assembled_map
