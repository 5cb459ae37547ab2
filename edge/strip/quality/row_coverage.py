"""Classification of each row as inspected, idle or part of a gap."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from edge.domain.frames import LossCause
from edge.domain.strip_edges import EDGE_BLOCK_ROWS
from edge.strip.position.coil_segmenter import FrameCondition
from edge.strip.quality.frozen_frames import FROZEN_FRAME_LOSS
from edge.strip.quality.image_analysis import ImageAnalysis

_FAULT_DETAILS: dict[LossCause, str] = {
    "flood": "there are too many detections to be real; only the highest scores were kept",
    "out_of_focus": "the image is out of focus, or shows no steel, over all or part of its width",
    "frozen": FROZEN_FRAME_LOSS.detail,
    "saturated": "the image is saturated over all or part of the strip's width",
    "partly_dark": "part of the strip's width is dark or out of view: check the lamp, and compare "
    "the measured width with the ordered width",
    "dark": "the image is dark: there is no light, or no strip",
}
"""In ascending order of priority: a row with several faults gets the last of them as its cause."""
_IDLE_CODE = -1
_INSPECTED_CODE = 0
_CAUSES_BY_CODE = dict(enumerate(_FAULT_DETAILS, _INSPECTED_CODE + 1))
_CODES_BY_CAUSE = {cause: code for code, cause in _CAUSES_BY_CODE.items()}


class Gap(NamedTuple):
    """Consecutive coil rows that passed without a valid inspection.

    Attributes:
        cause: The category of the fault.
        detail: The explanation for the operator.
        start_row: The first coil row.
        end_row: The exclusive last coil row, or None if the length is unknown. In that case,
            later rows are numbered from `start_row`.
    """

    cause: LossCause
    detail: str
    start_row: int
    end_row: int | None


class RowCoverage(NamedTuple):
    """The classification of a range of rows. Each row is inspected, idle or in exactly one gap.

    Attributes:
        inspected_rows: The number of inspected rows.
        idle_rows: The number of rows that showed no strip while the PLC reported an idle line.
        gaps: The remaining rows, in row order.
        image_fault: The fault of the last row, if it has one, even if that row is idle.
        trailing_idle_rows: The number of consecutive idle rows at the end of the range.
        has_unconfirmed_edge: Whether an edge in the inspected rows may be the border of a failed
            lamp. Only the ordered width can tell, so grading decides whether those rows count.
    """

    inspected_rows: int
    idle_rows: int
    gaps: list[Gap]
    image_fault: Gap | None
    trailing_idle_rows: int = 0
    has_unconfirmed_edge: bool = False


def compute_row_coverage(
    start_row: int,
    end_row: int,
    analysis: ImageAnalysis,
    conditions: Iterable[tuple[FrameCondition, int, int]],
    is_flooded: bool,
) -> RowCoverage:
    """Classify the coil rows from `start_row` up to `end_row`.

    Args:
        start_row: The first row.
        end_row: The exclusive last row.
        analysis: The quality of an image that contains these rows.
        conditions: Each frame condition, with the start and end coil rows to which it applies.
        is_flooded: Whether detections in these rows were discarded for being too numerous.
    """
    if end_row <= start_row:
        return RowCoverage(inspected_rows=0, idle_rows=0, gaps=[], image_fault=None)
    default_code = _CODES_BY_CAUSE["flood"] if is_flooded else _INSPECTED_CODE
    block_codes = np.full(len(analysis.is_dark), default_code)
    for cause, block_mask in analysis.fault_masks.items():
        block_codes[block_mask] = _CODES_BY_CAUSE[cause]
    top_row = analysis.strip_edges.top_row
    rows = slice(start_row - top_row, end_row - top_row)
    row_codes = np.repeat(block_codes, EDGE_BLOCK_ROWS)[rows]
    row_count = len(row_codes)

    image_fault = None
    if (last_code := int(row_codes[-1])) != _INSPECTED_CODE:
        image_fault = _create_gap(last_code, start_row + row_count - 1, start_row + row_count)

    for condition, condition_start_row, condition_end_row in conditions:
        start_index = max(0, condition_start_row - start_row)
        affected_codes = row_codes[start_index : max(0, condition_end_row - start_row)]
        if condition == "frozen":
            np.maximum(affected_codes, _CODES_BY_CAUSE["frozen"], out=affected_codes)
        else:
            # On an idle line, a bad image only means that there is no strip to see.
            affected_codes[affected_codes > _CODES_BY_CAUSE["flood"]] = _IDLE_CODE

    run_bounds = [0, *(np.flatnonzero(np.diff(row_codes)) + 1).tolist(), row_count]
    gaps = [
        _create_gap(int(row_codes[run_start]), start_row + run_start, start_row + run_end)
        for run_start, run_end in itertools.pairwise(run_bounds)
        if row_codes[run_start] > _INSPECTED_CODE
    ]
    is_inspected = row_codes == _INSPECTED_CODE
    is_unconfirmed = np.repeat(analysis.has_unconfirmed_edge, EDGE_BLOCK_ROWS)[rows]
    return RowCoverage(
        inspected_rows=int(is_inspected.sum()),
        idle_rows=int((row_codes == _IDLE_CODE).sum()),
        gaps=gaps,
        image_fault=image_fault,
        trailing_idle_rows=row_count - run_bounds[-2] if row_codes[-1] == _IDLE_CODE else 0,
        has_unconfirmed_edge=bool((is_inspected & is_unconfirmed).any()),
    )


def merge_gaps(previous_gap: Gap, next_gap: Gap) -> Gap | None:
    """Merge two gaps of the same cause, if the second continues the first or gives its length.

    Returns:
        The merged gap, or None if the gaps must stay separate.
    """
    if previous_gap.cause != next_gap.cause:
        return None
    if next_gap.start_row != (previous_gap.end_row or previous_gap.start_row):
        return None
    if previous_gap.end_row is not None and next_gap.end_row is None:
        return None
    return previous_gap._replace(end_row=next_gap.end_row)


def _create_gap(code: int, start_row: int, end_row: int) -> Gap:
    cause = _CAUSES_BY_CODE[code]
    return Gap(cause, _FAULT_DETAILS[cause], start_row, end_row)
