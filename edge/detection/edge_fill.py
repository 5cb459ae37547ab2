"""Hiding the background from the network where a mark lies close to a strip edge.

Beside the contrast of an edge, the network does not see a mark within about 12 px of it. Such a
band is therefore inspected with its background painted in the gray level of the steel. Other bands
are left unchanged, which saves the copy and keeps the rim of a plain edge from looking like a
scratch.
"""

from dataclasses import replace

import numpy as np

from edge.common.types import FloatArray, GrayImage, IntArray
from edge.detection.tiling.bands import Band
from edge.domain.strip_edges import EDGE_BLOCK_ROWS, StripEdges

_PROFILE_WIDTH_PX = 32
_TRANSITION_PX = 3
"""The steel this close to an edge is blurred with the background, and is painted too."""
_MARK_OFFSETS = slice(5, 17)
"""The distances from the edge, in pixels, at which a mark is sought."""
_RIDGE_RADIUS_PX = 6
_MIN_MARK_CONTRAST = 0.17
_MIN_MARK_TO_NOISE = 6
"""The minimum ratio of a mark's contrast to the median variation of the rim along the strip."""
_MIN_RIDGE_CONTRAST = 0.25
_MARGIN_GAIN_PX = 8
"""How much closer to a painted edge the center of a box may be."""


def fill_background_beside_marks(band: Band, edges: StripEdges) -> tuple[Band, StripEdges]:
    """Return the band and the edges that the network should use. Both may be the originals."""
    top_row, pixels = band.unpadded_rows
    if not pixels.size:
        return band, edges
    width_px = pixels.shape[1]
    block_tops = np.arange(
        top_row // EDGE_BLOCK_ROWS * EDGE_BLOCK_ROWS, top_row + len(pixels), EDGE_BLOCK_ROWS
    )
    blocks = edges.get_block_indices(block_tops)
    filled_band, filled_edges = band, edges
    for direction, edges_px in (1, edges.left[blocks]), (-1, width_px - edges.right[blocks]):
        has_edge = (edges_px > 0) & (edges_px + _PROFILE_WIDTH_PX <= width_px)
        if not has_edge.any():
            continue
        first_rows, columns = block_tops[has_edge] - top_row, edges_px[has_edge].astype(np.intp)
        profiles = _sample_profiles(pixels[:, ::direction], first_rows, columns)
        steel_levels = np.sort(profiles[:, _TRANSITION_PX:])[:, _PROFILE_WIDTH_PX // 2]
        if not _has_mark(profiles / np.maximum(steel_levels, 1)[:, None]):
            continue
        if filled_band is band:
            filled_band = replace(band, padded_pixels=band.padded_pixels.copy())
        filled_pixels = filled_band.unpadded_rows[1][:, ::direction]
        for row, column, level in zip(first_rows, columns, steel_levels, strict=True):
            filled_pixels[max(0, row) : row + EDGE_BLOCK_ROWS, : column + _TRANSITION_PX] = level
        if direction == 1:
            filled_edges = filled_edges._replace(left=edges.left - _MARGIN_GAIN_PX)
        else:
            filled_edges = filled_edges._replace(right=edges.right + _MARGIN_GAIN_PX)
    return filled_band, filled_edges


def _sample_profiles(pixels: GrayImage, first_rows: IntArray, columns: IntArray) -> FloatArray:
    """Return [blocks, offsets] gray levels from the edge inward, in each block's middle row."""
    rows = np.minimum(np.maximum(first_rows + EDGE_BLOCK_ROWS // 2, 0), len(pixels) - 1)
    profile_columns = columns[:, None] + np.arange(_PROFILE_WIDTH_PX)
    return np.asarray(pixels[rows[:, None], profile_columns], np.float32)


def _has_mark(profiles: FloatArray) -> bool:
    """Return whether relative profiles show a mark in two consecutive blocks, or a long line."""
    usual_profile = np.sort(profiles, axis=0)[len(profiles) // 2]
    deviations = np.abs(profiles - usual_profile)[:, _MARK_OFFSETS]
    median_deviations = np.sort(deviations, axis=0)[len(profiles) // 2]
    is_marked = deviations > np.maximum(_MIN_MARK_CONTRAST, _MIN_MARK_TO_NOISE * median_deviations)
    if (is_marked[1:] & is_marked[:-1]).any():
        return True
    offsets = np.arange(_MARK_OFFSETS.start, _MARK_OFFSETS.stop)
    outer_flanks = usual_profile[np.maximum(offsets - _RIDGE_RADIUS_PX, _TRANSITION_PX)]
    flanks = np.maximum(outer_flanks, usual_profile[offsets + _RIDGE_RADIUS_PX])
    return bool((usual_profile[offsets] - flanks).max() > _MIN_RIDGE_CONTRAST)
