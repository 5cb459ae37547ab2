"""Measurement of both strip edges in one image, and of the evidence that one of them is false.

Positions are margins: the distance from each image border to the edge on that side, in pixels.
Each array has shape (blocks, 2), for the left and the right side.
"""

from typing import NamedTuple

import cv2
import numpy as np

from edge.common.types import BoolArray, FloatArray
from edge.strip.quality.block_masks import remove_short_runs
from edge.strip.quality.block_profiles import FINE_CELL_PX, BlockProfiles
from edge.strip.quality.edge_detection import (
    MAX_BACKGROUND_GRAY_LEVEL,
    MIN_EDGE_DETECTION_WIDTH_PX,
    find_left_edges_px,
    measure_edge_sharpness,
)
from edge.strip.quality.edge_state import is_much_darker
from edge.strip.quality.hidden_edges import find_hidden_margins_px
from edge.strip.quality.illumination import GLARE_GRAY_LEVEL

_MIN_SHARP_EDGE_SHARPNESS = 0.7
_MAX_DEFOCUSED_EDGE_SHARPNESS = 0.55
_MAX_LAMP_BORDER_SHARPNESS = 0.42
_ADJACENT_BACKGROUND_CELLS = 4
"""How far outside an edge its adjacent background is sampled."""
_MIN_SHADOW_RATIO = 1.25
_MIN_SHADOW_GRAY_LEVELS = 2.5


class EdgeMeasurement(NamedTuple):
    """The edges as they appear in each block.

    Attributes:
        margins_px: The margins, or minus infinity where no edge is in view.
        sharpness: The result of `measure_edge_sharpness`.
        background_levels: The gray level at the image border. It is 0 if a lane beside the edge is
            much darker than that, since such a lane may be unlit steel.
    """

    margins_px: FloatArray
    sharpness: FloatArray
    background_levels: FloatArray

    @property
    def has_sharp_edges(self) -> BoolArray:
        """A [blocks] mask of the blocks in which both edges are in view and in focus."""
        return np.asarray(self.sharpness.min(axis=1) >= _MIN_SHARP_EDGE_SHARPNESS)

    @property
    def has_defocused_edge(self) -> BoolArray:
        """A [blocks] mask of the blocks with a gradual edge, in an image that has a sharp one."""
        is_gradual = (self.margins_px > 0) & (self.sharpness <= _MAX_DEFOCUSED_EDGE_SHARPNESS)
        has_sharp_edge = self.sharpness.max() >= _MIN_SHARP_EDGE_SHARPNESS
        return np.asarray(is_gradual.any(axis=1) & has_sharp_edge)

    @property
    def is_soft(self) -> BoolArray:
        """The mask of the edges that are as gradual as a lamp's border, opposite a sharp edge."""
        is_gradual = (self.margins_px > 0) & (self.sharpness <= _MAX_LAMP_BORDER_SHARPNESS)
        return np.asarray(is_gradual & (self.sharpness[:, ::-1] >= _MIN_SHARP_EDGE_SHARPNESS))


def measure_edges(profiles: BlockProfiles) -> EdgeMeasurement:
    """Detect the outermost step between background and steel on each side."""
    block_count, width_px = profiles.levels.shape
    margins_px, sharpness = np.full((block_count, 2), -np.inf), np.zeros((block_count, 2))
    background_levels = profiles.fine_cell_levels[:, [0, -1]]
    if width_px < MIN_EDGE_DETECTION_WIDTH_PX:
        return EdgeMeasurement(margins_px, sharpness, background_levels)
    sides = [
        (profiles.levels, profiles.fine_cell_levels),
        (profiles.levels[:, ::-1], np.asarray(cv2.flip(profiles.fine_cell_levels, 1), np.float32)),
    ]
    for side, (levels, cell_levels) in enumerate(sides):
        margins_px[:, side] = edges_px = find_left_edges_px(levels, cell_levels)
        sharpness[:, side] = measure_edge_sharpness(levels, edges_px)
        adjacent_cells = np.maximum(edges_px / FINE_CELL_PX - _ADJACENT_BACKGROUND_CELLS, 0)
        adjacent_levels = cell_levels[np.arange(block_count), adjacent_cells.astype(np.intp)]
        max_levels = _MIN_SHADOW_RATIO * adjacent_levels + _MIN_SHADOW_GRAY_LEVELS
        background_levels[background_levels[:, side] > max_levels, side] = 0
    return EdgeMeasurement(margins_px, sharpness, background_levels)


def replace_false_edges(
    profiles: BlockProfiles, edges: EdgeMeasurement, min_brightness: float
) -> tuple[FloatArray, BoolArray]:
    """Replace each border of a lighting fault with the faint edge beyond it, or with no edge.

    Returns:
        The corrected margins, and the mask of those that were replaced.
    """
    is_false = _find_mismatched_edges(edges)
    margins_px = np.where(is_false, -np.inf, edges.margins_px)
    cell_levels = profiles.fine_cell_levels
    # The fine cells start at the left border, so they may end short of the right one.
    sides = (cell_levels, 0), (cell_levels[:, ::-1], profiles.levels.shape[1] % FINE_CELL_PX)
    for side, (levels, offset_px) in enumerate(sides):
        hidden_px = find_hidden_margins_px(levels, edges.margins_px[:, side], min_brightness)
        if (is_hidden := np.isfinite(hidden_px)).any():
            margins_px[is_hidden, side] = hidden_px[is_hidden] + offset_px
            is_false[:, side] |= is_hidden
    return margins_px, is_false


def _find_mismatched_edges(edges: EdgeMeasurement) -> BoolArray:
    """Mark the edges that differ from the opposite edge as only a lighting fault does."""
    margins_px, levels = edges.margins_px, edges.background_levels
    is_darker = is_much_darker(levels, levels[:, ::-1]) & (margins_px.min(axis=1)[:, None] > 0)
    if not is_darker.any():
        return np.zeros(margins_px.shape, bool)
    # With one white and one dark side, either glare covers a side of a front-lit strip, or a side
    # of a backlit strip is unlit. The fault includes that side's margin, so it has the wider one.
    is_opposite = is_darker & (levels <= MAX_BACKGROUND_GRAY_LEVEL)
    is_opposite &= levels[:, ::-1] >= GLARE_GRAY_LEVEL
    has_wider_margin = margins_px >= margins_px[:, ::-1]
    is_false = np.where(
        is_opposite.any(axis=1)[:, None], has_wider_margin, is_darker & edges.is_soft
    )
    return np.column_stack([remove_short_runs(side_mask) for side_mask in is_false.T])
