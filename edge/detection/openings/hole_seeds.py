"""Selection of the few points in a band from which a hole is worth tracing at full resolution."""

from typing import NamedTuple

import cv2
import numpy as np

from edge.common.types import BoolArray, GrayImage, IntArray
from edge.detection.openings.block_profiles import BlockProfiles

_DARK_WIDTH_PX = 3
"""A hole is at least this wide."""
_STEEL_WIDTH_PX = 5
_STEEL_OFFSET_PX = 8
"""The distance from a seed to the center of the steel that it is compared with."""
_MAX_LEVEL_RATIO = 0.58
"""The highest gray level of a seed, relative to the darkest of that steel."""
_MIN_CONTRAST = 12
_MIN_UNIFORMITY = 0.7
"""The contrast of a seed against the darkest of that steel, relative to the brightest."""
_MAX_UNFILTERED_CELLS = 512
"""With more dark cells than this, a dense pass is faster than testing each cell."""


class Seed(NamedTuple):
    """A cell of the block profiles that may lie just inside the outline of a hole."""

    block: int
    column: int
    threshold: int
    """The gray level halfway between the seed and the steel beside it."""


def find_seeds(profiles: BlockProfiles, is_dark: BoolArray) -> list[Seed]:
    """Return the dark cells that have uniform, much brighter steel to their left or right.

    Args:
        profiles: The block profiles.
        is_dark: The [blocks, columns] cells that have a hole's gray level and lie on the strip.
    """
    width_px = is_dark.shape[1]
    if width_px <= _STEEL_OFFSET_PX:
        return []
    cells, directions = _find_candidates(profiles, is_dark)
    if not len(cells):
        return []
    steel_cells = cells + directions * _STEEL_OFFSET_PX
    dark_levels = _sample_runs(profiles.minima, cells, _DARK_WIDTH_PX).max(axis=0)
    steel_minima = _sample_runs(profiles.minima, steel_cells, _STEEL_WIDTH_PX).min(axis=0)
    steel_maxima = _sample_runs(profiles.maxima, steel_cells, _STEEL_WIDTH_PX).max(axis=0)
    is_seed = dark_levels < _compute_max_levels(steel_minima[None], steel_maxima[None])[0]
    is_seed &= steel_minima >= _MIN_CONTRAST / (1 - _MAX_LEVEL_RATIO)
    # Of each run, the cell that is furthest from the steel is the least blurred.
    is_seed[1:] &= ~(is_seed[:-1] & (np.diff(cells) == directions[1:]))
    indices = np.flatnonzero(is_seed)
    steel_levels = steel_minima[indices] / 2 + steel_maxima[indices] / 2
    thresholds = ((dark_levels[indices] + steel_levels) / 2).astype(np.intp)
    # A fill with a low threshold cannot leak into a stain next to the hole, so it goes first.
    order = np.argsort(thresholds, kind="stable")
    blocks, columns = np.divmod(cells[indices[order]], width_px)
    return list(map(Seed, blocks.tolist(), columns.tolist(), thresholds[order].tolist()))


def _compute_max_levels(steel_minima: GrayImage, steel_maxima: GrayImage) -> GrayImage:
    """Return the gray level that a seed must be below, for each pair of extremes of the steel."""
    gain = 1 / (1 - _MIN_UNIFORMITY)
    max_levels = cv2.min(
        cv2.addWeighted(steel_minima, gain, steel_maxima, -_MIN_UNIFORMITY * gain, 0),
        cv2.convertScaleAbs(steel_minima, alpha=_MAX_LEVEL_RATIO),
    )
    return np.asarray(max_levels, np.uint8)


def _find_candidates(profiles: BlockProfiles, is_dark: BoolArray) -> tuple[IntArray, IntArray]:
    """Return a superset of the seeds, as flat indices and the direction of each one's steel.

    The direction is 1 for right and -1 for left. Adjacent cells are ordered towards their steel.
    """
    width_px = is_dark.shape[1]
    # The outer two blocks only repeat a row of their neighbors.
    blocks = 1 + np.flatnonzero(is_dark[1:-1].any(axis=1))
    is_dark = is_dark[blocks]
    is_left = is_dark[:, :-_STEEL_OFFSET_PX]
    is_right = is_dark[:, _STEEL_OFFSET_PX:]
    if np.count_nonzero(is_dark) > _MAX_UNFILTERED_CELLS:
        # A seed meets the limit of every cell of its steel, which a dense pass can test.
        minima = profiles.minima[blocks]
        max_levels = _compute_max_levels(minima, profiles.maxima[blocks])
        max_levels = np.asarray(cv2.erode(max_levels, np.ones((1, _STEEL_WIDTH_PX), np.uint8)))
        is_left = is_left & (minima[:, :-_STEEL_OFFSET_PX] < max_levels[:, _STEEL_OFFSET_PX:])
        is_right = is_right & (minima[:, _STEEL_OFFSET_PX:] < max_levels[:, :-_STEEL_OFFSET_PX])
    left_indices, right_indices = np.flatnonzero(is_left), np.flatnonzero(is_right)[::-1]
    directions = np.repeat([1, -1], [len(left_indices), len(right_indices)])
    indices = np.concatenate([left_indices, right_indices])
    rows, columns = np.divmod(indices, width_px - _STEEL_OFFSET_PX)
    columns[len(left_indices) :] += _STEEL_OFFSET_PX
    return blocks[rows] * width_px + columns, directions


def _sample_runs(levels: GrayImage, cells: IntArray, length_px: int) -> GrayImage:
    """Return [length_px, cells] gray levels, centered on flat indices and clamped to their rows."""
    columns = cells % levels.shape[1]
    run_columns = columns + np.arange(length_px)[:, None] - length_px // 2
    run_columns = np.minimum(np.maximum(run_columns, 0), levels.shape[1] - 1)
    return np.asarray(levels.take(run_columns + (cells - columns)), np.uint8)
