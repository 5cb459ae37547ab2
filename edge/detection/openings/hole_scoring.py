"""Scoring of a dark or bright region by how closely it resembles a hole.

Stains, scale and glints can have the gray level of a hole. Each has some trait that a hole lacks,
so the logit starts high and every such trait subtracts from it. The terms are capped, so that no
single trait rules out a tear, a slit or a pair of holes. The weights started from a logistic
regression on real frames and simulated holes.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from edge.common.types import BoolArray, FloatArray, GrayImage

RING_PX = 10
"""The steel within this distance of a region is its surroundings."""
_MIN_RING_AREA_PX = 8
_TRANSITION_PX = 2.5
"""The distance on each side of an outline within which a focused camera blurs it."""
_IDEAL_SHARPNESS = 0.8
_IDEAL_SOLIDITY = 0.95
_MATCHING_LEVEL_RATIO = 0.15
"""The level ratio that is assigned to a region with exactly the visible background's gray level."""
_MIN_LOGIT = -1.0
"""A region with a lower logit, which is a score of 0.27, is not reported at any threshold."""


class _Weights(NamedTuple):
    """The initial logit, and what each trait subtracts from it."""

    bias: float
    concavity: float
    """Per unit of the convex hull's area that the region does not fill."""
    raggedness: float
    """Per unit by which the outline is longer than that of the convex hull."""
    smallness: float
    """Divided by the radius of the largest inscribed circle, in pixels."""
    elongation: float
    """Per doubling of the extent along the strip, relative to the extent across it."""
    max_shape_penalty: float
    """The limit on the sum of the four terms above."""
    blur: float
    """Per unit of the contrast that the outline lacks where it is least sharp."""
    roughness: float
    """Per unit of the interior's spread of gray levels, relative to the contrast."""
    clutter: float
    """Per unit by which the surroundings approach the region's level, relative to the contrast."""
    level_ratio: float
    """Per unit of the region's gray level, relative to that of its surroundings."""


_BACKGROUND_WEIGHTS = _Weights(
    bias=9.5,
    concavity=11,
    raggedness=4,
    smallness=9,
    elongation=1.2,
    max_shape_penalty=6,
    blur=12,
    roughness=7.5,
    clutter=8,
    level_ratio=16,
)
_GLINT_WEIGHTS = _Weights(
    bias=5.4,
    concavity=12,
    raggedness=16,
    smallness=8,
    elongation=2,
    max_shape_penalty=math.inf,
    blur=4,
    roughness=18,
    clutter=14,
    level_ratio=0,
)
"""For a white region where no backlight is in view, which is more often a glint or paint."""


def score_hole(
    levels: GrayImage,
    mask: BoolArray,
    is_beside_strip: BoolArray,
    background_level: float | None,
    *,
    is_bright: bool,
) -> float:
    """Return a score from 0 to 1, which is 0 if the region is clearly no hole.

    Args:
        levels: The region with its surroundings, inverted if it is bright.
        mask: The pixels of the region.
        is_beside_strip: The pixels that show the background beside the strip.
        background_level: The gray level of that background, if one of this polarity is in view.
        is_bright: Whether the region is brighter than the steel.
    """
    weights = _GLINT_WEIGHTS if is_bright and background_level is None else _BACKGROUND_WEIGHTS
    shape_penalty = _compute_outline_penalty(mask, weights)
    if weights.bias - min(shape_penalty, weights.max_shape_penalty) < _MIN_LOGIT:
        return 0  # Most glints end here, before the distance transform.
    inside_px = np.asarray(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3), np.float32)
    shape_penalty += weights.smallness / float(inside_px.max())
    logit = weights.bias - min(shape_penalty, weights.max_shape_penalty)
    if logit >= _MIN_LOGIT:
        logit -= _compute_level_penalty(
            levels, inside_px, is_beside_strip, background_level, weights, logit - _MIN_LOGIT
        )
    return 1 / (1 + math.exp(-logit)) if logit >= _MIN_LOGIT else 0


def _compute_outline_penalty(mask: BoolArray, weights: _Weights) -> float:
    [outline], _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(outline)
    hull_length_px = cv2.arcLength(hull, closed=True)
    # By Pick's theorem, this is about the number of pixels that the hull covers.
    hull_area_px = cv2.contourArea(hull) + hull_length_px / 2 + 1
    solidity = np.count_nonzero(mask) / hull_area_px
    # The steps of a digital circle make its outline 5% longer than its hull.
    excess_length = cv2.arcLength(outline, closed=True) / hull_length_px - 1.05
    _, _, width_px, length_px = cv2.boundingRect(hull)
    return (
        weights.concavity * _clip_score(float(_IDEAL_SOLIDITY - solidity), 0.25)
        + weights.raggedness * _clip_score(excess_length, 0.5)
        + weights.elongation * _clip_score(math.log2(length_px / width_px), 2.5)
    )


def _compute_level_penalty(
    levels: GrayImage,
    inside_px: FloatArray,
    is_beside_strip: BoolArray,
    background_level: float | None,
    weights: _Weights,
    max_penalty: float,
) -> float:
    """Return the penalty for the gray levels, or infinity once it exceeds `max_penalty`.

    `inside_px` is the distance of each pixel of the region from its outline, and 0 outside.
    """
    radius_px = float(inside_px.max())
    core = levels[inside_px >= min(_TRANSITION_PX, 0.6 * radius_px)]
    core_low, level, core_high = _compute_quantiles(core, 0.15, 0.5, 0.85)
    outside_px = cv2.distanceTransform((inside_px == 0).view(np.uint8), cv2.DIST_L2, 3)
    outside_px[is_beside_strip] = 0
    ring = levels[(outside_px > _TRANSITION_PX) & (outside_px <= RING_PX)]
    if len(ring) < _MIN_RING_AREA_PX:
        return math.inf
    ring_low, steel_level = _compute_quantiles(ring, 0.04, 0.5)
    contrast = steel_level - level
    if contrast <= 0:
        return math.inf
    level_ratio = level / steel_level
    if background_level is not None and background_level < steel_level:
        excess = max(0, level - background_level) / (steel_level - background_level)
        level_ratio = min(level_ratio, _MATCHING_LEVEL_RATIO + excess)
    penalty = (
        weights.roughness * _clip_score((core_high - core_low) / contrast, 1)
        + weights.clutter * _clip_score((steel_level - ring_low) / contrast, 0.55)
        + weights.level_ratio * level_ratio
    )
    if penalty > max_penalty:
        return math.inf

    outer_rim = levels[(outside_px > _TRANSITION_PX - 1) & (outside_px < _TRANSITION_PX)]
    if len(outer_rim) < _MIN_RING_AREA_PX:
        return math.inf
    rim_start_px = min(_TRANSITION_PX - 1, 0.9 * radius_px)
    inner_rim = levels[(inside_px >= rim_start_px) & (inside_px < _TRANSITION_PX)]
    [outer_rim_low] = _compute_quantiles(outer_rim, 0.1)
    [inner_rim_high] = _compute_quantiles(inner_rim, 0.9)
    sharpness = (outer_rim_low - inner_rim_high) / contrast
    return penalty + weights.blur * _clip_score(_IDEAL_SHARPNESS - sharpness, 1)


def _compute_quantiles(levels: GrayImage, *fractions: float) -> list[float]:
    sorted_levels = np.sort(levels, kind="stable")  # For bytes, this is a radix sort.
    return [float(sorted_levels[int(fraction * len(levels))]) for fraction in fractions]


def _clip_score(value: float, limit: float) -> float:
    return min(max(value, 0), limit)
