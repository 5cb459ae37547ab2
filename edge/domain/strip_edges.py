"""The position of the strip in an image, so that nothing is detected in the background."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edge.common.geometry import BoundingBox
from edge.common.types import BoolArray, FloatArray, IntArray

EDGE_BLOCK_ROWS = 32
"""The number of consecutive rows that share one pair of edge positions."""
_EDGE_INSET_PX = 12
"""A box whose center is this close to an edge is a detection of the edge itself."""


class StripEdges(NamedTuple):
    """The left and right edge of the strip, in camera columns, for each block of rows.

    An edge that is out of view is infinite. In a block with no steel, `left` exceeds `right`.
    """

    top_row: int
    """The strip row at which the first block starts."""
    left: FloatArray
    """[blocks]."""
    right: FloatArray
    """[blocks]."""

    def get_block_indices(self, rows: FloatArray | IntArray) -> IntArray:
        """Return the block of each strip row. A row outside all blocks gets the nearest one."""
        block_indices = (rows - self.top_row) // EDGE_BLOCK_ROWS
        # On short arrays, `np.clip` takes several times as long as these two calls.
        return np.minimum(np.maximum(block_indices, 0), len(self.left) - 1).astype(np.intp)

    def contains_box_centers(self, xyxy: FloatArray) -> BoolArray:
        """Return an [N] mask of the [N, 4] boxes, in strip coordinates, centered on the steel."""
        center_x = (xyxy[:, 0] + xyxy[:, 2]) / 2
        block_indices = self.get_block_indices((xyxy[:, 1] + xyxy[:, 3]) / 2)
        left_limits = self.left[block_indices] + _EDGE_INSET_PX
        right_limits = self.right[block_indices] - _EDGE_INSET_PX
        is_on_strip: BoolArray = (center_x > left_limits) & (center_x < right_limits)
        return is_on_strip

    def compute_cell_mask(
        self, region: BoundingBox, stride: int, inset_px: float = _EDGE_INSET_PX
    ) -> BoolArray:
        """Return a [rows, columns] mask of the cells of a region that are centered on the steel.

        Args:
            region: The region, in strip coordinates.
            stride: The side of a cell, in pixels.
            inset_px: How far inside both edges a center must lie. It may be negative.
        """
        x0, y0, x1, y1 = region
        center_x = np.arange(x0, x1, stride) + stride / 2
        block_indices = self.get_block_indices(np.arange(y0, y1, stride))
        left_limits = self.left[block_indices, None] + inset_px
        right_limits = self.right[block_indices, None] - inset_px
        mask = np.ones((len(block_indices), len(center_x)), bool)
        # For speed, only the columns that an edge reaches in some row are compared.
        left_end = np.count_nonzero(center_x <= left_limits.max(initial=-np.inf))
        right_start = len(center_x) - np.count_nonzero(center_x >= right_limits.min(initial=np.inf))
        mask[:, :left_end] = center_x[:left_end] > left_limits
        mask[:, right_start:] &= center_x[right_start:] < right_limits
        return mask
