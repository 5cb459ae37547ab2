"""Detection of the strip's edges against a dark or backlit background."""

import cv2
import numpy as np

from edge.common.types import FloatArray
from edge.strip.quality.block_masks import remove_short_runs
from edge.strip.quality.block_profiles import FINE_CELL_PX

MIN_EDGE_DETECTION_WIDTH_PX = 512
"""A narrower image is a tile of steel, in which a dark side is more likely a defect than an edge.
"""
SATURATED_GRAY_LEVEL = 250
EDGE_TRANSITION_PX = 8
"""The distance within which the gray level changes from background to steel."""
MAX_BACKGROUND_GRAY_LEVEL = 64
_MIN_STEP_RATIO = 1.6
_MIN_STEP_GRAY_LEVELS = 8
"""Steel is brighter than the background by `_MIN_STEP_RATIO`, plus this many gray levels."""
_WEAK_STEP_RATIO = 1.3
_WEAK_STEP_GRAY_LEVELS = 5
_MAX_WEAK_BACKGROUND_LEVEL = 44
"""A block with no such step may have a weaker one, where dull steel meets a glow beside it."""
_SHARPNESS_OFFSETS_PX = np.array([-12, -3, 2, 11])


def find_left_edges_px(profiles: FloatArray, cell_levels: FloatArray) -> FloatArray:
    """Find the column at which the background on the left ends, in each block of rows.

    Args:
        profiles: The mean gray level of each column, of shape (blocks, width).
        cell_levels: The same, averaged over cells of `FINE_CELL_PX` columns.

    Returns:
        The column for each block, or minus infinity where no edge is in view.
    """
    edges_px = np.full(len(profiles), -np.inf)
    border_levels = cell_levels[:, 0]
    is_backlit = border_levels >= SATURATED_GRAY_LEVEL
    has_background = is_backlit | (border_levels <= MAX_BACKGROUND_GRAY_LEVEL)
    block_indices = np.flatnonzero(remove_short_runs(has_background))
    if not len(block_indices):
        return edges_px

    def select_blocks(levels: FloatArray) -> FloatArray:
        """Invert the backlit blocks too, so that every background is dark."""
        if is_backlit.any():
            levels = np.where(is_backlit[:, None], 255 - levels, levels)
        return levels if len(block_indices) == len(levels) else levels[block_indices]

    start_px, end_px = _find_search_range_px(select_blocks(cell_levels))
    levels = select_blocks(profiles[:, start_px:end_px])
    smoothed_levels = np.asarray(cv2.blur(levels, (5, 1)), np.float32)

    levels_before = np.maximum.accumulate(smoothed_levels, axis=1)[:, : -2 * EDGE_TRANSITION_PX]
    # The level must stay high, or a bright speck on the background would be taken for the strip.
    levels_after = np.minimum(
        smoothed_levels[:, EDGE_TRANSITION_PX:-EDGE_TRANSITION_PX],
        smoothed_levels[:, 2 * EDGE_TRANSITION_PX :],
    )
    is_step = levels_after >= _MIN_STEP_RATIO * levels_before + _MIN_STEP_GRAY_LEVELS
    is_step &= levels_before <= MAX_BACKGROUND_GRAY_LEVEL
    if not (has_step := is_step.any(axis=1, keepdims=True)).all():
        is_weak_step = levels_after >= _WEAK_STEP_RATIO * levels_before + _WEAK_STEP_GRAY_LEVELS
        is_step |= is_weak_step & (levels_before <= _MAX_WEAK_BACKGROUND_LEVEL) & ~has_step

    # Locate each edge where its transition crosses the midpoint between background and steel.
    step_indices = np.flatnonzero(is_step.any(axis=1))
    step_columns = is_step[step_indices].argmax(axis=1)
    transition_columns = step_columns[:, None] + np.arange(2 * EDGE_TRANSITION_PX + 1)
    transitions = smoothed_levels[step_indices[:, None], transition_columns]
    midpoint_levels = (transitions[:, :1] + transitions[:, -1:]) / 2
    crossing_offsets = (transitions >= midpoint_levels).argmax(axis=1)
    edges_px[block_indices[step_indices]] = start_px + step_columns + crossing_offsets
    return np.where(remove_short_runs(np.isfinite(edges_px)), edges_px, -np.inf)


def _find_search_range_px(cell_levels: FloatArray) -> tuple[int, int | None]:
    """Return the columns that contain the left edge of every block, to shorten the search."""
    min_levels, end_px = cell_levels.min(axis=0), None
    # The edge precedes the first cell that is too bright for background in every block.
    is_steel = min_levels > MAX_BACKGROUND_GRAY_LEVEL
    if is_steel.any():
        end_cell = int(is_steel.argmax()) + 1
        cell_levels = cell_levels[:, :end_cell]
        end_px = end_cell * FINE_CELL_PX + 4 * EDGE_TRANSITION_PX
    # It follows the cells that are too dark for steel in every block.
    is_bright = cell_levels.max(axis=0) >= _WEAK_STEP_RATIO * min_levels[0] + _WEAK_STEP_GRAY_LEVELS
    return max(0, int(is_bright.argmax()) * FINE_CELL_PX - 3 * EDGE_TRANSITION_PX), end_px


def measure_edge_sharpness(profiles: FloatArray, edges_px: FloatArray) -> FloatArray:
    """Return the fraction of each left edge's step that lies within 5 px, or 0 for no edge.

    A Gaussian blur of 3 px leaves about 0.6, and one of 8 px about 0.3.
    """
    columns = np.maximum(edges_px, 0).astype(np.intp)[:, None] + _SHARPNESS_OFFSETS_PX
    columns = np.minimum(np.maximum(columns, 0), profiles.shape[1] - 1)
    levels = profiles[np.arange(len(profiles))[:, None], columns]
    inner_steps = np.abs(levels[:, 2] - levels[:, 1])
    outer_steps = np.maximum(np.abs(levels[:, 3] - levels[:, 0]), 1)
    sharpness: FloatArray = (edges_px > 0) * inner_steps / outer_steps
    return sharpness
