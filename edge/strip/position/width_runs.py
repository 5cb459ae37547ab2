"""Run-length encoding of the strip edges that one camera measures."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from edge.config.cameras import CameraConfig
from edge.domain.strip_edges import EDGE_BLOCK_ROWS, StripEdges
from edge.domain.width_run import WidthRun
from edge.strip.quality.row_coverage import RowCoverage

_MAX_EDGE_MOVEMENT_PX = 3
"""A new run starts when an edge is further than this from its column at the start of the run."""
_WIDTH_QUANTILE = 0.75
"""The block at this quantile of width represents an image, so that a notch does not narrow it."""
_MIN_MEASUREMENT_ROWS = 512
"""A band is measured in parts of this length, so that a short coil shows its wander too."""
_MAX_RETAINED_RUNS = 10_000
_MIN_SPLIT_ROWS = 256
"""A shorter part of a run that spans a coil boundary may have the other coil's width."""


class WidthRunBuilder:
    """Builds the runs of one coil. A returned run replaces any with the same `start_row`."""

    def __init__(self, camera: CameraConfig) -> None:
        self._camera = camera
        self._runs: deque[WidthRun] = deque(maxlen=_MAX_RETAINED_RUNS)

    def start_coil(self, head_runs: Sequence[WidthRun] = ()) -> None:
        self._runs.clear()
        self._runs.extend(head_runs)

    def add_rows(
        self,
        row_range: tuple[int, int],
        row_coverage: RowCoverage,
        strip_edges: StripEdges,
        view_width_px: int,
        mm_per_px: float | None,
    ) -> list[WidthRun]:
        """Measure the inspected rows of `row_range`, and return the new and extended runs."""
        changed_runs = []
        for start_row, end_row in _split_ranges(_find_inspected_ranges(row_range, row_coverage)):
            near_px, far_px = measure_edge_offsets_px(
                strip_edges, start_row, end_row, view_width_px, self._camera
            )
            run = WidthRun(
                start_row,
                end_row,
                near_px,
                far_px,
                view_width_px,
                mm_per_px,
                self._camera.offset_mm,
                row_coverage.has_unconfirmed_edge,
            )
            if self._runs and _is_continuation(self._runs[-1], run):
                run = self._runs.pop()._replace(end_row=end_row)
            self._runs.append(run)
            changed_runs.append(run)
        return changed_runs

    def split_runs(self, head_row: int) -> tuple[list[WidthRun], list[WidthRun]]:
        """Divide the runs at the row where the next coil began.

        Returns:
            The truncated runs of this coil, which are empty if none of their rows remain, and the
            runs of the next coil, in its rows.
        """
        truncated_runs, head_runs = [], []
        for run in self._runs:
            if run.end_row <= head_row:
                continue
            is_spanning = run.start_row < head_row
            is_retained = head_row - run.start_row >= _MIN_SPLIT_ROWS
            truncated_runs.append(run._replace(end_row=head_row if is_retained else run.start_row))
            if not is_spanning or run.end_row - head_row >= _MIN_SPLIT_ROWS:
                start_row = max(0, run.start_row - head_row)
                head_runs.append(run._replace(start_row=start_row, end_row=run.end_row - head_row))
        return truncated_runs, head_runs


def measure_edge_offsets_px(
    strip_edges: StripEdges, start_row: int, end_row: int, view_width_px: int, camera: CameraConfig
) -> tuple[float | None, float | None]:
    """Return `WidthRun.near_px` and `far_px` for these rows.

    Both come from the same block of rows, so that lateral movement does not change the width.
    """
    first_block = max(0, start_row - strip_edges.top_row) // EDGE_BLOCK_ROWS
    end_block = math.ceil((end_row - strip_edges.top_row) / EDGE_BLOCK_ROWS)
    left_px = strip_edges.left[first_block:end_block]
    right_px = strip_edges.right[first_block:end_block]
    steel_blocks = np.flatnonzero(left_px < right_px)
    if not len(steel_blocks):
        return None, None
    block_order = np.argsort(right_px[steel_blocks] - left_px[steel_blocks], kind="stable")
    block = steel_blocks[block_order[int(_WIDTH_QUANTILE * len(block_order))]]
    near_px, far_px = float(left_px[block]), float(right_px[block])
    if camera.drive_side == "right":
        near_px, far_px = view_width_px - far_px, view_width_px - near_px
    return near_px if math.isfinite(near_px) else None, far_px if math.isfinite(far_px) else None


def _split_ranges(row_ranges: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Split each range into parts of `_MIN_MEASUREMENT_ROWS`. The last part takes the remainder."""
    for start_row, end_row in row_ranges:
        last_start_row = max(start_row, end_row - _MIN_MEASUREMENT_ROWS)
        start_rows = range(start_row, last_start_row + 1, _MIN_MEASUREMENT_ROWS)
        yield from itertools.pairwise([*start_rows, end_row])


def _find_inspected_ranges(
    row_range: tuple[int, int], row_coverage: RowCoverage
) -> Iterator[tuple[int, int]]:
    if not row_coverage.inspected_rows:
        return
    start_row, end_row = row_range
    # Idle rows that do not follow a coil's tail precede its head.
    start_row += row_coverage.idle_rows - row_coverage.trailing_idle_rows
    end_row -= row_coverage.trailing_idle_rows
    for gap in row_coverage.gaps:
        if start_row < gap.start_row:
            yield start_row, gap.start_row
        start_row = max(start_row, gap.end_row or gap.start_row)
    if start_row < end_row:
        yield start_row, end_row


def _is_continuation(run: WidthRun, next_run: WidthRun) -> bool:
    def get_attributes(width_run: WidthRun) -> tuple[object, ...]:
        return (
            width_run.near_px is None,
            width_run.far_px is None,
            width_run.view_width_px,
            width_run.mm_per_px,
            width_run.has_unconfirmed_edge,
        )

    return (
        run.end_row == next_run.start_row
        and get_attributes(run) == get_attributes(next_run)
        and all(
            abs(column_px - next_column_px) <= _MAX_EDGE_MOVEMENT_PX
            for column_px, next_column_px in zip(
                run.steel_range_px, next_run.steel_range_px, strict=True
            )
        )
    )
