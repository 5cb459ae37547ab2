"""Tracing of one strip edge through a band, into every crack and notch."""

from typing import NamedTuple

import cv2
import numpy as np

from edge.common.types import BoolArray, FloatArray, GrayImage, IntArray
from edge.detection.openings.block_profiles import MAX_BACKGROUND_LEVEL, BlockProfiles

_MIN_IMAGE_WIDTH_PX = 256
"""A narrower image is a tile of steel, in which a dark side is a surface defect."""
_SAMPLE_STEP_PX = 4
_TRANSITION_SAMPLES = 3
"""The number of samples within which the gray level changes from background to steel."""
_SEARCH_MARGIN_PX = 32
_RATIO_OFFSET_LEVELS = 8
"""Added to both gray levels of a ratio, so that noise in a black background is no step."""
_MIN_STEP_RATIO = 1.35
_THRESHOLD_FRACTION = 0.47
"""The position of the threshold between the background's gray level and the steel's."""
_MIN_BACKGROUND_BLOCKS = 5
"""A shorter opening at the side of the image is a hole that is partly out of view."""
_SHARPNESS_RADIUS_PX = 3
_MIN_SHARPNESS_FRACTION = 0.45
"""The part of the contrast that a cut edge covers within `_SHARPNESS_RADIUS_PX` on each side."""
_MAX_TEXTURE_FRACTION = 0.3
"""The range of the background's gray levels within a block, as a part of the contrast."""
_MIN_CUT_EDGE_FRACTION = 0.7
"""The part of a contour that must be sharp, with a uniform background, for it to be an edge."""
_MIN_TOOTH_PX = 12
_MIN_OPEN_FRACTION = 0.3
"""The part of a crack's columns that must be within `_MAX_FLOOR_FRACTION`."""
_MAX_FLOOR_FRACTION = 0.2
"""How far towards the steel's gray level the inside of a crack may be."""


class EdgeContour(NamedTuple):
    """One edge, in pixels from its own side of the image. Each array has one value per block.

    Both positions are 0 where the edge is out of view, and NaN where a block has no steel.
    """

    inner_px: FloatArray
    """The furthest that the background reaches in any row of the block."""
    outer_px: FloatArray
    """The least that it reaches."""
    is_sharp: BoolArray
    """Whether the gray level rises at `inner_px` as abruptly as at a cut edge."""
    openness: FloatArray
    """Positive if the opening between both positions has the background's full gray level."""

    def select_blocks(self, blocks: slice) -> "EdgeContour":
        return EdgeContour._make(values[blocks] for values in self)

    def append_blocks(self, later_contour: "EdgeContour") -> "EdgeContour":
        return EdgeContour._make(map(np.concatenate, zip(self, later_contour, strict=True)))


class CutEdge(NamedTuple):
    """A strip edge, and the mean gray level and range of the background next to it."""

    contour: EdgeContour
    background_level: float
    background_texture: float


class TracedEdge(NamedTuple):
    """The dark region at one side of an image."""

    background_mask: BoolArray
    """[blocks, columns from the side]. It may be narrower than the image."""
    cut_edge: CutEdge | None
    """None if the region does not end as a strip edge does."""


def trace_edge(profiles: BlockProfiles, *, is_right: bool) -> TracedEdge | None:
    """Trace one edge. Return None if no background is in view on that side."""
    block_count, image_width_px = profiles.minima.shape
    column_minima = profiles.column_minima[::-1] if is_right else profiles.column_minima
    if image_width_px < _MIN_IMAGE_WIDTH_PX or column_minima[0] > MAX_BACKGROUND_LEVEL:
        return None
    side_minima = profiles.minima[:, ::-1] if is_right else profiles.minima
    levels = _measure_step_levels(side_minima[:, : _find_search_width(column_minima)])
    if levels is None:
        return None
    background_level, steel_level = levels
    contrast = steel_level - background_level
    threshold = int(background_level + _THRESHOLD_FRACTION * contrast)
    if np.count_nonzero(side_minima[:, 0] <= threshold) < min(_MIN_BACKGROUND_BLOCKS, block_count):
        return None
    width_px = _find_search_width(column_minima, threshold)
    minima = _crop_side(profiles.minima, width_px, is_right=is_right)
    background_mask = _select_side_components(minima <= threshold)
    has_background = background_mask.any(axis=1)
    if not has_background.any():
        return None
    if width_px == image_width_px:
        # Dark steel elsewhere has widened the search, so the later passes are limited to the mask.
        _, _, mask_width_px, _ = cv2.boundingRect(background_mask.view(np.uint8))
        width_px = min(width_px, mask_width_px + _SEARCH_MARGIN_PX)
        background_mask = np.ascontiguousarray(background_mask[:, :width_px])
    maxima = _crop_side(profiles.maxima, width_px, is_right=is_right)

    inner_px = (width_px - background_mask[:, ::-1].argmax(axis=1)) * has_background
    # The search goes outward from the steel, so that a speck on the background is no edge.
    is_always_background = background_mask & (maxima <= threshold)
    outer_px = width_px - is_always_background[:, ::-1].argmax(axis=1)
    outer_px *= is_always_background.any(axis=1)
    openness = np.zeros(block_count)
    floor_level = background_level + _MAX_FLOOR_FRACTION * contrast
    for block in np.flatnonzero(inner_px - outer_px > _SAMPLE_STEP_PX).tolist():
        cells = block, slice(outer_px[block], inner_px[block])
        is_open = minima[cells][background_mask[cells]] <= floor_level
        openness[block] = np.count_nonzero(is_open) - _MIN_OPEN_FRACTION * len(is_open)
    inner_before, inner_after = _sample_both_sides(minima, inner_px)
    is_sharp = inner_after - inner_before >= _MIN_SHARPNESS_FRACTION * contrast

    # Shading and dark scale also give a contour, but a soft one with a textured background.
    outside_minima, _ = _sample_both_sides(minima, outer_px)
    outside_maxima, inside_maxima = _sample_both_sides(maxima, outer_px)
    textures = outside_maxima - outside_minima
    is_abrupt = inside_maxima - outside_maxima >= _MIN_SHARPNESS_FRACTION * contrast
    is_saw_tooth = (inner_px - outer_px > _MIN_TOOTH_PX) & (openness > (inner_px - outer_px) / 2)
    is_cut_edge = (is_abrupt | is_saw_tooth) & (textures <= _MAX_TEXTURE_FRACTION * contrast)
    has_steel = inner_px < image_width_px
    has_edge = has_background & has_steel
    is_cut_edge &= has_edge & (outer_px > 0)
    if np.count_nonzero(is_cut_edge) <= _MIN_CUT_EDGE_FRACTION * np.count_nonzero(has_edge):
        return TracedEdge(background_mask, None)
    no_steel = np.where(has_steel, 0, np.nan)
    cut_edge = CutEdge(
        EdgeContour(inner_px + no_steel, outer_px + no_steel, is_sharp, openness),
        background_level=float((outside_minima + textures / 2)[is_cut_edge].mean()),
        background_texture=float(textures[is_cut_edge].mean()),
    )
    return TracedEdge(background_mask, cut_edge)


def create_hidden_contour(block_count: int) -> EdgeContour:
    """Return the contour of an edge that is out of view."""
    zeros = np.zeros(block_count)
    return EdgeContour(zeros, zeros, np.zeros(block_count, bool), zeros)


def _crop_side(levels: GrayImage, width_px: int, *, is_right: bool) -> GrayImage:
    """Return the columns at one side, ordered from that side inward."""
    if is_right:
        return np.asarray(cv2.flip(levels[:, -width_px:], 1), np.uint8)
    return np.ascontiguousarray(levels[:, :width_px])


def _sample_both_sides(levels: GrayImage, boundaries_px: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return each block's gray level just before and just after its boundary column."""
    offsets_px = np.array([[-1 - _SHARPNESS_RADIUS_PX], [_SHARPNESS_RADIUS_PX]])
    columns = np.minimum(np.maximum(boundaries_px + offsets_px, 0), levels.shape[1] - 1)
    levels_before, levels_after = levels[np.arange(len(levels)), columns].astype(np.float32)
    return levels_before, levels_after


def _find_search_width(column_minima: GrayImage, threshold: int = MAX_BACKGROUND_LEVEL) -> int:
    """Return a width that includes the first column that is steel in every row."""
    is_steel = column_minima > threshold
    first_column = int(is_steel.argmax())
    if not is_steel[first_column]:
        return len(column_minima)
    return min(first_column + _SEARCH_MARGIN_PX, len(column_minima))


def _measure_step_levels(minima: GrayImage) -> tuple[float, float] | None:
    """Return the gray levels of the background and of the darker steel next to the edge."""
    dark_blocks = np.flatnonzero(minima[:, 0] <= MAX_BACKGROUND_LEVEL)
    samples = minima[dark_blocks[:: 1 + len(dark_blocks) // 24], ::_SAMPLE_STEP_PX]
    if samples.shape[1] <= _TRANSITION_SAMPLES:
        return None
    # The first sample is repeated, for an edge that is closer to the side than one transition.
    samples = np.hstack([samples[:, :1].repeat(_TRANSITION_SAMPLES - 1, axis=1), samples])
    levels_before = samples[:, :-_TRANSITION_SAMPLES]
    levels_after = samples[:, _TRANSITION_SAMPLES:]
    offset = np.float32(_RATIO_OFFSET_LEVELS)
    ratios = (levels_after + offset) / (levels_before + offset)
    ratios[np.maximum.accumulate(levels_before, axis=1) > MAX_BACKGROUND_LEVEL] = 0
    blocks = np.flatnonzero(ratios.max(axis=1) >= _MIN_STEP_RATIO)
    if not len(blocks):
        return None
    columns = ratios[blocks].argmax(axis=1)
    # The steepest step may end within the transition, so the steel is read one sample further in.
    steel_columns = np.minimum(columns + 1, levels_after.shape[1] - 1)
    steel_levels = np.maximum(levels_after[blocks, columns], levels_after[blocks, steel_columns])
    background_level = float(np.sort(levels_before[blocks, columns])[len(blocks) // 2])
    steel_level = float(np.sort(steel_levels)[len(blocks) // 5])
    return (background_level, steel_level) if steel_level > background_level else None


def _select_side_components(is_dark: BoolArray) -> BoolArray:
    """Keep the connected regions that run along the first column for long enough."""
    if not (is_dark[:, 1:] > is_dark[:, :-1]).any() and is_dark[:, 0].all():
        return is_dark  # Each block has one run, from the side, as on every plain edge.
    label_count, labels = cv2.connectedComponents(is_dark.view(np.uint8))
    side_block_counts = np.bincount(labels[:, 0], minlength=label_count)
    is_background = side_block_counts >= min(_MIN_BACKGROUND_BLOCKS, len(is_dark))
    is_background[0] = False
    if is_background[1:].all():
        return is_dark
    background_mask = np.zeros_like(is_dark)
    for label in np.flatnonzero(is_background).tolist():  # Usually one, so faster than a lookup.
        background_mask |= labels == label
    return background_mask
