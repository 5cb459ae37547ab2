"""Location of a strip edge that lies beyond the border of a failed lamp.

The border between lit and unlit steel looks like a strip edge. Stray light usually still shows the
true edge beyond it, as a faint step that is followed by a plateau.
"""

import cv2
import numpy as np

from edge.common.types import FloatArray
from edge.strip.quality.block_masks import (
    MIN_RUN_BLOCKS,
    compute_window_means,
    compute_window_minima,
)
from edge.strip.quality.block_profiles import FINE_CELL_PX
from edge.strip.quality.edge_detection import MAX_BACKGROUND_GRAY_LEVEL

_TRANSITION_CELLS = 3
_PLATEAU_CELLS = 4
_MIN_STEP_RATIO = 1.3
_MIN_STEP_GRAY_LEVELS = 1.5
_MAX_PLATEAU_VARIATION = 0.35
"""As a fraction of the step. The glow beside a real edge rises steadily, and so exceeds it."""
_MAX_BORDER_MOVEMENT_PX = 4
_MAX_WANDER_PX = 24


def find_hidden_margins_px(
    cell_levels: FloatArray, margins_px: FloatArray, min_brightness: float
) -> FloatArray:
    """Find a faint edge on the left, between the image border and the lit steel.

    Args:
        cell_levels: The gray levels of the fine cells, of shape (blocks, cells).
        margins_px: The detected edge of each block, or minus infinity if there is none.
        min_brightness: The gray level below which steel is unlit.

    Returns:
        The column of the faint edge in each block, or NaN where there is none.
    """
    hidden_margins_px = np.full(len(margins_px), np.nan)
    if cell_levels[:, 0].min() > MAX_BACKGROUND_GRAY_LEVEL:
        return hidden_margins_px
    lit_start_px = _find_lit_starts_px(cell_levels, margins_px, min_brightness)
    end_cells = compute_window_minima(
        (lit_start_px // FINE_CELL_PX - 1).astype(np.float32)[:, None]
    )
    cell_count = int(end_cells.max())
    step_count = cell_count - _TRANSITION_CELLS - _PLATEAU_CELLS + 1
    if step_count <= 0:
        return hidden_margins_px

    levels = compute_window_means(cell_levels[:, :cell_count])
    is_searched = np.arange(cell_count, dtype=np.float32) < end_cells
    plateaus = np.s_[:, _TRANSITION_CELLS : _TRANSITION_CELLS + step_count]
    kernel = np.ones((1, _PLATEAU_CELLS), np.uint8)
    levels_after = cv2.erode(levels * is_searched, kernel, anchor=(0, 0))[plateaus]
    # Usually the background is uniform, which a comparison with its first cell shows fastest.
    if not (levels_after >= _MIN_STEP_RATIO * levels[:, :1] + _MIN_STEP_GRAY_LEVELS).any():
        return hidden_margins_px

    levels_before = np.maximum.accumulate(levels, axis=1)[:, :step_count]
    is_step = levels_after >= _MIN_STEP_RATIO * levels_before + _MIN_STEP_GRAY_LEVELS
    is_step &= levels_after <= MAX_BACKGROUND_GRAY_LEVEL
    step_heights = levels_after - levels_before
    plateau_ranges = cv2.dilate(levels, kernel, anchor=(0, 0))[plateaus] - levels_after
    is_step &= plateau_ranges <= _MAX_PLATEAU_VARIATION * step_heights
    # Unlit steel reaches the lit steel, whereas an object in the background ends before it.
    reversed_levels = np.where(is_searched, levels, np.inf)[:, ::-1]
    min_levels_after = np.minimum.accumulate(reversed_levels, axis=1)[:, ::-1][plateaus]
    is_step &= min_levels_after >= levels_before + step_heights / 2

    window_blocks = len(margins_px) - len(levels) + 1
    for window_index in np.flatnonzero(is_step.any(axis=1)).tolist():
        step_index = int(np.where(is_step[window_index], step_heights[window_index], 0).argmax())
        # The darker the cells of the transition, the later the step within them.
        transition = levels[window_index, step_index + 1 : step_index + _TRANSITION_CELLS]
        darkness = levels_after[window_index, step_index] - transition
        offset_cells = (darkness / step_heights[window_index, step_index]).clip(0, 1).sum()
        hidden_margins_px[window_index : window_index + window_blocks] = FINE_CELL_PX * (
            step_index + 1 + offset_cells
        )
    if _is_moving(lit_start_px[np.isfinite(hidden_margins_px + margins_px)]):
        hidden_margins_px[:] = np.nan
    return hidden_margins_px


def _find_lit_starts_px(
    cell_levels: FloatArray, margins_px: FloatArray, min_brightness: float
) -> FloatArray:
    """Return the column at which the lit steel begins in each block.

    That is not the detected edge if the lamp's border is too soft to be detected, or if the faint
    edge is itself detected in some blocks.
    """
    if margins_px.min() > 0 and np.ptp(margins_px) <= _MAX_WANDER_PX:
        return margins_px
    half_levels = cell_levels.max(axis=1) / 2
    lit_levels = np.where(margins_px > 0, np.minimum(half_levels, min_brightness), half_levels)
    lit_cells = (cell_levels >= lit_levels[:, None]).argmax(axis=1)
    return np.asarray(np.maximum(margins_px, lit_cells * FINE_CELL_PX))


def _is_moving(margins_px: FloatArray) -> bool:
    """Return whether a border moves steadily, as the edge of a strip in front of a roll does."""
    if len(margins_px) < MIN_RUN_BLOCKS:
        return False
    low_px, high_px = np.quantile(margins_px, [0.1, 0.9])
    # The position of a soft lamp border varies too, but randomly from block to block.
    jitter_px = np.minimum(np.abs(np.diff(margins_px)), _MAX_BORDER_MOVEMENT_PX).mean()
    return bool(high_px - low_px > _MAX_BORDER_MOVEMENT_PX and jitter_px < 1)
