"""Fast analysis of an image: where the strip's edges are, and whether it can be inspected.

Only 4 rows of each block of 32 are read, so this takes a few percent of the time of inference.
"""

from typing import NamedTuple

import numpy as np

from edge.common.types import BoolArray, FloatArray, GrayImage
from edge.config.cameras import CameraConfig
from edge.domain.frames import LossCause
from edge.domain.strip_edges import EDGE_BLOCK_ROWS, StripEdges
from edge.strip.quality.blank_regions import find_blank_regions
from edge.strip.quality.block_masks import dilate_mask, remove_short_runs
from edge.strip.quality.block_profiles import (
    FINE_CELL_PX,
    compute_block_profiles,
    compute_cell_means,
    compute_span_means,
)
from edge.strip.quality.edge_detection import (
    EDGE_TRANSITION_PX,
    MIN_EDGE_DETECTION_WIDTH_PX,
    SATURATED_GRAY_LEVEL,
)
from edge.strip.quality.edge_history import EdgeHistory
from edge.strip.quality.edge_measurement import (
    measure_edges,
    replace_false_edges,
)
from edge.strip.quality.focus import analyze_focus
from edge.strip.quality.illumination import GLARE_GRAY_LEVEL, find_lighting_faults

_CELL_WIDTH_PX = 32
"""Brightness is averaged over cells of this width."""
_EDGE_INSET_PX = 3 * EDGE_TRANSITION_PX
"""Quality measurements exclude the columns this close to an edge."""
_WELL_LIT_FRACTION = 0.7
"""A fraction of the brightest cell's gray level."""
_SATURATED_FRACTION = 0.5
_BLANK_SATURATED_FRACTION = 0.98
"""A block with this fraction of saturated columns is blank: it shows neither steel nor edges."""


class ImageAnalysis(NamedTuple):
    """The edges and quality of an image. Each array has one value per block of `strip_edges`.

    Attributes:
        strip_edges: The camera columns of the strip's edges, never those of a known lamp border.
        brightness: The gray level of the brightest cell.
        focus: The amplitude of the steel's finest texture, in gray levels.
        is_dark: Whether no cell reaches the minimum brightness.
        is_partly_dark: Whether part of the strip's width is unlit or out of view.
        is_saturated: Whether all or part of the strip's width is saturated.
        is_blurred: Whether all or part of the strip's width is out of focus.
        has_unconfirmed_edge: Whether only the ordered width can tell an edge from a lamp border.
    """

    strip_edges: StripEdges
    brightness: FloatArray
    focus: FloatArray
    is_dark: BoolArray
    is_partly_dark: BoolArray
    is_saturated: BoolArray
    is_blurred: BoolArray
    has_unconfirmed_edge: BoolArray

    @property
    def fault_masks(self) -> dict[LossCause, BoolArray]:
        """The blocks that are unfit for inspection or learning, each under its one cause."""
        is_partly_dark = self.is_partly_dark & ~self.is_dark
        is_unlit = self.is_dark | is_partly_dark
        return {
            "dark": self.is_dark,
            "partly_dark": is_partly_dark,
            "saturated": self.is_saturated & ~is_unlit,
            "out_of_focus": self.is_blurred & ~self.is_saturated & ~is_unlit,
        }


def analyze_image(
    pixels: GrayImage,
    top_row: int = 0,
    min_brightness: float = 0,
    min_focus: float = 0,
    min_width_px: float = 0,
    history: EdgeHistory | None = None,
) -> ImageAnalysis:
    """Find the strip's edges and the quality faults in each block of rows.

    Args:
        pixels: The image.
        top_row: The coil row of the image's first row. Blocks start at multiples of
            `EDGE_BLOCK_ROWS` in coil rows.
        min_brightness: The gray level below which a cell is dark. 0 disables the tests for
            dark and unlit steel.
        min_focus: The texture amplitude, in gray levels, below which a block is blurred.
        min_width_px: The visible strip width below which a block is partly dark.
        history: The edges in the camera's earlier images. This image is added to it.
    """
    width_px = pixels.shape[1]
    first_block_row = int(top_row // EDGE_BLOCK_ROWS * EDGE_BLOCK_ROWS)
    profiles = compute_block_profiles(pixels, first_block_row - top_row)
    fine_levels = profiles.fine_cell_levels
    brightness = compute_cell_means(fine_levels, _CELL_WIDTH_PX // FINE_CELL_PX).max(axis=1)
    edges = measure_edges(profiles)
    edges_px = _to_edges_px(edges.margins_px, width_px)
    interior_px = edges_px + np.array([_EDGE_INSET_PX, -_EDGE_INSET_PX])

    # If the light fails between two samples, the failure may lie in either adjacent block.
    is_dark = dilate_mask(brightness < min_brightness)
    is_blank, is_saturated = is_dark, np.zeros(len(is_dark), bool)
    if brightness.max() >= SATURATED_GRAY_LEVEL - 10:
        fraction = compute_span_means(interior_px, profiles.levels >= SATURATED_GRAY_LEVEL)
        is_white = dilate_mask(fraction > _BLANK_SATURATED_FRACTION)
        is_blank = is_dark | is_white
        is_saturated = is_white | remove_short_runs(fraction > _SATURATED_FRACTION)

    focus, is_blurred = analyze_focus(
        profiles, interior_px, edges, (min_brightness, GLARE_GRAY_LEVEL), min_focus
    )
    is_unlit, has_glare = find_lighting_faults(fine_levels, edges_px, min_brightness)
    is_saturated |= has_glare
    if (is_ambiguous := is_unlit & is_blurred & np.isinf(edges_px).any(axis=1)).any():
        # A blur can erase an edge, whose background then resembles unlit steel. Unlit steel lacks
        # texture too, so only the well-lit steel can tell the two faults apart.
        level_range = _WELL_LIT_FRACTION * float(brightness.max()), GLARE_GRAY_LEVEL
        _, is_lit_blurred = analyze_focus(profiles, interior_px, edges, level_range, min_focus)
        is_unlit &= ~(is_ambiguous & is_lit_blurred)

    has_unconfirmed_edge = np.zeros(len(is_dark), bool)
    if min_brightness and width_px >= MIN_EDGE_DETECTION_WIDTH_PX:
        margins_px, is_false_edge = replace_false_edges(profiles, edges, min_brightness)
        has_fault = is_unlit | is_saturated | is_blurred | is_false_edge.any(axis=1)
        margins_px, is_displaced, has_unconfirmed_edge = (history or EdgeHistory()).track_edges(
            profiles.levels,
            first_block_row,
            margins_px,
            edges.background_levels,
            is_blank,
            has_fault,
        )
        edges_px = _to_edges_px(margins_px, width_px)
        has_unconfirmed_edge |= remove_short_runs(np.logical_or(*edges.is_soft.T))
        if (is_false_edge := is_false_edge | is_displaced).any():
            is_white_background = edges.background_levels >= GLARE_GRAY_LEVEL
            is_saturated |= (is_false_edge & is_white_background).any(axis=1)
            is_unlit |= (is_false_edge & ~is_white_background).any(axis=1)
        has_black_region, has_white_region = find_blank_regions(
            fine_levels, edges_px, min_brightness
        )
        is_unlit |= has_black_region & ~is_blurred
        is_saturated |= has_white_region
    if min_width_px:
        is_unlit |= remove_short_runs(np.diff(edges_px.clip(0, width_px))[:, 0] < min_width_px)

    strip_edges = StripEdges(
        first_block_row,
        np.where(is_blank, np.inf, edges_px[:, 0]),
        np.where(is_blank, -np.inf, edges_px[:, 1]),
    )
    return ImageAnalysis(
        strip_edges,
        brightness,
        focus,
        is_dark,
        is_unlit & ~is_blank,
        is_saturated & ~is_dark,
        is_blurred,
        has_unconfirmed_edge,
    )


def find_strip_edges(image: GrayImage, *, has_anomaly_model: bool) -> StripEdges | None:
    """Return the strip's edges in a still image, or None if the image is too narrow to have any.

    An anomaly model reports every strip edge as a defect, so with one the search extends to
    images of half the usual minimum width.
    """
    width_px = image.shape[1]
    if width_px >= MIN_EDGE_DETECTION_WIDTH_PX:
        return analyze_image(image).strip_edges
    if not has_anomaly_model or 2 * width_px < MIN_EDGE_DETECTION_WIDTH_PX:
        return None
    doubled_edges = analyze_image(np.tile(image, 2)).strip_edges
    return doubled_edges._replace(right=doubled_edges.right - width_px)


class ImageAnalyzer:
    """Analyzes one camera's images against its limits and the edges in its earlier images."""

    def __init__(self, camera: CameraConfig) -> None:
        self._camera = camera
        self._history = EdgeHistory()

    def start_coil(self, *, is_single_coil: bool) -> None:
        """Allow a new width. `is_single_coil` is False if the rows may span several coils."""
        self._history.start_coil(is_single_coil=is_single_coil)

    def analyze_image(self, pixels: GrayImage, top_row: int) -> ImageAnalysis:
        """Analyze an image that starts at coil row `top_row`, and add it to the history."""
        camera = self._camera
        limits = camera.min_brightness, camera.min_focus, camera.min_width_px
        return analyze_image(pixels, top_row, *limits, self._history)


def _to_edges_px(margins_px: FloatArray, width_px: int) -> FloatArray:
    return np.column_stack([margins_px[:, 0], width_px - margins_px[:, 1]])
