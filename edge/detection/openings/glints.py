"""Rejection of white holes among other white marks: of a group of glints, some are round."""

import numpy as np

from edge.common.geometry import BoundingBox, pad_box
from edge.common.types import BoolArray
from edge.detection.openings.block_profiles import BLOCK_ROWS
from edge.detection.openings.hole_scoring import RING_PX

_GLINT_RADIUS_PX = 96
_GLINT_RADIUS_BLOCKS = _GLINT_RADIUS_PX // BLOCK_ROWS
_MIN_GLINT_CELLS = 40
"""A white region with this many other white cells within `_GLINT_RADIUS_PX` is a glint."""


class GlintMap:
    """The white cells of a band that belong to no opening. Boxes are in strip coordinates.

    Args:
        is_white: A [blocks, columns] mask.
        top_row: The strip row at which its first block starts.
    """

    def __init__(self, is_white: BoolArray, top_row: int) -> None:
        self._is_glint = is_white.copy()
        self._top_row = top_row

    def exclude_opening(self, box: BoundingBox) -> None:
        self._is_glint[self._get_cells(pad_box(box, RING_PX))] = False

    def has_nearby_glints(self, box: BoundingBox) -> bool:
        cells = self._get_cells(pad_box(box, _GLINT_RADIUS_PX))
        return bool(np.count_nonzero(self._is_glint[cells]) >= _MIN_GLINT_CELLS)

    def has_nearby_visited_glints(self, block: int, column: int, is_visited: BoolArray) -> bool:
        """Return whether a cell lies among the glints in the [blocks, columns] mask `is_visited`.

        While the search is in progress, an unvisited cell may still turn out to be an opening.
        """
        cells = (
            slice(max(0, block - _GLINT_RADIUS_BLOCKS), block + _GLINT_RADIUS_BLOCKS + 1),
            slice(max(0, column - _GLINT_RADIUS_PX), column + _GLINT_RADIUS_PX + 1),
        )
        return bool(np.count_nonzero(self._is_glint[cells] & is_visited[cells]) >= _MIN_GLINT_CELLS)

    def _get_cells(self, box: BoundingBox) -> tuple[slice, slice]:
        x0, y0, x1, y1 = box
        y0, y1 = max(0, y0 - self._top_row), max(0, y1 - self._top_row)
        return slice(y0 // BLOCK_ROWS, -(-y1 // BLOCK_ROWS)), slice(max(0, x0), x1)
