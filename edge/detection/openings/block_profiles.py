"""The reduction of a band to the darkest and brightest pixel of each column in each block of rows.

This is the only step that reads the whole band. Unlike averaging, it preserves the contrast of a
crack that is two rows wide.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edge.common.types import GrayImage

BLOCK_ROWS = 16
MAX_BACKGROUND_LEVEL = 64
"""The highest gray level of the background, after inversion if it is backlit."""
_ROW_STEPS = 2, 4
"""One row in this many is read for the background's extreme, and for the opposite extreme."""


@dataclass(frozen=True)
class BlockProfiles:
    """[blocks, columns] gray levels, inverted in backlight so that the background is always dark.

    Blocks start at multiples of `BLOCK_ROWS` in strip rows, so some may be incomplete. The first
    and the last block hold only the image's outermost row, which shows whether a crack near that
    end has closed again.
    """

    minima: GrayImage
    maxima: GrayImage
    top_row: int
    """The strip row at which the first block starts."""
    is_inverted: bool = False

    @cached_property
    def column_minima(self) -> GrayImage:
        return np.asarray(self.minima.min(axis=0), np.uint8)

    def invert_levels(self) -> "BlockProfiles":
        return BlockProfiles(~self.maxima, ~self.minima, self.top_row, not self.is_inverted)


def compute_block_profiles(pixels: GrayImage, top_row: int) -> BlockProfiles:
    """Reduce an image whose first row is strip row `top_row`."""
    head_row_count = min(-top_row % BLOCK_ROWS, len(pixels))
    tail_start = len(pixels) - (len(pixels) - head_row_count) % BLOCK_ROWS
    min_step, max_step = _ROW_STEPS[::-1] if _is_backlit(pixels) else _ROW_STEPS
    whole_rows = slice(head_row_count, tail_start)
    return BlockProfiles(
        minima=_reduce_blocks(pixels, whole_rows, min_step, is_minimum=True),
        maxima=_reduce_blocks(pixels, whole_rows, max_step, is_minimum=False),
        top_row=(top_row // BLOCK_ROWS - 1) * BLOCK_ROWS,
    )


def _reduce_blocks(
    pixels: GrayImage, whole_rows: slice, row_step: int, *, is_minimum: bool
) -> GrayImage:
    """Return one extreme of each block. `whole_rows` are the rows of the complete blocks."""
    head, body, tail = pixels[: whole_rows.start], pixels[whole_rows], pixels[whole_rows.stop :]
    start_block = 1 + bool(len(head))
    end_block = start_block + len(body) // BLOCK_ROWS
    extremes = np.empty((end_block + bool(len(tail)) + 1, pixels.shape[1]), np.uint8)
    extremes[0], extremes[-1] = pixels[0], pixels[-1]
    for block, rows in (1, head[::row_step]), (end_block, tail[::row_step]):
        if len(rows):
            extremes[block] = rows.min(axis=0) if is_minimum else rows.max(axis=0)
    if len(body):
        # In-place OpenCV calls take 60% of the time of a NumPy reduction over the row axis.
        combine = cv2.min if is_minimum else cv2.max
        body_extremes, operand = extremes[start_block:end_block], body[::BLOCK_ROWS]
        for row in range(row_step, BLOCK_ROWS, row_step):
            combine(operand, body[row::BLOCK_ROWS], body_extremes)
            operand = body_extremes
    return extremes


def _is_backlit(pixels: GrayImage) -> bool:
    """Return whether a side of the image is bright, and neither side is a dark background."""
    darker_level, brighter_level = sorted(pixels[len(pixels) // 2, [0, -1]].tolist())
    background_is_dark = darker_level <= MAX_BACKGROUND_LEVEL and brighter_level < 250
    return bool(brighter_level >= 255 - MAX_BACKGROUND_LEVEL and not background_is_dark)
