"""Resampling of one coil's located rows to another pixel size.

Output rows lie on a grid that starts at the coil's head, and each depends only on the camera rows
around it. The result is therefore the same for any frame height.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from edge.common.types import GrayImage
from edge.domain.frames import FrameLoss
from edge.strip.position.coil_segmenter import FrameCondition, LocatedFrame

_CUBIC_SHARPNESS = -0.75
"""The parameter of OpenCV's cubic kernel, so that both axes are interpolated alike."""
_MIN_RESIZE_ROWS = 8
"""OpenCV rounds differently in an image that is shorter than its kernel, so that is padded."""
_BLOCK_ROWS = 32
"""Rows are interpolated in blocks of this height, which stay in the processor's cache."""


class FrameRescaler:
    """Resamples the frames and losses of one coil.

    Args:
        zoom_factors: The output pixels per camera pixel, across and along the strip.
        start_row: The camera row of the coil at which the items begin.
    """

    def __init__(
        self, zoom_factors: tuple[float, float], start_row: int, *, is_area_scan: bool
    ) -> None:
        self._column_zoom, self._row_zoom = zoom_factors
        self._is_area_scan = is_area_scan
        # An output row depends on the camera rows within this distance of its center.
        self._radius_rows = 2.0 if self._row_zoom > 1 else 0.5 / self._row_zoom + 0.5
        self._end_row = start_row
        self._next_output_row = self.convert_row(start_row)
        # The latest camera rows, up to `_end_row`, which later output rows still depend on.
        self._rows: GrayImage | None = None
        self._condition: FrameCondition | None = None

    def convert_row(self, camera_row: int) -> int:
        return round(camera_row * self._row_zoom)

    def rescale_item(self, item: LocatedFrame | FrameLoss) -> Iterator[LocatedFrame | FrameLoss]:
        if self._column_zoom == self._row_zoom == 1:
            yield item
        elif isinstance(item, FrameLoss):
            yield from self.flush_rows()
            yield item if item.rows is None else replace(item, rows=self._skip_rows(item.rows))
        elif self._is_area_scan:
            travel_rows = None if item.travel_rows is None else self._skip_rows(item.travel_rows)
            yield LocatedFrame(self._rescale_view(item.pixels), item.condition, travel_rows)
        elif len(item.pixels) and self._row_zoom == 1:
            yield item._replace(pixels=_resize_columns(item.pixels, self._column_zoom))
        elif len(item.pixels):
            yield from self._add_rows(item)

    def flush_rows(self) -> Iterator[LocatedFrame]:
        """Yield the last output rows of a contiguous segment of strip."""
        if self._rows is not None:
            yield from self._emit_rows(self.convert_row(self._end_row))
            self._rows = None

    def _skip_rows(self, camera_row_count: int) -> int:
        """Advance without pixels, and return the number of output rows passed."""
        self._end_row += camera_row_count
        start_row, self._next_output_row = self._next_output_row, self.convert_row(self._end_row)
        return self._next_output_row - start_row

    def _rescale_view(self, view: GrayImage) -> GrayImage:
        row_count = max(1, self.convert_row(len(view)))
        if row_count != len(view):
            view = _resize_image(view, view.shape[1], row_count)
        return _resize_columns(view, self._column_zoom)

    def _add_rows(self, frame: LocatedFrame) -> Iterator[LocatedFrame]:
        # Columns are reduced before the rows are interpolated, and enlarged after, for speed.
        rows = _resize_columns(frame.pixels, min(1, self._column_zoom))
        if self._rows is not None and (
            frame.condition != self._condition or rows.shape[1] != self._rows.shape[1]
        ):
            yield from self.flush_rows()
        self._rows = rows if self._rows is None else np.concatenate([self._rows, rows])
        self._condition = frame.condition
        self._end_row += len(rows)
        yield from self._emit_rows(math.floor((self._end_row - self._radius_rows) * self._row_zoom))
        retained_row_count = math.ceil(2 * self._radius_rows + 1 / self._row_zoom) + 1
        self._rows = self._rows[-retained_row_count:].copy()

    def _emit_rows(self, output_end_row: int) -> Iterator[LocatedFrame]:
        assert self._rows is not None
        if output_end_row <= self._next_output_row:
            return
        output_rows = np.arange(self._next_output_row, output_end_row)
        self._next_output_row = output_end_row
        centers = (output_rows[:, None] + 0.5) / self._row_zoom - 0.5
        tap_offsets = np.arange(1, math.ceil(2 * self._radius_rows) + 1)
        tap_rows = np.floor(centers - self._radius_rows) + tap_offsets
        weights = self._compute_weights(np.abs(tap_rows - centers))
        # Beyond either end of a segment, its outermost row is repeated.
        first_row = self._end_row - len(self._rows)
        indices = np.clip(tap_rows - first_row, 0, len(self._rows) - 1).astype(np.intp)
        pixels = _combine_rows(self._rows, indices, weights)
        yield LocatedFrame(_resize_columns(pixels, max(1, self._column_zoom)), self._condition)

    def _compute_weights(self, distances: np.ndarray) -> np.ndarray:
        """Return cubic weights for an enlargement, and area weights for a reduction."""
        if self._row_zoom > 1:
            inner = ((_CUBIC_SHARPNESS + 2) * distances - _CUBIC_SHARPNESS - 3) * distances**2 + 1
            outer = _CUBIC_SHARPNESS * (distances - 1) * (distances - 2) ** 2
            weights = np.where(distances <= 1, inner, outer)
        else:
            weights = np.clip(self._radius_rows - distances, 0, 1)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _combine_rows(rows: GrayImage, indices: np.ndarray, weights: np.ndarray) -> GrayImage:
    """Return weighted sums of `rows`. `indices` and `weights` are [output rows, taps]."""
    output = np.empty((len(indices), rows.shape[1]), np.uint8)
    for start_row in range(0, len(indices), _BLOCK_ROWS):
        block = slice(start_row, start_row + _BLOCK_ROWS)
        total = np.full(output[block].shape, 0.5, np.float32)
        for tap in range(indices.shape[1]):
            total += rows[indices[block, tap]] * weights[block, tap, None]
        output[block] = np.clip(total, 0, 255, out=total)
    return output


def _resize_columns(image: GrayImage, zoom: float) -> GrayImage:
    width_px = max(1, round(image.shape[1] * zoom))
    if width_px == image.shape[1]:
        return image
    row_count = len(image)
    if row_count < _MIN_RESIZE_ROWS:
        image = np.resize(image, (_MIN_RESIZE_ROWS, image.shape[1]))
    return _resize_image(image, width_px, len(image))[:row_count]


def _resize_image(image: GrayImage, width_px: int, row_count: int) -> GrayImage:
    interpolation = cv2.INTER_AREA if width_px * row_count < image.size else cv2.INTER_CUBIC
    resized = cv2.resize(image, (width_px, row_count), interpolation=interpolation)
    return np.asarray(resized, np.uint8)
