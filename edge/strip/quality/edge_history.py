"""The edges in one camera's consecutive images, which may overlap or be analyzed repeatedly."""

from collections.abc import Sequence

import numpy as np

from edge.common.types import BoolArray, FloatArray
from edge.domain.strip_edges import EDGE_BLOCK_ROWS
from edge.strip.quality.block_masks import (
    MIN_RUN_BLOCKS,
    compute_window_maxima,
    compute_window_minima,
    expand_windows,
    remove_short_runs,
)
from edge.strip.quality.edge_state import (
    BlockObservation,
    EdgeState,
    is_edge_unconfirmed,
    update_edge_state,
)

_MIN_STEP_RUN_BLOCKS = 2 * MIN_RUN_BLOCKS
"""A shorter step in front of an unchanged background is a notch."""
_MAX_BORDER_JITTER_PX = 14
_CONFIRMATION_STEP_BLOCKS = MIN_RUN_BLOCKS // 2
_UNKNOWN_STATE = EdgeState((0, 0), (0, 0), (0, 0), is_previous_coil=True)


class EdgeHistory:
    """Applies each block to an `EdgeState` once, however the rows are divided into images."""

    def __init__(self) -> None:
        self._is_single_coil = False
        # The state before each block of the last image, and after its last block.
        self._states = [_UNKNOWN_STATE]
        self._top_row = 0
        self._first_profile: FloatArray = np.zeros(0)

    def start_coil(self, *, is_single_coil: bool) -> None:
        """Allow a new width. A lamp that is known to have failed remains so."""
        self._is_single_coil = is_single_coil
        self._states = [self._states[-1]._replace(is_previous_coil=True)]

    def track_edges(
        self,
        profiles: FloatArray,
        top_row: int,
        margins_px: FloatArray,
        background_levels: FloatArray,
        is_blank: BoolArray,
        has_fault: BoolArray,
    ) -> tuple[FloatArray, BoolArray, BoolArray]:
        """Add the blocks of an image, and replace its false or missing edges with expected ones.

        Args:
            profiles: The mean gray level of each column, of shape (blocks, width).
            top_row: The coil row at which the first block starts.
            margins_px: The distance of each edge from its image border, of shape (blocks, 2), or
                minus infinity if none was detected.
            background_levels: The background's gray level on each side, of shape (blocks, 2).
            is_blank: Whether each block shows no steel.
            has_fault: Whether each block has a lighting or focus fault.

        Returns:
            The corrected margins, a mask of those that were the border of a lighting fault, and a
            mask of the blocks in which only the ordered width can confirm the edges.
        """
        width_px = profiles.shape[1]
        state = self._get_initial_state(top_row, profiles[0])
        self._states, self._top_row, self._first_profile = [state], top_row, profiles[0].copy()
        columns = np.maximum(margins_px, 0), background_levels, is_blank, has_fault
        for block in map(BlockObservation, *(column.tolist() for column in columns)):
            state = update_edge_state(state, block, width_px, self._is_single_coil)
            self._states.append(state)
        states = self._states[1:]

        is_displaced = _find_displaced_edges(states, margins_px) & ~is_blank[:, None]
        if has_fault.any() or is_displaced.any():
            expected_px = np.array([state.margins_px for state in states], float)
            is_concealed = np.array([state.is_displaced for state in states]) | (margins_px < 0)
            margins_px = np.where(
                is_displaced | (is_concealed & has_fault[:, None]),
                np.where(expected_px > 0, expected_px, -np.inf),
                margins_px,
            )
        is_unconfirmed = np.zeros(len(states), bool)
        # Edges that move together later in the image are confirmed for its earlier blocks too.
        if not state.has_wandered:
            for index in range(0, len(states), _CONFIRMATION_STEP_BLOCKS):
                is_unconfirmed[index:] = is_edge_unconfirmed(states[index], width_px)
        return margins_px, is_displaced, remove_short_runs(is_unconfirmed)

    def _get_initial_state(self, top_row: int, first_profile: FloatArray) -> EdgeState:
        """Return the state before the block at `top_row`."""
        if len(first_profile) != len(self._first_profile):
            return _UNKNOWN_STATE
        block_index = (top_row - self._top_row) // EDGE_BLOCK_ROWS
        # A band that has grown starts with the same pixels, unlike the next view of an area camera.
        is_repeated = block_index == 0 and np.array_equal(first_profile, self._first_profile)
        if is_repeated or 0 < block_index < len(self._states):
            return self._states[block_index]
        return self._states[-1]


def _find_displaced_edges(states: Sequence[EdgeState], margins_px: FloatArray) -> BoolArray:
    """Return a (blocks, 2) mask of the detected edges that are the border of a lighting fault."""
    if not any(True in state.is_displaced for state in states):
        return np.zeros(margins_px.shape, bool)
    is_displaced = np.array([state.is_displaced for state in states])
    is_unlit = remove_short_runs(np.array([state.is_unlit for state in states]))
    displaced_px = np.where(is_displaced, margins_px, -1)
    min_px = compute_window_minima(displaced_px, _MIN_STEP_RUN_BLOCKS)
    max_px = compute_window_maxima(displaced_px, _MIN_STEP_RUN_BLOCKS)
    is_stationary = (min_px >= 0) & (max_px - min_px <= _MAX_BORDER_JITTER_PX)
    is_fault = is_unlit | expand_windows(np.logical_or(*is_stationary.T), len(states))
    return np.asarray(is_displaced & is_fault[:, None])
