"""Detection of brief lighting faults that leave a region of the strip black or white.

A hole or a notch is blank too, but it shows the background within a sharp outline. A blank region
of the other polarity, or with a gradual border, is steel that was not seen.
"""

import cv2
import numpy as np

from edge.common.types import BoolArray, FloatArray
from edge.strip.quality.block_masks import compute_window_minima, expand_windows
from edge.strip.quality.block_profiles import FINE_CELL_PX
from edge.strip.quality.illumination import GLARE_GRAY_LEVEL, has_wide_lane

_MIN_REGION_BLOCKS = 3
_MIN_REGION_WIDTH_PX = 64
_EDGE_INSET_PX = 16
_OUTLINE_WIDTH_CELLS = 3
_MIN_OUTLINE_STEP_FRACTION = 0.6
"""The fraction of the contrast with the steel that a hole's outline spans within its width."""


def find_blank_regions(
    cell_levels: FloatArray, edges_px: FloatArray, min_brightness: float
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the blocks with a black region, and of those with a white region.

    Args:
        cell_levels: The gray levels of the fine cells, of shape (blocks, cells).
        edges_px: The left and right edge of each block, of shape (blocks, 2). With no edge in view
            the background is unknown, and nothing is marked.
        min_brightness: The gray level below which a cell is black.
    """
    block_count, cell_count = cell_levels.shape
    masks = np.zeros(block_count, bool), np.zeros(block_count, bool)
    # A fault at one side displaces the detected edge, so the median edges delimit the steel.
    left_px, right_px = np.sort(edges_px, axis=0)[block_count // 2].tolist()
    start_cell = int(max(left_px + _EDGE_INSET_PX, 0)) // FINE_CELL_PX
    end_cell = int(min(right_px - _EDGE_INSET_PX, cell_count * FINE_CELL_PX)) // FINE_CELL_PX
    if (
        block_count < _MIN_REGION_BLOCKS
        or (end_cell - start_cell) * FINE_CELL_PX < _MIN_REGION_WIDTH_PX
        or (start_cell, end_cell) == (0, cell_count)
    ):
        return masks
    levels = cell_levels[:, start_cell:end_cell]
    darkest_level, brightest_level, _, _ = cv2.minMaxLoc(levels)
    if darkest_level >= min_brightness and brightest_level < GLARE_GRAY_LEVEL:
        return masks

    is_backlit = np.median(cell_levels[:, 0 if start_cell else -1]) >= GLARE_GRAY_LEVEL
    steps = np.abs(levels[:, _OUTLINE_WIDTH_CELLS:] - levels[:, :-_OUTLINE_WIDTH_CELLS])
    steel_level = np.median(levels)
    for mask, is_blank, blank_level, matches_background in (
        (masks[0], levels < min_brightness, min_brightness, not is_backlit),
        (masks[1], levels >= GLARE_GRAY_LEVEL, GLARE_GRAY_LEVEL, is_backlit),
    ):
        if matches_background:
            min_step = _MIN_OUTLINE_STEP_FRACTION * abs(steel_level - blank_level)
            is_blank[steps.max(axis=1) >= min_step] = False
        is_blank_window = compute_window_minima(is_blank.view(np.uint8), _MIN_REGION_BLOCKS) > 0
        mask |= expand_windows(has_wide_lane(is_blank_window, _MIN_REGION_WIDTH_PX), block_count)
    return masks
