"""A buffer of the most recent strip rows, from which crops and the overlay are made."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edge.common.geometry import BoundingBox
from edge.common.types import GrayImage

_MAX_CHUNK_COUNT = 2


@dataclass(frozen=True)
class RowBuffer:
    """The latest rows of one contiguous strip segment. It is immutable, so any thread may read it.

    All rows and boxes are in coil pixels.

    Attributes:
        chunks: The first row and the pixels of each chunk, in row order. Chunks may overlap.
    """

    chunks: tuple[tuple[int, GrayImage], ...]

    @property
    def bounds(self) -> BoundingBox:
        """The box that the buffered rows cover."""
        first_top_row, _ = self.chunks[0]
        last_top_row, last_pixels = self.chunks[-1]
        return 0, first_top_row, last_pixels.shape[1], last_top_row + len(last_pixels)

    def with_rows(self, top_row: int, pixels: GrayImage) -> RowBuffer:
        """Return a buffer that ends with this chunk.

        The chunk replaces those that start at or after `top_row`, and the oldest are discarded.
        """
        earlier_chunks = [(row, chunk) for row, chunk in self.chunks if row < top_row]
        return RowBuffer((*earlier_chunks[1 - _MAX_CHUNK_COUNT :], (top_row, pixels)))

    def clip_box(self, box: BoundingBox) -> BoundingBox:
        """Return the part of a box that lies within `bounds`. The result may have zero area."""
        left, top, right, bottom = self.bounds
        x0, y0 = min(max(box[0], left), right), min(max(box[1], top), bottom)
        return x0, y0, max(x0, min(box[2], right)), max(y0, min(box[3], bottom))

    def extract_crop(self, box: BoundingBox) -> GrayImage:
        """Return a copy of the pixels in a box, which must lie within `bounds`."""
        x0, y0, x1, y1 = box
        crop = np.empty((y1 - y0, x1 - x0), np.uint8)
        for top_row, pixels in self.chunks:
            start_row, end_row = max(y0, top_row), min(y1, top_row + len(pixels))
            if start_row < end_row:
                source_rows = slice(start_row - top_row, end_row - top_row)
                crop[start_row - y0 : end_row - y0] = pixels[source_rows, x0:x1]
        return crop
