"""Splitting an endless strip into overlapping bands, and an axis into overlapping intervals.

Rows are collected into full-width bands that overlap by their context. A wide band is split into
windows in the same way. The valid region of a band or window is the part whose outputs are kept;
the rest is context. Valid regions do not overlap, so every output cell is reported exactly once.
"""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from edge.common.geometry import BoundingBox
from edge.common.types import GrayImage
from edge.inference.input_spec import (
    BAND_ROWS,
    BAND_STEP_ROWS,
    CONTEXT_PX,
    GRID_PX,
    MARGIN_PX,
    MAX_WINDOW_WIDTH_PX,
    PAD_GRAY_LEVEL,
)


class BandKind(Enum):
    """The reason for which a band was produced."""

    FULL = auto()
    """All `BAND_ROWS` rows have arrived, and the segment continues."""
    LAST = auto()
    """The remaining rows of a segment that has ended."""
    PARTIAL = auto()
    """Rows that have waited too long. They are processed again, with context, in a later band."""


@dataclass(frozen=True)
class Band:
    """Consecutive full-width rows of a segment. Positions are in strip coordinates."""

    kind: BandKind
    padded_pixels: GrayImage
    """[rows, columns], padded with gray to multiples of `GRID_PX`. Column 0 is at `-MARGIN_PX`."""
    top_row: int
    """The strip row of `padded_pixels[0]`."""
    captured_box: BoundingBox
    """All that the camera has captured of the segment, up to the end of this band."""
    valid_top: int
    valid_bottom: int
    partial_result_cache: dict[Hashable, Any]
    """Shared by the partial versions of one band, so that finished work is not repeated."""

    @property
    def is_whole_image(self) -> bool:
        """Whether this is the only band of its segment."""
        return self.kind is BandKind.LAST and self.top_row < self.captured_box[1]

    @property
    def unpadded_rows(self) -> tuple[int, GrayImage]:
        """The first strip row that is not padding, and a view of the captured pixels from there."""
        _, segment_top, width, bottom = self.captured_box
        top = max(segment_top, self.top_row)
        return top, self.crop_region((0, top, width, bottom))

    @property
    def valid_captured_box(self) -> BoundingBox:
        """The valid region without its padding."""
        _, segment_top, width, bottom = self.captured_box
        return 0, max(segment_top, self.valid_top), width, min(bottom, self.valid_bottom)

    def crop_region(self, region: BoundingBox) -> GrayImage:
        """Return a view of the pixels of a region that is given in strip coordinates."""
        x0, y0, x1, y1 = region
        return self.padded_pixels[
            y0 - self.top_row : y1 - self.top_row, x0 + MARGIN_PX : x1 + MARGIN_PX
        ]


class AxisInterval(NamedTuple):
    """The extent of a window on one axis, and its valid part, in pixels. Ends are exclusive."""

    start: int
    end: int
    valid_start: int
    valid_end: int

    def shift_by(self, offset_px: int) -> "AxisInterval":
        return AxisInterval(*(position + offset_px for position in self))

    def split_to_fit(self, max_length_px: int) -> list["AxisInterval"]:
        """Split into overlapping intervals of at most `max_length_px` that have a valid part."""
        length_px = self.end - self.start
        if length_px <= max_length_px:
            return [self] if self.valid_start < self.valid_end else []
        intervals = []
        for relative_interval in split_axis(length_px, max_length_px):
            start, end, valid_start, valid_end = relative_interval.shift_by(self.start)
            valid_start = max(valid_start, self.valid_start)
            valid_end = min(valid_end, self.valid_end)
            if valid_start < valid_end:
                intervals.append(AxisInterval(start, end, valid_start, valid_end))
        return intervals


def round_up_to_grid(length_px: int) -> int:
    return -(-length_px // GRID_PX) * GRID_PX


def pad_to_window(image: GrayImage) -> GrayImage:
    """Pad an image as the network receives it: a margin before, and up to the grid after."""
    padding = [(MARGIN_PX, -length_px % GRID_PX) for length_px in image.shape]
    return np.pad(image, padding, constant_values=PAD_GRAY_LEVEL)


def split_axis(length_px: int, max_length_px: int = MAX_WINDOW_WIDTH_PX) -> list[AxisInterval]:
    """Cover an axis from 0 with the fewest intervals of equal length, at most `max_length_px`.

    The valid parts tile the axis, with at least `CONTEXT_PX` of context on each side of a
    boundary. Both lengths must be multiples of `GRID_PX`.
    """
    inner_length_px = length_px - 2 * CONTEXT_PX
    interval_count = max(1, -(-inner_length_px // (max_length_px - 2 * CONTEXT_PX)))
    step_px = round_up_to_grid(-(-inner_length_px // interval_count))
    interval_length_px = step_px + 2 * CONTEXT_PX
    last_start = length_px - interval_length_px
    starts = [min(index * step_px, last_start) for index in range(interval_count)]
    inner_boundaries = [CONTEXT_PX + index * step_px for index in range(1, interval_count)]
    valid_ranges = itertools.pairwise([0, *inner_boundaries, length_px])
    return [
        AxisInterval(start, start + interval_length_px, valid_start, valid_end)
        for start, (valid_start, valid_end) in zip(starts, valid_ranges, strict=True)
    ]


class BandSplitter:
    """Collects the rows of one segment into bands, however they are divided into frames.

    Args:
        width: The width of every row, in pixels.
        first_row: The strip row at which the segment starts.
    """

    def __init__(self, width: int, first_row: int = 0) -> None:
        self.width = width
        self._image_columns = slice(MARGIN_PX, MARGIN_PX + width)
        self._first_row = self._end_row = first_row
        self._top_row = self._valid_top = first_row // GRID_PX * GRID_PX - MARGIN_PX
        self._buffer = self._allocate_buffer()
        self._buffer[: first_row - self._top_row] = PAD_GRAY_LEVEL
        self._partial_result_cache: dict[Hashable, Any] = {}

    @classmethod
    def split_image(cls, image: GrayImage) -> Iterator[Band]:
        """Yield the bands of an image that is a segment of its own."""
        splitter = cls(image.shape[1])
        yield from splitter.push_rows(image)
        yield splitter.get_remainder_band(BandKind.LAST)

    def push_rows(self, rows: GrayImage) -> Iterator[Band]:
        """Append rows, and yield the bands that they complete. Exhaust the iterator."""
        while len(rows):
            filled_row_count = self._end_row - self._top_row
            free_row_count = BAND_ROWS - filled_row_count
            chunk, rows = rows[:free_row_count], rows[free_row_count:]
            self._buffer[filled_row_count:][: len(chunk), self._image_columns] = chunk
            self._end_row += len(chunk)
            if len(chunk) == free_row_count:
                band = self._create_band(BandKind.FULL, self._buffer, self._end_row - CONTEXT_PX)
                self._buffer = self._allocate_buffer()
                self._buffer[:-BAND_STEP_ROWS] = band.padded_pixels[BAND_STEP_ROWS:]
                self._top_row += BAND_STEP_ROWS
                self._valid_top = band.valid_bottom
                self._partial_result_cache = {}
                yield band

    def get_remainder_band(self, kind: BandKind) -> Band:
        """Return a copy of the rows that are not yet valid in a full band, padded to the grid."""
        filled_row_count = self._end_row - self._top_row
        padded_pixels = self._buffer[: round_up_to_grid(filled_row_count)].copy()
        padded_pixels[filled_row_count:] = PAD_GRAY_LEVEL
        return self._create_band(kind, padded_pixels, round_up_to_grid(self._end_row))

    def _allocate_buffer(self) -> GrayImage:
        buffer = np.empty((BAND_ROWS, round_up_to_grid(self._image_columns.stop)), np.uint8)
        buffer[:, :MARGIN_PX] = buffer[:, self._image_columns.stop :] = PAD_GRAY_LEVEL
        return buffer

    def _create_band(self, kind: BandKind, padded_pixels: GrayImage, valid_bottom: int) -> Band:
        return Band(
            kind=kind,
            padded_pixels=padded_pixels,
            top_row=self._top_row,
            captured_box=(0, self._first_row, self.width, self._end_row),
            valid_top=self._valid_top,
            valid_bottom=valid_bottom,
            partial_result_cache=self._partial_result_cache,
        )
