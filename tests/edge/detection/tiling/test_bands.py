"""Splitting of rows into bands, and of an axis into intervals."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge.detection.tiling.bands import BandKind, BandSplitter, split_axis
from edge.inference.input_spec import CONTEXT_PX, GRID_PX, MAX_WINDOW_WIDTH_PX, PAD_GRAY_LEVEL


@given(st.integers(2, 520))
def test_split_axis_covers_every_column_once_with_context(cell_count):
    width = cell_count * GRID_PX
    intervals = split_axis(width)
    valid_starts = [interval.valid_start for interval in intervals]
    valid_ends = [interval.valid_end for interval in intervals]
    assert [*valid_starts, width] == [0, *valid_ends]
    assert len({interval.end - interval.start for interval in intervals}) == 1
    for start, end, valid_start, valid_end in intervals:
        assert 0 <= start <= max(0, valid_start - CONTEXT_PX)
        assert width >= end >= min(width, valid_end + CONTEXT_PX)
        assert end - start <= MAX_WINDOW_WIDTH_PX
        assert start % GRID_PX == 0
        assert valid_start < valid_end


@given(st.lists(st.integers(1, 2500), min_size=1, max_size=8), st.integers(0, 10**9))
def test_band_splitter_covers_every_row_once_for_any_frame_heights(frame_heights, first_row):
    strip = np.random.default_rng(0).integers(0, 100, (sum(frame_heights), 7), np.uint8)
    splitter = BandSplitter(7, first_row)
    bands = []
    for frame in np.split(strip, np.cumsum(frame_heights)[:-1]):
        bands += splitter.push_rows(frame)
        splitter.get_remainder_band(BandKind.PARTIAL)  # This must not affect later bands.
    bands.append(splitter.get_remainder_band(BandKind.LAST))

    next_row = first_row
    for band in bands:
        _, valid_top, _, valid_bottom = band.valid_captured_box
        top, pixels = band.unpadded_rows
        assert valid_top == next_row
        assert band.top_row % GRID_PX == len(band.padded_pixels) % GRID_PX == 0
        assert top == max(first_row, valid_top - CONTEXT_PX)
        assert top + len(pixels) == min(first_row + len(strip), valid_bottom + CONTEXT_PX)
        assert np.array_equal(pixels, strip[top - first_row :][: len(pixels)])
        assert (band.padded_pixels != PAD_GRAY_LEVEL).sum() == pixels.size
        next_row = valid_bottom
    assert next_row == first_row + len(strip)
