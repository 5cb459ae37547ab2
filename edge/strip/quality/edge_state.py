"""Tracking of the strip's edges along a coil, to distinguish them from a failed lamp's border.

A strip changes width about its center, and its edges wander together. A lamp's border appears on
one side and then stays in the same column. Positions here are margins: the distance from each
image border to the edge on that side, in pixels, with 0 for an edge that is out of view.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, overload

from edge.common.types import BoolArray, FloatArray

_MIN_STEP_PX = 16
_MAX_TRACKING_PX = 2
"""The most that an expected margin moves in one block, so that a notch does not displace it."""
_MIN_OPPOSITE_STEP_FRACTION = 0.3
"""A step is one-sided if the opposite edge moves by less than this fraction of it."""
_MIN_SINGLE_EDGE_STEP_FRACTION = 0.3
"""Without both edges in view, only a step of this fraction of the visible width is a fault."""
_MIN_NEW_EDGE_STEP_PX = 32
"""The least step on a side where the strip extended past the image."""
_MIN_WANDER_PX = 6
_MAX_WANDER_STEP_PX = 4
"""A greater change of width in one block is the flank of a notch, not the wander of one edge."""
_MAX_WANDER_MISMATCH_PX = 2
_MAX_FIXED_EDGE_JITTER_PX = 1
_MAX_BACKGROUND_RATIO = 2.5
_BACKGROUND_NOISE_LEVELS = 2
_MAX_OFF_CENTER_FRACTION = 0.15
"""The difference between the margins, as a fraction of the image width."""


class BlockObservation(NamedTuple):
    """What one block shows. Each pair is for the left and the right side.

    Attributes:
        margins_px: The detected margins.
        background_levels: The background's gray levels.
        is_blank: Whether the block shows no steel.
        has_fault: Whether a lighting or focus fault may have concealed an edge.
    """

    margins_px: Sequence[float]
    background_levels: Sequence[float]
    is_blank: bool
    has_fault: bool


class EdgeState(NamedTuple):
    """What is known of the edges after a block. Each pair is for the left and the right side.

    Attributes:
        margins_px: The expected margins of the true edges.
        background_levels: The background's gray levels when those edges were last seen.
        anchor_px: The detected margins after the last step, from which wander is measured.
        is_displaced: Whether the detected edge lies far inside the expected one.
        is_unlit: Whether the background on a displaced side has become dark too.
        has_wandered: Whether both detected edges have moved together since `anchor_px`.
        max_movement_px: The greatest distance of each detected edge from `anchor_px`.
        is_previous_coil: Whether a coil has started since the true edges were last seen,
            so any width may follow.
        has_jumped: Whether `anchor_px` may lie within a notch, so the next block replaces it.
    """

    margins_px: Sequence[float]
    background_levels: Sequence[float]
    anchor_px: Sequence[float]
    is_displaced: Sequence[bool] = (False, False)
    is_unlit: bool = False
    has_wandered: bool = False
    max_movement_px: Sequence[float] = (0, 0)
    is_previous_coil: bool = False
    has_jumped: bool = False


def update_edge_state(
    state: EdgeState, block: BlockObservation, width_px: int, is_single_coil: bool
) -> EdgeState:
    """Return the state after one more block."""
    margins_px, background_levels, is_blank, has_fault = block
    if is_blank:
        return state if is_single_coil else state._replace(is_previous_coil=True)
    expected_px = state.margins_px
    if has_fault and (state.is_unlit or not state.is_previous_coil):
        margins_px = margins_px[0] or expected_px[0], margins_px[1] or expected_px[1]
    left_step_px, right_step_px = margins_px[0] - expected_px[0], margins_px[1] - expected_px[1]
    max_step_px = max(abs(left_step_px), abs(right_step_px))
    if state.is_previous_coil or max_step_px > _MIN_STEP_PX:
        block = block._replace(margins_px=margins_px)
        return _apply_step(state, block, width_px, is_single_coil)
    # For speed, the state is not rebuilt for changes that are within the measurement noise.
    if (
        max_step_px < _MAX_TRACKING_PX
        and not state.has_jumped
        and True not in state.is_displaced
        and math.dist(background_levels, state.background_levels) < _BACKGROUND_NOISE_LEVELS
    ):
        return state
    anchor_px, has_wandered = state.anchor_px, state.has_wandered
    max_movement_px = state.max_movement_px
    has_jumped = any(state.is_displaced) or abs(left_step_px + right_step_px) > _MAX_WANDER_STEP_PX
    if has_jumped or state.has_jumped:
        anchor_px, max_movement_px = margins_px, (0, 0)
    if not (has_fault or has_wandered):
        has_wandered = _have_moved_together(anchor_px, margins_px)
        max_movement_px = (
            max(max_movement_px[0], abs(margins_px[0] - anchor_px[0])),
            max(max_movement_px[1], abs(margins_px[1] - anchor_px[1])),
        )
    return EdgeState(
        (expected_px[0] + _limit_step(left_step_px), expected_px[1] + _limit_step(right_step_px)),
        state.background_levels if has_fault else background_levels,
        anchor_px,
        has_wandered=has_wandered,
        max_movement_px=max_movement_px,
        has_jumped=has_jumped,
    )


def _apply_step(
    state: EdgeState, block: BlockObservation, width_px: int, is_single_coil: bool
) -> EdgeState:
    """Accept an abrupt change of the margins as real, or keep the expected margins."""
    margins_px, expected_px = block.margins_px, state.margins_px
    steps_px = [margins_px[side] - expected_px[side] for side in (0, 1)]
    accepted_state = EdgeState(margins_px, block.background_levels, margins_px)
    has_both_edges = min(expected_px) > 0
    is_unlit = [
        has_both_edges
        and steps_px[side] > _MIN_STEP_PX
        and is_much_darker(block.background_levels[side], state.background_levels[side])
        for side in (0, 1)
    ]
    is_displaced = is_unlit
    if not any(is_unlit):
        if state.is_previous_coil or max(steps_px) < -_MIN_STEP_PX:
            return accepted_state
        is_displaced = [
            steps_px[side] > _get_min_step_px(expected_px, side, width_px, is_single_coil)
            and abs(steps_px[1 - side]) < _MIN_OPPOSITE_STEP_FRACTION * steps_px[side]
            for side in (0, 1)
        ]

    tracking_px = [_limit_step(step_px) for step_px in steps_px]
    anchor_px = margins_px
    if any(is_displaced):
        if any(state.is_displaced):
            anchor_px = state.anchor_px
        if not block.has_fault and _have_moved_together(anchor_px, margins_px):
            return accepted_state._replace(has_wandered=True)
        # A concealed edge moves with the opposite one.
        tracking_px = [
            tracking_px[side]
            if not is_displaced[side]
            else (0 if all(is_displaced) or not has_both_edges else -tracking_px[1 - side])
            for side in (0, 1)
        ]
    elif max(steps_px) > _MIN_STEP_PX:
        return accepted_state
    # An outward step on one side is followed slowly: it may be a bright speck in the background.
    return EdgeState(
        (expected_px[0] + tracking_px[0], expected_px[1] + tracking_px[1]),
        state.background_levels,
        anchor_px,
        is_displaced,
        is_unlit=any(is_unlit),
        is_previous_coil=state.is_previous_coil,
    )


def is_edge_unconfirmed(state: EdgeState, width_px: int) -> bool:
    """Return whether one of two detected edges may be the border of a lamp that emits no light."""
    if state.has_wandered or min(state.margins_px) <= 0:
        return False
    darker_level, brighter_level = sorted(state.background_levels)
    least_movement_px, most_movement_px = sorted(state.max_movement_px)
    has_fixed_edge = (
        least_movement_px <= _MAX_FIXED_EDGE_JITTER_PX and most_movement_px >= _MIN_WANDER_PX
    )
    if has_fixed_edge or is_much_darker(darker_level, brighter_level):
        return True
    # A black background gives no evidence of light, so only a centered strip is plausible.
    off_center_px = abs(state.margins_px[0] - state.margins_px[1])
    is_black = darker_level <= _BACKGROUND_NOISE_LEVELS
    return is_black and off_center_px > _MAX_OFF_CENTER_FRACTION * width_px


def _get_min_step_px(
    margins_px: Sequence[float], side: int, width_px: int, is_single_coil: bool
) -> float:
    if min(margins_px) > 0:
        return _MIN_STEP_PX
    if not is_single_coil:
        return math.inf
    if not margins_px[side]:
        return _MIN_NEW_EDGE_STEP_PX
    return _MIN_SINGLE_EDGE_STEP_FRACTION * (width_px - margins_px[side])


def _have_moved_together(anchor_px: Sequence[float], margins_px: Sequence[float]) -> bool:
    left_px, right_px = margins_px[0] - anchor_px[0], anchor_px[1] - margins_px[1]
    is_parallel = abs(left_px - right_px) <= _MAX_WANDER_MISMATCH_PX
    return is_parallel and min(abs(left_px), abs(right_px)) >= _MIN_WANDER_PX


@overload
def is_much_darker(level: float, reference_level: float) -> bool: ...
@overload
def is_much_darker(level: FloatArray, reference_level: FloatArray) -> BoolArray: ...
def is_much_darker(
    level: float | FloatArray, reference_level: float | FloatArray
) -> bool | BoolArray:
    """Return whether two background levels differ by more than a lamp's profile explains."""
    return _MAX_BACKGROUND_RATIO * level + _BACKGROUND_NOISE_LEVELS < reference_level


def _limit_step(step_px: float) -> float:
    return max(-_MAX_TRACKING_PX, min(_MAX_TRACKING_PX, step_px))
