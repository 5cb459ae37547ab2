"""Downscaled images of the whole strip, stored as evidence of what the cameras saw."""

from typing import NamedTuple

import cv2
import numpy as np

from edge.common.types import GrayImage

_MIN_THUMBNAIL_ROWS = 2048 - 128
"""A thumbnail is complete once it covers this many coil rows, which is just under one band."""
_ROW_STRIDE = 8
_MIN_COLUMN_STRIDE = 4
_MAX_THUMBNAIL_WIDTH_PX = 256


class Thumbnail(NamedTuple):
    """A downscaled image of consecutive rows of one camera.

    Attributes:
        start_row: The first coil row.
        end_row: The exclusive last coil row.
        width_px: The width of the camera's image, all of which the thumbnail spans.
        drive_edge_px: The camera column of the drive-side edge.
        pixels: The downscaled image.
    """

    start_row: int
    end_row: int
    width_px: int
    drive_edge_px: float
    pixels: GrayImage


class ThumbnailBuilder:
    """Collects one camera's rows of one coil into thumbnails."""

    def __init__(self) -> None:
        self._pending_parts: list[Thumbnail] = []

    def add_rows(self, top_row: int, pixels: GrayImage, drive_edge_px: float) -> list[Thumbnail]:
        """Add full-resolution rows from coil row `top_row`, and return any completed thumbnails.

        A jump in the row number or a change of width also completes a thumbnail.
        """
        row_count, width_px = pixels.shape
        end_row = top_row + row_count
        thumbnails = []
        if self._pending_parts:
            previous_part = self._pending_parts[-1]
            if previous_part.end_row != top_row or previous_part.width_px != width_px:
                thumbnails += self.flush_thumbnails()
        if row_count:
            self._pending_parts.append(
                Thumbnail(
                    top_row, end_row, width_px, drive_edge_px, _downscale_rows(top_row, pixels)
                )
            )
        parts = self._pending_parts
        if parts and end_row - parts[0].start_row >= _MIN_THUMBNAIL_ROWS:
            thumbnails += self.flush_thumbnails()
        return thumbnails

    def flush_thumbnails(self) -> list[Thumbnail]:
        """Return the pending rows as one thumbnail, or an empty list if there are none."""
        parts, self._pending_parts = self._pending_parts, []
        if not any(len(part.pixels) for part in parts):
            return []
        pixels = np.concatenate([part.pixels for part in parts])
        return [parts[0]._replace(end_row=parts[-1].end_row, pixels=pixels)]


def _downscale_rows(top_row: int, pixels: GrayImage) -> GrayImage:
    """Subsample the rows and average the columns."""
    # Rows are selected by their coil row number, so that parts of any height join evenly.
    sampled_rows = pixels[-top_row % _ROW_STRIDE :: _ROW_STRIDE]
    width_px = pixels.shape[1]
    column_stride = max(_MIN_COLUMN_STRIDE, -(-width_px // _MAX_THUMBNAIL_WIDTH_PX))
    output_width_px = max(1, width_px // column_stride)
    if not len(sampled_rows):
        return np.empty((0, output_width_px), np.uint8)
    # Transpose first, since summing whole rows is several times faster than summing neighbors.
    columns = cv2.transpose(sampled_rows[:, : output_width_px * column_stride])
    column_groups = columns.reshape(output_width_px, -1, len(sampled_rows))
    means = cv2.convertScaleAbs(column_groups.sum(1, np.uint16), alpha=1 / column_groups.shape[1])
    return np.asarray(cv2.transpose(means), np.uint8)
