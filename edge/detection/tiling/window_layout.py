"""The windows of a band. They skip the background, and use only a few distinct shapes."""

from typing import NamedTuple

import numpy as np

from edge.common.geometry import BoundingBox
from edge.detection.tiling.bands import AxisInterval, Band, BandKind, round_up_to_grid, split_axis
from edge.domain.strip_edges import StripEdges
from edge.inference.input_spec import CONTEXT_PX, GRID_PX, MARGIN_PX, MAX_WINDOW_WIDTH_PX
from edge.inference.runtimes import WindowShape

_REDUCED_WIDTH_FRACTIONS = (0.5, 0.75)
"""The widths used for a narrow strip. They are few, because each shape costs runtime memory."""
_MIN_REDUCIBLE_WIDTH_PX = 1024
SLICE_ROWS = 256
"""The valid rows of one slice.

An incomplete band can have any height, and a runtime would keep the memory for the largest. Such a
band is therefore cut into slices.
"""
_MAX_SLICE_WIDTH_PX = 1280


class WindowRegion(NamedTuple):
    """The position of a window or patch, in strip coordinates that are multiples of `GRID_PX`."""

    input_box: BoundingBox
    """The pixels that the network receives."""
    valid_box: BoundingBox
    """The part of `input_box` whose outputs are kept. The rest is context."""

    @classmethod
    def from_intervals(cls, columns: AxisInterval, rows: AxisInterval) -> "WindowRegion":
        return cls(
            (columns.start, rows.start, columns.end, rows.end),
            (columns.valid_start, rows.valid_start, columns.valid_end, rows.valid_end),
        )

    @property
    def shape(self) -> WindowShape:
        """The rows and columns of `input_box`."""
        x0, y0, x1, y1 = self.input_box
        return y1 - y0, x1 - x0

    @property
    def intervals(self) -> tuple[AxisInterval, AxisInterval]:
        """The column interval and the row interval."""
        x0, y0, x1, y1 = self.input_box
        valid_x0, valid_y0, valid_x1, valid_y1 = self.valid_box
        return AxisInterval(x0, x1, valid_x0, valid_x1), AxisInterval(y0, y1, valid_y0, valid_y1)

    def split_to_fit(self, max_shape: WindowShape) -> list["WindowRegion"]:
        """Tile `valid_box` with the fewest regions of at most `max_shape`, each with context."""
        max_rows, max_columns = max_shape
        column_interval, row_interval = self.intervals
        column_intervals = column_interval.split_to_fit(max_columns)
        return [
            WindowRegion.from_intervals(columns, rows)
            for rows in row_interval.split_to_fit(max_rows)
            for columns in column_intervals
        ]


def compute_window_layout(
    band: Band, strip_edges: StripEdges | None, *, is_unsliced: bool
) -> list[WindowRegion]:
    """Return the windows of a band, row by row. There are none if the band shows no steel.

    Args:
        band: The band.
        strip_edges: The strip edges, or None to cover the full width.
        is_unsliced: Whether to keep an incomplete band at its full height, so that all of its
            windows have one shape. Full bands and whole images are never sliced.
    """
    if is_unsliced or band.is_whole_image or band.kind is BandKind.FULL:
        bottom = band.top_row + len(band.padded_pixels)
        row_intervals = [AxisInterval(band.top_row, bottom, band.valid_top, band.valid_bottom)]
        max_width_px = MAX_WINDOW_WIDTH_PX
    else:
        row_intervals = _split_into_slices(band)
        max_width_px = _MAX_SLICE_WIDTH_PX
    column_intervals = _split_columns(band.padded_pixels.shape[1], strip_edges, max_width_px)
    return [
        WindowRegion.from_intervals(columns.shift_by(-MARGIN_PX), rows)
        for rows in row_intervals
        for columns in column_intervals
    ]


def _split_columns(
    band_width_px: int, strip_edges: StripEdges | None, max_width_px: int
) -> list[AxisInterval]:
    """Return intervals, in band coordinates, that cover the steel and its context."""
    if strip_edges is None:
        return split_axis(band_width_px, max_width_px)
    has_steel = strip_edges.left < strip_edges.right
    if not has_steel.any():
        return []
    required_range = (
        strip_edges.left[has_steel].min() - CONTEXT_PX,
        strip_edges.right[has_steel].max() + CONTEXT_PX,
    )
    start, end = np.clip(np.add(required_range, MARGIN_PX), 0, band_width_px).astype(int).tolist()
    start = start // GRID_PX * GRID_PX
    covered_width_px = _select_covered_width(band_width_px, end - start)
    start = min(start, band_width_px - covered_width_px)
    return [interval.shift_by(start) for interval in split_axis(covered_width_px, max_width_px)]


def _select_covered_width(band_width_px: int, required_width_px: int) -> int:
    if band_width_px >= _MIN_REDUCIBLE_WIDTH_PX:
        for fraction in _REDUCED_WIDTH_FRACTIONS:
            width_px = round_up_to_grid(int(fraction * band_width_px))
            if width_px >= required_width_px:
                return width_px
    return band_width_px


def _split_into_slices(band: Band) -> list[AxisInterval]:
    bottom = band.top_row + len(band.padded_pixels)
    return [
        AxisInterval(
            start=max(band.top_row, valid_top - CONTEXT_PX),
            end=min(bottom, valid_top + SLICE_ROWS + CONTEXT_PX),
            valid_start=valid_top,
            valid_end=min(band.valid_bottom, valid_top + SLICE_ROWS),
        )
        for valid_top in range(band.valid_top, band.valid_bottom, SLICE_ROWS)
    ]
