"""Reduction of an image to one gray level profile for each block of rows."""

from typing import NamedTuple

import cv2
import numpy as np

from edge.common.types import BoolArray, FloatArray, GrayImage, IntArray
from edge.domain.strip_edges import EDGE_BLOCK_ROWS

FINE_CELL_PX = 4
_SAMPLED_ROWS_PER_BLOCK = 4


class BlockProfiles(NamedTuple):
    """The sampled rows of each block.

    Attributes:
        levels: The mean gray level of each column, of shape (blocks, width).
        even_row_sums: The sum of the first and third sampled rows.
        odd_row_sums: The sum of the second and fourth.
        fine_cell_levels: `levels`, averaged over cells of `FINE_CELL_PX` columns.
    """

    levels: FloatArray
    even_row_sums: IntArray
    odd_row_sums: IntArray
    fine_cell_levels: FloatArray

    def compute_row_differences(self) -> FloatArray:
        """Return profiles with as much sensor noise as `levels`, but little of its texture."""
        return _to_levels(self.even_row_sums - self.odd_row_sums)


def compute_block_profiles(pixels: GrayImage, first_block_offset: int) -> BlockProfiles:
    """Sample the middle rows of each block.

    Args:
        pixels: The image.
        first_block_offset: The image row at which the first block starts, zero or negative.
    """
    last_row = len(pixels) - 1
    middle_offset = (EDGE_BLOCK_ROWS - _SAMPLED_ROWS_PER_BLOCK) // 2
    first_rows = np.arange(first_block_offset, len(pixels), EDGE_BLOCK_ROWS) + middle_offset
    # A partial block samples distinct rows too, since repeated noise would count as texture.
    first_rows = np.maximum(np.minimum(first_rows, last_row + 1 - _SAMPLED_ROWS_PER_BLOCK), 0)
    row_indices = np.minimum(first_rows + np.arange(_SAMPLED_ROWS_PER_BLOCK)[:, None], last_row)
    even_sums, odd_sums = (
        np.asarray(cv2.add(pixels[indices[0]], pixels[indices[1]], dtype=cv2.CV_16S))
        for indices in (row_indices[::2], row_indices[1::2])
    )
    levels = _to_levels(even_sums + odd_sums)
    return BlockProfiles(levels, even_sums, odd_sums, compute_cell_means(levels, FINE_CELL_PX))


def _to_levels(row_sums: IntArray) -> FloatArray:
    levels = row_sums.astype(np.float32)
    levels *= 1 / _SAMPLED_ROWS_PER_BLOCK
    return levels


def compute_cell_means(values: FloatArray, cell_width: int) -> FloatArray:
    """Average each row over whole cells of `cell_width` columns, giving (rows, cells)."""
    row_count, column_count = values.shape
    cell_width = min(cell_width, column_count)
    cell_count = column_count // cell_width
    cells = values[:, : cell_count * cell_width].reshape(-1, cell_width)
    # A matrix product is several times faster than `mean` or `cv2.resize`.
    means = cells @ np.full(cell_width, 1 / cell_width, np.float32)
    return np.asarray(means.reshape(row_count, cell_count))


def compute_second_differences(levels: FloatArray, spacing_px: int) -> FloatArray:
    """Return the second difference along each row, between columns `spacing_px` apart.

    The result has the shape of `levels`, and is 0 within `spacing_px` of the borders.
    """
    flat_levels = levels.reshape(1, -1)
    differences = np.empty(levels.shape, np.float32)
    if levels.shape[1] > 2 * spacing_px:
        interior = differences.reshape(1, -1)[:, spacing_px:-spacing_px]
        cv2.add(flat_levels[:, : -2 * spacing_px], flat_levels[:, 2 * spacing_px :], interior)
        cv2.scaleAdd(flat_levels[:, spacing_px:-spacing_px], -2, interior, interior)
    differences[:, :spacing_px] = differences[:, -spacing_px:] = 0
    return differences


def compute_interior_mask(spans_px: FloatArray, cell_count: int, cell_width_px: int) -> BoolArray:
    """Return a (rows, cells) mask of the cells that lie wholly within each row's span.

    Args:
        spans_px: The start and end column of each row, of shape (rows, 2).
        cell_count: The number of cells in a row.
        cell_width_px: The width of a cell.
    """
    cell_starts_px = np.arange(cell_count, dtype=np.float32) * cell_width_px
    start_px, end_px = spans_px.astype(np.float32).T[:, :, None]
    mask: BoolArray = (cell_starts_px >= start_px) & (cell_starts_px <= end_px - cell_width_px)
    return mask


def compute_span_means(spans: FloatArray, values: FloatArray | BoolArray) -> FloatArray:
    """Return the mean of each row of `values` within that row's span, or 0 if the span is empty.

    Args:
        spans: The start and end column of each row, of shape (rows, 2).
        values: An array of shape (rows, columns).
    """
    row_count, column_count = values.shape
    column_bounds = spans.clip(0, column_count).astype(np.intp)
    span_lengths = column_bounds[:, 1] - column_bounds[:, 0]
    # `reduceat` needs valid indices, so a span that ends after the last value is summed to the end.
    flat_bounds = (column_bounds + column_count * np.arange(row_count)[:, None]).ravel()
    if flat_bounds[-1] == values.size:
        flat_bounds = flat_bounds[:-1]
    flat_bounds = np.minimum(flat_bounds, values.size - 1)
    span_sums = np.add.reduceat(values.ravel(), flat_bounds, dtype=np.float32)[::2]
    means: FloatArray = span_sums * (span_lengths > 0) / np.maximum(span_lengths, 1)
    return means
