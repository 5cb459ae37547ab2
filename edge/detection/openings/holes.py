"""Finding holes: enclosed regions that have the background's gray level and a sharp outline.

Seeds come from the block profiles, so pixels are read only around dark spots.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from edge.common.geometry import BoundingBox, translate_box
from edge.common.types import BoolArray, GrayImage
from edge.detection.openings.block_profiles import BLOCK_ROWS, MAX_BACKGROUND_LEVEL, BlockProfiles
from edge.detection.openings.edge_defects import MIN_LANE_ROWS
from edge.detection.openings.glints import GlintMap
from edge.detection.openings.hole_scoring import RING_PX, score_hole
from edge.detection.openings.hole_seeds import find_seeds

_INITIAL_FILL_RADIUS_PX = 48
_MIN_AREA_PX = 24
"""The least that must be in view of a hole that a side of the image cuts off."""
_MIN_WHOLE_AREA_PX = 38
"""The area of a disc of 7 px."""
_MAX_TRANSITION_PX = 2
_MAX_DIFFUSE_FRACTION = 0.03
_MIN_LANE_FILL_FRACTION = 0.85
_MAX_LEAK_FRACTION = 0.25
"""A region with more of its area beside the strip is part of the background."""


class Opening(NamedTuple):
    """A hole, or a lane that a lamp fault has made dark or white."""

    box: BoundingBox
    score: float
    is_lane: bool = False


class Background(NamedTuple):
    """The background beside the strip, in one polarity."""

    mask: BoolArray
    """[blocks, columns]."""
    level: float | None
    """Its gray level, or None if it is out of view."""


class _Region(NamedTuple):
    """A filled region. `levels` and `mask` cover `window`, which is `box` with its surroundings."""

    box: BoundingBox
    area_px: int
    window: BoundingBox
    levels: GrayImage
    mask: BoolArray
    is_diffuse: bool
    """Whether it has no sharp outline, in which case it may be filled only in part."""


def find_holes(
    pixels: GrayImage, top_row: int, profiles: BlockProfiles, background: Background
) -> list[Opening]:
    """Return the holes and lanes of one polarity, in strip coordinates.

    Args:
        pixels: The image.
        top_row: The strip row of `pixels[0]`.
        profiles: Its block profiles.
        background: What is in view beside the strip.
    """
    row_offset = top_row - profiles.top_row
    is_dark = profiles.minima <= _get_max_level(profiles, background.level)
    np.greater(is_dark, background.mask, out=is_dark)
    if not is_dark.any():
        return []
    is_bright = profiles.is_inverted
    glints = GlintMap(is_dark, profiles.top_row) if is_bright and background.level is None else None
    openings = []
    for region in _find_regions(pixels, row_offset, profiles, is_dark, glints):
        if opening := _classify_region(region, pixels.shape, row_offset, background, is_bright):
            openings.append(opening._replace(box=translate_box(opening.box, 0, top_row)))
            if glints:
                glints.exclude_opening(openings[-1].box)
    return [
        opening
        for opening in openings
        if opening.is_lane or not (glints and glints.has_nearby_glints(opening.box))
    ]


def _classify_region(
    region: _Region,
    image_shape: tuple[int, ...],
    row_offset: int,
    background: Background,
    is_bright: bool,
) -> Opening | None:
    """Return the region as a hole or a lane in image coordinates, or None if it is neither."""
    row_count, width_px = image_shape
    x0, y0, x1, y1 = region.box
    if region.area_px < _MIN_WHOLE_AREA_PX and x0 > 0 and x1 < width_px:
        return None
    is_rectangular = region.area_px >= _MIN_LANE_FILL_FRACTION * (x1 - x0) * (y1 - y0)
    if y1 - y0 == row_count or (y1 - y0 >= MIN_LANE_ROWS and is_rectangular):
        return Opening(region.box, 0, is_lane=True)
    left, top, right, bottom = region.window
    window_blocks = np.arange(top + row_offset, bottom + row_offset) // BLOCK_ROWS
    is_beside_strip = background.mask[window_blocks, left:right]
    background_area_px = np.count_nonzero(is_beside_strip & region.mask)
    if x1 - x0 == width_px or background_area_px > _MAX_LEAK_FRACTION * region.area_px:
        return None
    score = score_hole(
        region.levels, region.mask, is_beside_strip, background.level, is_bright=is_bright
    )
    return Opening(region.box, score) if score else None


def _find_regions(
    pixels: GrayImage,
    row_offset: int,
    profiles: BlockProfiles,
    is_dark: BoolArray,
    glints: GlintMap | None,
) -> Iterator[_Region]:
    """Yield the region of each seed once. `pixels[0]` is `row_offset` rows into the first block."""
    is_bright = profiles.is_inverted
    is_visited = np.zeros(profiles.minima.shape, bool)
    for block, column, threshold in find_seeds(profiles, is_dark):
        if is_visited[block, column]:
            continue
        if glints and glints.has_nearby_visited_glints(block, column, is_visited):
            continue  # A hole here would be removed as a glint.
        first_row = max(0, block * BLOCK_ROWS - row_offset)
        column_levels = pixels[first_row : (block + 1) * BLOCK_ROWS - row_offset, column]
        row = first_row + int(column_levels.argmax() if is_bright else column_levels.argmin())
        region = _fill_region(pixels, column, row, threshold, is_inverted=is_bright)
        if region.area_px >= _MIN_AREA_PX:
            _mark_visited(is_visited, region, row_offset)
            if not region.is_diffuse:
                yield region


def _get_max_level(profiles: BlockProfiles, background_level: float | None) -> int:
    """Glints are common, so a bright hole must be nearly white unless a dimmer backlight shows."""
    if not profiles.is_inverted:
        return MAX_BACKGROUND_LEVEL
    return min(MAX_BACKGROUND_LEVEL, int(background_level or 0) + 32)


def _fill_region(
    pixels: GrayImage, column: int, row: int, threshold: int, *, is_inverted: bool
) -> _Region:
    """Fill from a pixel up to `threshold`, in a window that grows until it holds the region."""
    seed_level = int(pixels[row, column])
    cutoff, mode = threshold, cv2.THRESH_BINARY_INV
    if is_inverted:
        seed_level, cutoff, mode = 255 - seed_level, 254 - threshold, cv2.THRESH_BINARY
    margins_px = [_INITIAL_FILL_RADIUS_PX] * 4
    search_box = _grow_box((column, row, column + 1, row + 1), margins_px, pixels.shape)
    while True:
        left, top, right, bottom = search_box
        _, marks = cv2.threshold(pixels[top:bottom, left:right], cutoff, 1, mode)
        seed = row - top, column - left
        marks[seed] = 1
        area_px, _, _, (x, y, width, height) = cv2.floodFill(marks, None, seed[::-1], 2, flags=8)
        box = left + x, top + y, left + x + width, top + y + height
        padded_box = x0, y0, x1, y1 = _grow_box(box, [RING_PX] * 4, pixels.shape)
        window = x0, y0, x1, y1 = max(x0, left), max(y0, top), min(x1, right), min(y1, bottom)
        levels = pixels[y0:y1, x0:x1].copy()
        if is_inverted:
            np.invert(levels, out=levels)
        mask = marks[y0 - top : y1 - top, x0 - left : x1 - left] == 2
        is_diffuse = area_px >= _MIN_AREA_PX and _is_diffuse(
            levels, mask, area_px, (seed_level + 2 * threshold) // 3
        )
        if is_diffuse or window == padded_box:
            return _Region(box, area_px, window, levels, mask, is_diffuse)
        # Only the sides that the region reaches move far, so a streak gets a narrow window.
        margins_px = [
            _INITIAL_FILL_RADIUS_PX if side == padded_side else 3 * margin_px
            for side, padded_side, margin_px in zip(window, padded_box, margins_px, strict=True)
        ]
        x0, y0, x1, y1 = _grow_box(box, margins_px, pixels.shape)
        search_box = min(x0, left), min(y0, top), max(x1, right), max(y1, bottom)


def _is_diffuse(levels: GrayImage, mask: BoolArray, area_px: int, max_core_level: int) -> bool:
    """Return whether too many pixels of a region are near the threshold for a sharp outline.

    This test is much faster than scoring, and stops a fill that leaks into dark steel.
    """
    is_near_threshold = mask & (levels > max_core_level)
    # The outline of a hole has one or two such pixels at each end of each row and column.
    max_count = _MAX_TRANSITION_PX * sum(mask.shape) + _MAX_DIFFUSE_FRACTION * area_px
    return bool(np.count_nonzero(is_near_threshold) > max_count)


def _grow_box(box: BoundingBox, margins_px: list[int], image_shape: tuple[int, ...]) -> BoundingBox:
    """Move each side of a box outward by its margin, as far as the image extends."""
    return (
        max(0, box[0] - margins_px[0]),
        max(0, box[1] - margins_px[1]),
        min(image_shape[1], box[2] + margins_px[2]),
        min(image_shape[0], box[3] + margins_px[3]),
    )


def _mark_visited(is_visited: BoolArray, region: _Region, row_offset: int) -> None:
    """Mark the columns that a region occupies in each block, so that it is filled only once."""
    x0, y0, x1, y1 = region.window
    first_block, end_block = (y0 + row_offset) // BLOCK_ROWS, -(-(y1 + row_offset) // BLOCK_ROWS)
    aligned_mask = np.zeros(((end_block - first_block) * BLOCK_ROWS, x1 - x0), bool)
    aligned_mask[(y0 + row_offset) % BLOCK_ROWS :][: y1 - y0] = region.mask
    block_masks = aligned_mask.reshape(-1, BLOCK_ROWS, x1 - x0)
    is_visited[first_block:end_block, x0:x1] |= block_masks.any(axis=1)
