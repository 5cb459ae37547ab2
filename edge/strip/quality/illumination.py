"""Detection of lanes of the strip that are unlit or saturated.

A lighting fault stays in the same columns while the strip moves, so a lane counts only if it is
dark or white in every block of a window. A hole, a patch or a bright mark ends sooner.
"""

from typing import NamedTuple

import cv2
import numpy as np

from edge.common.types import BoolArray, FloatArray, GrayImage
from edge.strip.quality.block_masks import (
    compute_window_maxima,
    compute_window_means,
    compute_window_minima,
    expand_windows,
)
from edge.strip.quality.block_profiles import FINE_CELL_PX, compute_interior_mask
from edge.strip.quality.edge_detection import EDGE_TRANSITION_PX, MIN_EDGE_DETECTION_WIDTH_PX

GLARE_GRAY_LEVEL = 248
"""Clipped noise lowers the mean of a saturated cell by a few gray levels."""
_MIN_GLARE_WIDTH_PX = 24
"""A narrower white line is more likely a scratch, and one in a tile is a bright defect."""
_MIN_UNLIT_WIDTH_PX = 128
_MIN_INTERIOR_FRACTION = 0.3
"""A cell is steel if it lies between the edges in this fraction of a window's blocks. A faint edge
is detected only intermittently."""
_MIN_REFERENCE_WIDTH_PX = 48
"""A narrower bright streak is not a reference for the brightness of the steel beside it."""


class _DimLaneLimit(NamedTuple):
    """A lane is unlit if it is this much darker than the brightest steel within a radius.

    Attributes:
        max_ratio: The lane's brightness, relative to that steel.
        min_width_px: The least width of the lane.
        radius_fraction: The radius, as a fraction of the image width.
    """

    max_ratio: float
    min_width_px: int
    radius_fraction: float


_DIM_LANE_LIMITS = (
    # A lamp's profile may fall to half at the sides, so only an abrupt step to half is a fault.
    _DimLaneLimit(max_ratio=0.55, min_width_px=28, radius_fraction=0.025),
    _DimLaneLimit(max_ratio=0.47, min_width_px=24, radius_fraction=0.1),
    # A narrow lane must be darker, or it may be a streak in the steel.
    _DimLaneLimit(max_ratio=0.36, min_width_px=FINE_CELL_PX, radius_fraction=0.1),
    _DimLaneLimit(max_ratio=0.31, min_width_px=48, radius_fraction=1),
)
_MAX_DIM_RATIO = max(limit.max_ratio for limit in _DIM_LANE_LIMITS)


def find_lighting_faults(
    cell_levels: FloatArray, edges_px: FloatArray, min_brightness: float
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the blocks with an unlit lane, and of those with a saturated lane.

    Args:
        cell_levels: The gray levels of the fine cells, of shape (blocks, cells).
        edges_px: The left and right edge of each block, of shape (blocks, 2).
        min_brightness: The camera's `min_brightness`. With 0, no lane is unlit.
    """
    block_count, cell_count = cell_levels.shape
    interior_px = edges_px + np.array([EDGE_TRANSITION_PX, -EDGE_TRANSITION_PX])
    is_interior = compute_interior_mask(interior_px, cell_count, FINE_CELL_PX)
    levels = np.asarray(cv2.convertScaleAbs(cell_levels), np.uint8)
    darkest_level, brightest_level, _, _ = cv2.minMaxLoc(levels, is_interior.view(np.uint8))
    max_dim_level = max(min_brightness, _MAX_DIM_RATIO * brightest_level)
    if max_dim_level <= darkest_level and brightest_level < GLARE_GRAY_LEVEL:
        return np.zeros(block_count, bool), np.zeros(block_count, bool)

    # The background is made black for the minima and white for the maxima, so it matches no test.
    min_levels = compute_window_minima(levels * is_interior)
    max_levels = compute_window_maxima(levels)
    # Beyond an edge that is missing in some blocks, a cell must be interior in the whole window.
    edge_counts = np.isfinite(edges_px).sum(axis=1, keepdims=True)
    weights = np.where(edge_counts == edge_counts.max(), 1, 1.01 * _MIN_INTERIOR_FRACTION)
    interior_fractions = compute_window_means(weights.astype(np.float32) * is_interior)
    max_levels[interior_fractions < _MIN_INTERIOR_FRACTION] = 255

    has_glare = has_wide_lane(min_levels >= GLARE_GRAY_LEVEL, _MIN_GLARE_WIDTH_PX)
    has_glare &= cell_count * FINE_CELL_PX >= MIN_EDGE_DETECTION_WIDTH_PX
    is_unlit = np.zeros(len(has_glare), bool)
    if min_brightness:
        is_unlit = has_wide_lane(max_levels < min_brightness, _MIN_UNLIT_WIDTH_PX)
        # Beside glare, steel that is correctly exposed is relatively dark.
        is_unlit |= _find_dim_windows(min_levels, max_levels) & ~has_glare
    return expand_windows(is_unlit, block_count), expand_windows(has_glare, block_count)


def _find_dim_windows(min_levels: GrayImage, max_levels: GrayImage) -> BoolArray:
    """Mark the windows with a lane that is much darker than the steel beside it."""
    is_dim = np.zeros(len(min_levels), bool)
    darkest_ratio = max_levels.min() / max(1, float(min_levels.max()))
    lit_levels = cv2.erode(min_levels, _create_row_kernel(_MIN_REFERENCE_WIDTH_PX))
    width_px = FINE_CELL_PX * min_levels.shape[1]
    for max_ratio, min_width_px, radius_fraction in _DIM_LANE_LIMITS:
        if darkest_ratio < max_ratio:
            span_px = int(2 * radius_fraction * width_px) + _MIN_REFERENCE_WIDTH_PX
            reference_levels = cv2.dilate(lit_levels, _create_row_kernel(span_px))
            is_dim |= has_wide_lane(
                max_levels < np.float32(max_ratio) * reference_levels, min_width_px
            )
    return is_dim


def has_wide_lane(cell_mask: BoolArray, min_width_px: int) -> BoolArray:
    """Return whether each row of the mask has a run of set cells of at least `min_width_px`."""
    if not cell_mask.any():
        return np.zeros(len(cell_mask), bool)
    kernel = _create_row_kernel(min_width_px)
    eroded_mask = cv2.erode(cell_mask.view(np.uint8), kernel, borderValue=(0,))
    return np.asarray(eroded_mask.any(axis=1))


def _create_row_kernel(width_px: int) -> GrayImage:
    return np.ones((1, width_px // FINE_CELL_PX), np.uint8)
