"""Finding cracks, notches and bites: the parts of an edge contour that lie inside its baseline.

The baseline is the position that the edge holds both before and after a block. A change of width
does not return to its earlier position, and a wandering edge returns without a corner. Slopes are
in pixels per block.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edge.common.types import BoolArray, FloatArray
from edge.detection.openings.block_profiles import BLOCK_ROWS
from edge.detection.openings.edge_contour import EdgeContour

MIN_DEPTH_PX = 16
MIN_LANE_ROWS = 512
"""An opening with a straight side this long is a lamp fault or a narrower strip."""
_EXTENT_DEPTH_PX = 4
"""A box extends over the blocks that are at least this deep."""
_BASELINE_SLOPES = 0.03 * BLOCK_ROWS, 0.25 * BLOCK_ROWS
"""How fast the baseline follows the edge. The first finds long bites, and the second finds short
defects on an edge that is moving."""
_MIN_FLANK_SLOPE = 0.04 * BLOCK_ROWS
_CORNER_SEARCH_BLOCKS = 5
_MIN_CORNER_BEND_PX = 4
"""The second difference of the edge's position, between blocks that are two apart."""
_MIN_SAW_BLOCKS = 8
_MIN_SHARP_FRACTION = 0.6
_STRAIGHT_TOLERANCE_PX = 2
_SETTLED_BLOCKS = 8
_SETTLED_RANGE_PX = 6
"""A recess whose last `_SETTLED_BLOCKS` before a cut stay within this is a change of width."""
_MAX_CUT_STEP_FRACTION = 0.6
"""So is one that gains more than this fraction of its depth in one block."""
_SCORE_SCALE_PX = 8
"""The depth at which the score is halfway from 0.5 to 1."""


class Recess(NamedTuple):
    """An edge defect, in blocks of its contour and in pixels from its side of the image."""

    start_block: int
    end_block: int
    outer_px: float
    inner_px: float
    score: float


def find_recesses(
    contour: EdgeContour, opposite_contour: EdgeContour, *, has_start: bool, has_end: bool
) -> Iterator[Recess]:
    """Yield the defects of one edge.

    Args:
        contour: The edge.
        opposite_contour: The other edge over the same blocks.
        has_start: Whether the segment starts at the first block, so that a defect may be cut there.
        has_end: Whether it ends at the last block.
    """
    innermost_px = np.fmax.reduce(contour.inner_px, initial=0)
    if innermost_px - np.fmin.reduce(contour.outer_px, initial=np.inf) < MIN_DEPTH_PX:
        return
    for start, end in _find_runs(np.isfinite(contour.inner_px)):
        blocks = slice(start, end)
        finder = _RecessFinder(contour.select_blocks(blocks), opposite_contour.outer_px[blocks])
        if has_start and start == 0:
            finder.add_cut_recess(is_at_end=False)
        if has_end and end == len(contour.inner_px):
            finder.add_cut_recess(is_at_end=True)
        for slope in _BASELINE_SLOPES:
            if not finder.add_whole_recesses(slope):
                break
        for recess in finder.recesses:
            yield recess._replace(
                start_block=start + recess.start_block, end_block=start + recess.end_block
            )


class _RecessFinder:
    """Collects the recesses of consecutive blocks that all have steel."""

    def __init__(self, contour: EdgeContour, opposite_px: FloatArray) -> None:
        self.recesses: list[Recess] = []
        self._contour = contour
        self._opposite_px = np.fmax(opposite_px, 0)
        self._block_count = len(opposite_px)

    def add_cut_recess(self, *, is_at_end: bool) -> None:
        """Add a defect that an end of the segment cuts off. It has a baseline on one side only."""
        direction, cut_block = (1, self._block_count - 1) if is_at_end else (-1, 0)
        outer_px = self._contour.outer_px[::direction]
        baseline_px = _compute_envelope(outer_px, _BASELINE_SLOPES[0])[::direction]
        for start, end in self._find_deep_runs(baseline_px):
            if start <= cut_block < end and not self._is_cut_width_change(start, end, direction):
                self._add_if_verified(start, end, baseline_px)

    def add_whole_recesses(self, slope: float) -> bool:
        """Add the defects that have a baseline on both sides. Return whether any run was deep."""
        outer_px = self._contour.outer_px
        baseline_px = np.maximum(
            _compute_envelope(outer_px, slope), _compute_envelope(outer_px[::-1], slope)[::-1]
        )
        deep_runs = self._find_deep_runs(baseline_px)
        for deep_run in deep_runs:
            # A sloping baseline cuts off the flanks of a long bite, and with them its corners.
            flanked_run = self._include_flanks(*deep_run)
            runs = (
                [flanked_run, deep_run] if all(map(self._has_corner, flanked_run)) else [deep_run]
            )
            for start, end in runs:
                is_step = self._is_width_step(start, end)
                if not is_step and self._add_if_verified(start, end, baseline_px):
                    break
        return bool(deep_runs)

    def _find_deep_runs(self, baseline_px: FloatArray) -> list[tuple[int, int]]:
        """Return the runs of blocks that reach `MIN_DEPTH_PX` and belong to no recess yet."""
        depths_px = self._contour.inner_px - baseline_px
        for recess in self.recesses:
            depths_px[recess.start_block : recess.end_block] = 0
        if depths_px.max() < MIN_DEPTH_PX:
            return []
        runs = _find_runs(depths_px >= _EXTENT_DEPTH_PX)
        return [(start, end) for start, end in runs if depths_px[start:end].max() >= MIN_DEPTH_PX]

    def _include_flanks(self, start: int, end: int) -> tuple[int, int]:
        """Extend a run of blocks for as long as the edge keeps moving outward."""
        inner_px, outer_px = self._contour.inner_px, self._contour.outer_px
        min_rise_px = 2 * _MIN_FLANK_SLOPE
        while start >= 3 and inner_px[start - 1] - outer_px[start - 3] > min_rise_px + 1:
            start -= 1
        while end + 2 < self._block_count and inner_px[end] - outer_px[end + 2] > min_rise_px + 1:
            end += 1
        return start, end

    def _has_corner(self, block: int) -> bool:
        """Return whether the edge turns inward abruptly near a block, as no wandering edge does."""
        offsets = np.arange(-_CORNER_SEARCH_BLOCKS, _CORNER_SEARCH_BLOCKS + 1)
        positions_px = self._contour.inner_px.take(block + offsets, mode="clip")
        bends_px = positions_px[:-4] - 2 * positions_px[2:-2] + positions_px[4:]
        return bool(bends_px.max() >= _MIN_CORNER_BEND_PX)

    def _is_width_step(self, start: int, end: int) -> bool:
        """Return whether the edge only passes through these blocks to a new position."""
        inner_px, outer_px = self._contour.inner_px[start:end], self._contour.outer_px
        spans_px = inner_px - outer_px[start:end]
        tooth_count = np.count_nonzero(spans_px >= MIN_DEPTH_PX - _EXTENT_DEPTH_PX)
        if tooth_count >= _MIN_SAW_BLOCKS and spans_px.sum() > 4 * np.ptp(outer_px[start:end]):
            return False  # A saw edge returns to its baseline after every tooth.
        if start == 0 or end == self._block_count:
            return True
        new_position_px = max(outer_px[start - 1], outer_px[end])
        return bool(inner_px.max() - new_position_px < MIN_DEPTH_PX - _EXTENT_DEPTH_PX)

    def _is_cut_width_change(self, start: int, end: int, direction: int) -> bool:
        """Return whether a recess that is cut off, at its end if `direction` is 1, may be one."""
        if end - start == self._block_count:
            return True
        blocks = slice(max(0, start - 1), end + 1)
        positions_px = self._contour.inner_px[blocks][::direction]
        rise_px = np.ptp(positions_px)
        is_step = np.abs(np.diff(positions_px)).max() > _MAX_CUT_STEP_FRACTION * rise_px
        is_mirrored = np.ptp(self._opposite_px[blocks]) > rise_px / 2
        has_settled = np.ptp(positions_px[-_SETTLED_BLOCKS:]) <= _SETTLED_RANGE_PX
        return bool(is_step or is_mirrored or has_settled)

    def _add_if_verified(self, start: int, end: int, baseline_px: FloatArray) -> bool:
        """Add a run of blocks as a recess unless it is shading, a lane or a moving strip."""
        contour = self._contour.select_blocks(slice(start, end))
        if _has_straight_side(contour):
            return False
        depths_px = contour.inner_px - baseline_px[start:end]
        depth_px = float(depths_px.max())
        # The tip of a crack fades, so a crack must be open where a wider recess must be sharp.
        spans_px = contour.inner_px - contour.outer_px
        if spans_px.sum() >= depths_px.sum() / 2:
            is_verified = bool(contour.openness.sum() > 0)
        else:
            corner_blocks = [block for block in (start, end) if 0 < block < self._block_count]
            is_sharp = bool(contour.is_sharp.mean() >= _MIN_SHARP_FRACTION)
            is_verified = is_sharp and all(map(self._has_corner, corner_blocks))
        # If the whole strip moves sideways, the opposite edge moves outward as far.
        neighbors = [max(0, start - 1), min(end, self._block_count - 1)]
        deepest_block = start + depths_px.argmax()
        shift_px = self._opposite_px[neighbors].min() - self._opposite_px[deepest_block]
        if not is_verified or (shift_px > depth_px / 2 and spans_px.max() < MIN_DEPTH_PX):
            return False
        outer_px = min(baseline_px[start:end].min(), self._contour.outer_px[neighbors].max())
        score = 0.5 + 0.5 * depth_px / (depth_px + _SCORE_SCALE_PX)
        self.recesses.append(
            Recess(start, end, float(outer_px), float(contour.inner_px.max()), score)
        )
        return True


def _compute_envelope(positions_px: FloatArray, slope: float) -> FloatArray:
    """Return the outermost position so far, relaxed inward by `slope` for each block since."""
    ramp_px = slope * np.arange(len(positions_px))
    envelope_px: FloatArray = np.minimum.accumulate(positions_px - ramp_px) + ramp_px
    return envelope_px


def _has_straight_side(contour: EdgeContour) -> bool:
    """Return whether the contour runs straight along the strip for `MIN_LANE_ROWS` somewhere."""
    # A lane that is not aligned with the blocks fills one block fewer.
    block_count = MIN_LANE_ROWS // BLOCK_ROWS - 1
    if len(contour.inner_px) < block_count:
        return False
    windows = np.lib.stride_tricks.sliding_window_view(contour.inner_px, block_count)
    chords_px = np.linspace(windows[:, 0], windows[:, -1], block_count, axis=1)
    is_straight = np.abs(windows - chords_px).max(axis=1) <= _STRAIGHT_TOLERANCE_PX
    is_straight &= np.abs(windows[:, -1] - windows[:, 0]) <= _BASELINE_SLOPES[0] * block_count
    if not is_straight.any():
        return False
    return bool(np.median(contour.inner_px - contour.outer_px) <= _EXTENT_DEPTH_PX)


def _find_runs(mask: BoolArray) -> list[tuple[int, int]]:
    """Return the start and the exclusive end of each run of set elements."""
    padded_mask = np.concatenate([[False], mask, [False]])
    boundaries = np.flatnonzero(padded_mask[1:] != padded_mask[:-1]).tolist()
    return list(zip(boundaries[::2], boundaries[1::2], strict=True))
